from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from fibonet.config.fit import FitConfig
from fibonet.data.phantoms import draw_phantom
from fibonet.errors import FibonetError
from fibonet.explain.heat import Explainer
from fibonet.models import Backbone, Fibonacci
from fibonet.models.architecture import as_input, with_fast_layout
from fibonet.models.grids import NoGrid
from fibonet.models.locator import Located

BASELINES = [
    "vgg16",
    "resnet50",
    "inception_v3",
    "densenet121",
    "mobilenet_v2",
    "abiwinanda",
    "brainmrnet",
    "pit",
    "convnext_v2",
]
OTHERS = {
    "default": Fibonacci(),
    "located": Located.around(Fibonacci(), 64),
    "light": Fibonacci(blocks=6, light=True),
    "vit": Backbone("vit_tiny_patch16_224", pretrained=False),
    "swin": Backbone("swin_s3_tiny_224", pretrained=False),
    "alexnet": Backbone("alexnet", pretrained=False, dense_layers=False),
}


def scans(size):
    return np.stack([draw_phantom("ring_lesion", patient, size=size)[0] for patient in range(2)])


def settled(architecture, size, seed=0):
    """Random weights, with norms that have seen a batch, as their first statistics would flatten the maps."""
    torch.manual_seed(seed)
    network = with_fast_layout(architecture.assemble(4, size), torch.device("cpu"))
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network(as_input(torch.from_numpy(scans(size))))
    return network.eval()


@pytest.mark.parametrize("name", [*BASELINES, "../44class", *OTHERS])
def test_every_shipped_network_has_a_map_that_follows_the_class_and_the_weights(name, repository):
    if not (architecture := OTHERS.get(name)):
        config = FitConfig([f"--config={repository}/configs/paper/baselines/{name}.yaml"])
        architecture = config.instantiate().model.architecture
        if isinstance(architecture, Backbone):
            architecture = replace(architecture, pretrained=False)
    size = 112 if name in ("inception_v3", "alexnet") else 64
    network, images = settled(architecture, size), np.repeat(scans(size)[:1], 4, axis=0)

    def maps():
        return Explainer(network, size, layer=architecture.heat_layer).explain(images, range(4))

    by_class = maps()
    assert by_class.shape == (4, size, size)
    assert by_class.std(axis=(1, 2)).max() > 0.05
    assert by_class.std(axis=0).max() > 0.05
    with torch.no_grad():
        network.head.weight.normal_(std=network.head.weight.std())
    assert np.abs(maps() - by_class).max() > 0.1


def blurred(maps, deviation):
    """By a Gaussian, with the edges mirrored."""
    reach, side = round(4 * deviation), maps.shape[-1]
    kernel = np.exp(-((np.arange(-reach, reach + 1) / deviation) ** 2) / 2)
    padded = np.pad(np.eye(side), ((0, 0), (reach, reach)), "symmetric")
    matrix = np.stack([np.convolve(row, kernel / kernel.sum(), "valid") for row in padded])
    return torch.from_numpy(matrix.T @ maps.numpy() @ matrix)


@pytest.mark.parametrize("layer", ["blocks.1", "blocks.2.0.0", "blocks.5"])
@pytest.mark.parametrize("method", ["Grad-CAM", "hirescam", "LayerCAM"])
def test_the_maps_are_those_of_plain_autograd_blurred_by_half_a_cell(method, layer):
    network, images, kept = settled(Fibonacci(blocks=6), 64), scans(64), []
    maps = Explainer(network, 64, method, layer).explain(images, range(len(images)))

    network.get_submodule(layer).register_forward_hook(lambda _, __, out: kept.append(out) or out.clone())
    logits = network(as_input(torch.from_numpy(images)))
    (gradient,) = torch.autograd.grad(logits.trace(), kept)
    weights = {"Grad-CAM": gradient.mean((2, 3), True), "hirescam": gradient, "LayerCAM": gradient.relu()}
    heat = (weights[method] * kept[0]).sum(1, True).relu()
    heat = F.interpolate(heat, 64, mode="bilinear")[:, 0].detach()
    heat = blurred(heat, max(32 / kept[0].shape[-1], 1.6))
    heat -= heat.amin((1, 2), True)
    np.testing.assert_allclose(maps, heat / heat.amax((1, 2), True).clamp(min=1e-12), atol=2e-3)


def test_a_fine_layers_map_has_no_speckle():
    noise = np.random.default_rng(0).integers(256, size=(2, 64, 64), dtype=np.uint8)
    maps = Explainer(settled(Fibonacci(blocks=6), 64), 64, layer="blocks.0.0.0").explain(noise, [0, 1])
    assert (maps.min(), maps.max()) == (0, 1)
    assert np.corrcoef(maps[:, 1:].ravel(), maps[:, :-1].ravel())[0, 1] > 0.9


def test_it_works_where_grad_cam_alone_fails_and_leaves_the_network_as_it_was():
    network = settled(Fibonacci(blocks=6), 64)
    predicted = network(as_input(torch.from_numpy(scans(64)))).argmax(dim=1).tolist()
    network.requires_grad_(False).bfloat16().train()
    network.compile()
    with torch.inference_mode():
        maps = Explainer(network, 64, "gradcam++").explain(scans(64), predicted)
    assert maps.std() > 0.01
    assert network.training and network.head.weight.dtype == torch.bfloat16
    assert not any(module._forward_hooks for module in network.modules())


def test_a_transformers_layer_lies_before_its_last_attention():
    network = settled(Backbone("pit_ti_224", pretrained=False), 64)
    assert Explainer(network, 64).layer.endswith("transformers.2.blocks.3.norm1")
    assert Explainer(network, 64, layer="transformers.1.blocks.0").layer.startswith("encoder.body.")
    with pytest.raises(FibonetError, match="gives no heat map"):
        Explainer(network, 64, layer="transformers.2.blocks.3")


def test_a_network_without_a_grid():
    with pytest.raises(NoGrid):
        Explainer(nn.Sequential(nn.Flatten(), nn.Linear(32 * 32, 2)), 32)
