import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fibonet.models import Avg2MaxPool
from fibonet.models.batch_norm import NarrowBatchNorm


def test_avg_2max_on_worked_values():
    # The windows are {1,2,4,5}, {2,3,5,6}, {4,5,7,8} and {5,6,8,9}.
    pooled = Avg2MaxPool()(torch.arange(1.0, 10.0).view(1, 1, 3, 3))
    assert pooled.flatten().tolist() == [3 - 10, 4 - 12, 6 - 16, 7 - 18]


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 99))
def test_avg_2max_against_a_loop(height, width, seed):
    image = np.random.default_rng(seed).normal(-1, 1, (height, width))
    windows = [
        [image[max(0, y - 1) : y + 2, max(0, x - 1) : x + 2] for x in range(0, width, 2)]
        for y in range(0, height, 2)
    ]
    expected = [[window.mean() - 2 * window.max() for window in row] for row in windows]
    np.testing.assert_allclose(Avg2MaxPool()(torch.from_numpy(image)[None])[0], expected)


@pytest.mark.parametrize("shape", [(8, 21, 32, 32), (3, 34, 41, 37), (2, 1, 64, 64), (2, 5, 3, 3)])
@pytest.mark.parametrize("grad_layout", [torch.channels_last, torch.contiguous_format])
def test_batch_norm_agrees_with_torchs_in_float64(shape, grad_layout):
    torch.manual_seed(0)
    ours, theirs = NarrowBatchNorm(shape[1]), torch.nn.BatchNorm2d(shape[1]).double()
    torch.nn.init.normal_(ours.weight)
    torch.nn.init.normal_(ours.bias)
    theirs.load_state_dict(ours.state_dict())
    # Columns with different means, as the merging of column statistics must handle.
    maps = (torch.randn(shape) + torch.linspace(0, 5, shape[3])).to(memory_format=torch.channels_last)
    grad = torch.randn(shape).to(memory_format=grad_layout)

    results = []
    for layer, dtype in ((ours, torch.float32), (theirs, torch.float64)):
        inputs = maps.to(dtype, copy=True).requires_grad_()
        outputs = layer(inputs)
        outputs.backward(grad.to(dtype))
        results.append([outputs, inputs.grad, layer.weight.grad, layer.bias.grad, *layer.buffers()])
    torch.testing.assert_close(*results, rtol=1e-4, atol=3e-4, check_dtype=False)
