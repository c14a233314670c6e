import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from fibonet.models import Avg2MaxPool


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
