"""What tumour masks tell of a model: how well it outlines, and how it answers without the tumour."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fibonet.evaluation.metrics import accuracy_interval, mean_interval

# In a set's scores.
ENTRIES = ("outlines", "tumour_blanked", "learnt_by_finder", "unusable_masks")


class MaskCheck(NamedTuple):
    """For one scan. A field is None where it does not apply.

    Attributes:
        dice, peak_in_tumour, missed: For a locator, on a scan whose mask marks a tumour.
        false_alarm: Whether a locator finds a tumour on a scan that has none.
        right_when_blanked: Whether the class is right once the tumour is blanked.
        learnt_by_finder: Whether a finder behind the model has learnt the scan's mask.
        is_unusable: Its mask is unreadable, or does not fit.
    """

    dice: float | None = None
    peak_in_tumour: bool | None = None
    missed: bool | None = None
    false_alarm: bool | None = None
    right_when_blanked: bool | None = None
    learnt_by_finder: bool | None = None
    is_unusable: bool = False


def tumour_scores(
    mask_checks: Sequence[MaskCheck], right: NDArray[np.bool_], groups: Sequence[int]
) -> dict[str, Any]:
    """Those of `ENTRIES` that apply."""

    def known(name: str) -> tuple[list[int], NDArray[Any], list[int]]:
        rows = [row for row, check in enumerate(mask_checks) if getattr(check, name) is not None]
        return (
            rows,
            np.array([getattr(mask_checks[row], name) for row in rows]),
            [groups[row] for row in rows],
        )

    scores: dict[str, Any] = {}
    for name in ("dice", "peak_in_tumour", "missed", "false_alarm"):
        rows, values, their_groups = known(name)
        if rows:
            outlines = scores.setdefault("outlines", {"images": {}, "intervals": {}})
            interval = mean_interval if name == "dice" else accuracy_interval
            outlines[name], outlines["images"][name] = float(values.mean()), len(rows)
            outlines["intervals"][name] = interval(values, their_groups)
    rows, values, their_groups = known("right_when_blanked")
    if rows:
        scores["tumour_blanked"] = {
            "images": len(rows),
            "accuracy": float(values.mean()),
            "interval": accuracy_interval(values, their_groups),
            "accuracy_unblanked": float(right[rows].mean()),
        }
    if len(learnt := known("learnt_by_finder")[1]):
        scores["learnt_by_finder"] = int(learnt.sum())
    if unusable := sum(check.is_unusable for check in mask_checks):
        scores["unusable_masks"] = unusable
    return scores
