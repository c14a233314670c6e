"""Learning-rate schedules, as factors of the peak rate."""

from typing import Literal

ScheduleName = Literal["warmup_linear", "paper", "constant"]
_PAPER_FLAT_EPOCHS = 13
_PAPER_DECAY = 0.9


def paper_factor(epoch: int) -> float:
    """Epochs count from 0: the first 13 keep the rate, and each later one takes 0.9 of the last."""
    return _PAPER_DECAY ** max(0, epoch + 1 - _PAPER_FLAT_EPOCHS)


def warmup_linear_factor(step: int, steps: int, warmup: float) -> float:
    rising = max(1, round(warmup * steps))
    return max(0.0, min((step + 1) / rising, (steps - step) / max(1, steps - rising)))
