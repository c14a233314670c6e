from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from fibonet.models import Abiwinanda, Architecture, Backbone, BrainMRNet, Fibonacci
from fibonet.models.locator import Located, _pooled
from fibonet.training.losses import outline_loss


def untrained(name):
    return Backbone(name, pretrained=False)


def located(architecture, size):
    torch.manual_seed(0)
    return Located.around(architecture, size).assemble(3, size)


@pytest.mark.parametrize(
    ("architecture", "size"),
    [
        (Fibonacci(), 32),
        (Fibonacci(blocks=6, stem="pooled", in_channels=3), 75),
        (Abiwinanda(), 64),
        (BrainMRNet(), 64),
        (untrained("resnet10t"), 70),
        (untrained("test_efficientnet"), 64),
        (untrained("test_vit"), 64),
        (untrained("pit_ti_224"), 64),
        (untrained("swin_tiny_patch4_window7_224"), 64),
        (untrained("torchvision/squeezenet1_1"), 64),
    ],
    ids=repr,
)
def test_any_network_gets_a_logit_for_each_pixel_and_every_weight_learns(architecture, size):
    network = located(architecture, size)
    logits, outlines = network.locate(torch.rand(2, 1, size, size))
    assert (logits.shape, outlines.shape) == ((2, 3), (2, size, size))
    (logits.sum() + outlines.sum()).backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None] == []


def test_the_stages_of_a_resnet_are_its_four_layers():
    stages = Located.around(untrained("resnet18"), 128).stages
    assert stages == [f"encoder.body.layer{number}" for number in (1, 2, 3, 4)]


def test_it_is_stored_as_plain_values():
    architecture = Located.around(Fibonacci(blocks=6), 64)
    assert Architecture.from_plain(architecture.to_plain()) == architecture


def test_the_labels_do_not_move_the_outline():
    network = located(Fibonacci(), 64)
    network(torch.rand(2, 1, 64, 64)).sum().backward()
    assert network.locator.outline.weight.grad is None


def test_pooling_takes_the_cells_under_the_outline():
    maps, weights = torch.rand(1, 5, 4, 4), torch.zeros(1, 1, 16, 16)
    weights[..., 4:8, 8:16] = 1
    torch.testing.assert_close(_pooled(maps, weights, 4), maps[..., 1, 2:].mean(-1))


def test_threads_that_share_a_network_get_their_own_answers():
    network, batches = located(Fibonacci(), 64).eval(), torch.rand(12, 2, 1, 64, 64)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(network, batches))
    torch.testing.assert_close(together, [network(batch) for batch in batches])


@pytest.mark.parametrize("architecture", [Fibonacci(), untrained("resnet10t")], ids=repr)
def test_it_traces(architecture):
    network, images = located(architecture, 64).eval(), torch.rand(2, 1, 64, 64)
    torch.testing.assert_close(torch.fx.symbolic_trace(network)(images), network(images))


def test_a_scan_without_a_mask_adds_nothing_to_the_loss_but_an_empty_mask_does():
    logits, masks = torch.randn(3, 8, 8, requires_grad=True), torch.zeros(3, 8, 8)
    masks[0, 2:5, 2:5] = 1
    outline_loss(logits, masks, torch.tensor([True, True, False])).backward()
    assert (logits.grad[0][masks[0] == 1] < 0).all()
    assert (logits.grad[1] > 0).all()
    assert not logits.grad[2].any()
    assert outline_loss(logits, masks, torch.zeros(3, dtype=torch.bool)) == 0
