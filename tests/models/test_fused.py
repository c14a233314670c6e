import copy
import runpy

import pytest
import torch
from torch import nn

from fibonet.models import Fibonacci, layers
from fibonet.models.architecture import with_fast_layout
from fibonet.models.layers import ConvUnit

CPU = torch.device("cpu")


@pytest.fixture
def fused_calls(monkeypatch):
    calls, original = [], layers.relu_norm_pool
    monkeypatch.setattr(layers, "relu_norm_pool", lambda *a, **k: calls.append(1) or original(*a, **k))
    return calls


def unit_and_oracle(pooled):
    torch.manual_seed(0)
    unit = with_fast_layout(ConvUnit(5, 21, pooled=pooled), CPU)
    nn.init.uniform_(unit[2].weight, 0.2, 2)
    nn.init.normal_(unit[2].bias)
    return unit, nn.Sequential(*copy.deepcopy(list(unit))).double()


def step(module, maps, grad_layout=torch.channels_last):
    maps = maps.clone().requires_grad_()
    outputs = module(maps)
    grad = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(1))
    outputs.backward(grad.to(outputs.dtype, memory_format=grad_layout))
    return [outputs, maps.grad, *(p.grad for p in module.parameters()), *module.buffers()]


@pytest.mark.parametrize("shape", [(8, 5, 32, 32), (3, 5, 41, 37), (1, 5, 64, 65)])
@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("grad_layout", [torch.channels_last, torch.contiguous_format])
def test_it_trains_and_predicts_as_torchs_layers_do_in_float64(shape, pooled, grad_layout, fused_calls):
    unit, oracle = unit_and_oracle(pooled)
    # Columns with different means for the statistics, and a flat background with ties for the pooling.
    maps = torch.randn(shape) + torch.linspace(0, 3, shape[3])
    maps[:, :, :9] = 0
    close = {"rtol": 1e-3, "atol": 2e-3, "check_dtype": False}
    torch.testing.assert_close(
        step(unit, maps, grad_layout), step(oracle, maps.double(), grad_layout), **close
    )
    with torch.no_grad():
        torch.testing.assert_close(unit.eval()(maps), oracle.eval()(maps.double()), **close)
    assert len(fused_calls) == 2


@pytest.mark.parametrize("pooled", [False, True])
def test_in_bfloat16_it_is_as_near_the_truth_as_torchs_layers(pooled, fused_calls):
    unit, oracle = unit_and_oracle(pooled)
    maps, plain = torch.randn(8, 5, 32, 32), copy.deepcopy(oracle).float()
    truth = step(oracle, maps.double())
    with torch.autocast("cpu", torch.bfloat16):
        results = step(unit, maps), step(plain, maps)
    assert fused_calls
    for ours, theirs, true in zip(*results, truth, strict=True):
        error, usual = ((own.double() - true).norm() for own in (ours, theirs))
        assert error <= 2 * usual + 0.01 * true.double().norm()
    assert (results[0][0] - results[1][0]).float().mean(dim=(0, 2, 3)).abs().max() < 1e-3


def test_a_changed_unit_a_negative_weight_or_a_grad_cam_pass_takes_the_plain_layers(fused_calls):
    unit, _ = unit_and_oracle(pooled=True)
    maps = torch.randn(8, 5, 32, 32)
    unit.eval()(maps)
    for change in (
        lambda own: own[2].register_forward_hook(lambda *_: None),
        lambda own: setattr(own[2], "track_running_stats", False),
        lambda own: own.__setitem__(1, nn.GELU()),
        lambda own: own.append(nn.Dropout2d()),
    ):
        change(changed := copy.deepcopy(unit).train())
        changed(maps)
    unit[2].weight.data[3] = -1
    unit.train()(maps)
    assert not fused_calls


@pytest.mark.parametrize("strided", [False, True])
def test_the_whole_network_equals_the_textbooks(repository, strided, fused_calls):
    torch.manual_seed(0)
    ours = with_fast_layout(
        (Fibonacci() if strided else Fibonacci(in_channels=3, stem="pooled")).build(4), CPU
    )
    plain = runpy.run_path(repository / "scripts/baselines/plain_network.py")["PlainNetwork"](
        4, strided
    ).double()
    pairs = list(zip(ours.parameters(), plain.parameters(), strict=True))
    for own, other in pairs:
        other.data.copy_(own)
    images = torch.rand(4, 1, 96, 96)
    logits = ours(images), plain(images.double().expand(-1, 1 if strided else 3, -1, -1))
    for own in logits:
        nn.functional.cross_entropy(own, torch.arange(4)).backward()
    assert len(fused_calls) >= 2
    torch.testing.assert_close(*logits, atol=1e-4, rtol=1e-4, check_dtype=False)
    assert all((own.grad - other.grad).norm() <= 0.02 * other.grad.norm() + 1e-6 for own, other in pairs)
