import copy

import pytest
import torch
from torch import nn

from fibonet.training.optimizers import Muon, orthogonalised


@pytest.mark.parametrize("shape", [(34, 189), (233, 1296), (60, 20)])
def test_the_iteration_acts_on_the_singular_values_alone(shape):
    torch.manual_seed(0)
    # Singular values over three decades, as gradients have.
    matrix = torch.randn(shape) * torch.logspace(0, -3, shape[0])[:, None]
    left, values, right = torch.linalg.svd(matrix.double(), full_matrices=False)
    values = values / values.norm()
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    torch.testing.assert_close(orthogonalised(matrix), (left * values @ right).float(), atol=5e-3, rtol=0)


def test_no_gradient_moves_nothing():
    assert not orthogonalised(torch.zeros(4, 9)).any()


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
def test_inner_convolutions_move_orthogonally_and_the_rest_as_under_adamw(layout):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Conv2d(1, 8, 3), nn.Conv2d(8, 6, 3)).to(memory_format=layout)
    theirs, before = copy.deepcopy(ours), ours[1].weight.detach().clone()
    for own, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        own.grad = other.grad = torch.randn_like(own)
    Muon(ours.parameters(), lr=0.1, weight_decay=0.5).step()
    torch.optim.AdamW(theirs.parameters(), lr=0.1, weight_decay=0.5).step()
    torch.testing.assert_close(
        [*ours[0].parameters(), ours[1].bias], [*theirs[0].parameters(), theirs[1].bias]
    )
    left, _, right = torch.linalg.svd(ours[1].weight.grad.flatten(1), full_matrices=False)
    moved = (0.95 * before - ours[1].weight).flatten(1)
    assert torch.cosine_similarity(moved.flatten(), (left @ right).flatten(), dim=0) > 0.95
