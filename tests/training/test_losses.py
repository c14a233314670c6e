import numpy as np
import pytest
import torch

from fibonet.training.losses import ClassificationLoss
from fibonet.training.optimizers import paper_factor, warmup_linear_factor

PROBABILITIES = np.array([[0.8, 0.2], [0.4, 0.6], [0.7, 0.3]])
TARGETS = [0, 0, 1]
HIT = np.array([0.8, 0.4, 0.3])


@pytest.mark.parametrize(
    ("name", "factors"),
    [
        ("plain", 1),
        ("weighted", np.array([2 / 3, 2 / 3, 2])),
        ("balanced", np.array([1 / 4, 1 / 4, 3 / 4])),
        ("focal", np.array([2 / 3, 2 / 3, 2]) * (1 - HIT) ** 2),
    ],
)
def test_losses_on_worked_values(name, factors):
    loss = ClassificationLoss(name, class_counts=[30, 10], smoothing=0.0, gamma=2.0)
    value = loss(torch.tensor(np.log(PROBABILITIES)), torch.tensor(TARGETS))
    assert value.item() == pytest.approx(np.mean(-factors * np.log(HIT)))


def test_focal_loss_has_a_gradient_when_certain():
    logits = torch.tensor([[50.0, -50.0]], requires_grad=True)
    ClassificationLoss("focal", [1, 1], 0.1, gamma=0.5)(logits, torch.tensor([0])).backward()
    assert logits.grad.isfinite().all()


def test_paper_schedule():
    assert [paper_factor(epoch) for epoch in range(25)] == [1] * 13 + [0.9**n for n in range(1, 13)]


def test_warmup_then_linear_decay():
    factors = [warmup_linear_factor(step, steps=6, warmup=1 / 3) for step in range(7)]
    assert factors == [0.5, 1, 1, 0.75, 0.5, 0.25, 0]
