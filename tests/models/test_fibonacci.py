import pytest
import torch

from fibonet.errors import FibonetError
from fibonet.models import Architecture, Fibonacci
from fibonet.models.architecture import with_fast_layout

PAPER = {"in_channels": 3, "stem": "pooled"}


def parameters(classes=44, **options):
    return sum(p.numel() for p in Fibonacci(**PAPER | options).build(classes).parameters())


def test_parameter_counts():
    assert parameters() == 1_372_860
    assert parameters(light=True) == 398_166
    assert parameters(classes=4, blocks=6) == 562_668


def test_each_skip_costs_what_its_layers_do():
    bare = parameters(skip_2_to_4=False, skip_3_to_5=False)
    assert parameters(skip_3_to_5=False) - bare == 9 * 34 * 89
    for width in (16, 24):
        assert parameters(skip_2_to_4=False, skip_width=width) - bare == (9 * 55 + 3 + 9 * 144) * width


@pytest.mark.parametrize("stem", ["pooled", "strided"])
def test_block_outputs_at_224(stem):
    network, shapes = Fibonacci(stem=stem, blocks=8).build(4), []
    for block in network.blocks:
        block.register_forward_hook(lambda _, __, output: shapes.append(tuple(output.shape[1:3])))
    network.eval()(torch.rand(1, 1, 224, 224))
    assert shapes == [(21, 112), (34, 56), (55, 28), (89, 14), (144, 7), (233, 7), (377, 7), (610, 7)]


@pytest.mark.parametrize("size", [(32, 32), (33, 47), (75, 50)])
@pytest.mark.parametrize(
    "options",
    [{}, PAPER, {"blocks": 6}, {"blocks": 8, "light": True}, {"skip_2_to_4": False}, {"skip_3_to_5": False}],
)
def test_every_parameter_learns_at_any_size(options, size):
    torch.manual_seed(0)
    network = Fibonacci(**options).build(5)
    logits = network(torch.rand(4, 1, *size))
    torch.nn.functional.cross_entropy(logits, torch.arange(4)).backward()
    assert logits.shape == (4, 5)
    assert all(parameter.grad.any() for parameter in network.parameters())


@pytest.mark.parametrize("options", [{}, PAPER])
def test_grey_input_gives_channels_last_activations(options):
    network = with_fast_layout(Fibonacci(**options).build(2), torch.device("cpu"))
    assert network.forward_features(torch.rand(2, 1, 64, 64)).is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("options", [{"blocks": 5}, {"blocks": 9}, {"skip_width": 0}, {"dropout": 1.0}])
def test_impossible_options_are_refused(options):
    with pytest.raises(FibonetError):
        Fibonacci(**options)


def test_a_stored_network_is_never_imported():
    assert Architecture.from_plain(Fibonacci(blocks=6).to_plain()) == Fibonacci(blocks=6)
    with pytest.raises(FibonetError, match="unknown"):
        Architecture.from_plain({"name": "collections.Counter", "options": {}})
