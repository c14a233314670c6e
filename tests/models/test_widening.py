"""Networks for grey images, given several sequences."""

import pytest
import torch
from torch import nn

from fibonet.errors import FibonetError
from fibonet.models import Abiwinanda, Backbone, BrainMRNet, Fibonacci
from fibonet.models.locator import Located
from fibonet.models.widening import spread, widened

SMALL = Fibonacci(blocks=6, light=True)


@pytest.mark.parametrize(
    ("architecture", "channels"),
    [
        (SMALL, 3),
        (Located(SMALL, ["blocks.1"]), 4),
        (Fibonacci(blocks=6, light=True, in_channels=3), 2),
        (Abiwinanda(), 4),
        (BrainMRNet(), 2),
        (Backbone("test_resnet", pretrained=False), 4),
        (Backbone("test_vit", pretrained=False), 2),
    ],
    ids=lambda value: str(value)[:24],
)
def test_every_sequence_reaches_the_answer(architecture, channels):
    torch.manual_seed(0)
    network = widened(architecture.assemble(3, 32), 32, channels)
    images = torch.rand(2, channels, 32, 32, requires_grad=True)
    network(images)[0, 0].backward()
    assert images.grad.abs().sum((0, 2, 3)).all()


@pytest.mark.parametrize(
    "architecture", [SMALL, Abiwinanda(), BrainMRNet()], ids=lambda value: str(value)[:10]
)
def test_a_widened_network_traces(architecture):
    network, images = widened(architecture.assemble(3, 32), 32, 4).eval(), torch.rand(2, 4, 32, 32)
    torch.testing.assert_close(
        torch.fx.symbolic_trace(network)(images), network(images), atol=1e-4, rtol=1e-4
    )


def test_a_network_without_a_convolution_is_told_the_remedy():
    with pytest.raises(FibonetError, match="sequences grey"):
        widened(nn.Sequential(nn.Flatten(), nn.Linear(1024, 2)), 32, 3)


@pytest.mark.parametrize(("before", "after"), [(1, 4), (3, 2), (3, 4), (4, 3), (3, 1)])
def test_spread_weights_answer_a_grey_image_as_before(before, after):
    weight, image = torch.randn(5, before, 3, 3), torch.rand(1, 1, 8, 8)
    answers = [torch.conv2d(image.expand(-1, w.shape[1], -1, -1), w) for w in (weight, spread(weight, after))]
    torch.testing.assert_close(*answers, atol=1e-4, rtol=1e-4)
