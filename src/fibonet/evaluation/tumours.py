"""What tumour masks tell of a model: how well it outlines, and how it answers without the tumour."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fibonet.evaluation.metrics import Interval, accuracy_interval, auc_and_interval, mean_interval

# In a set's scores.
ENTRIES = ("outlines", "tumour_blanked", "learnt_by_finder", "unusable_masks", "tumour_found", "context")


class MaskCheck(NamedTuple):
    """For one scan. A field is None where it does not apply.

    Attributes:
        dice, peak_in_tumour, missed: For a locator, on a scan whose mask marks a tumour.
        false_alarm: Whether a locator finds a tumour on a scan that has none.
        right_when_blanked: Whether the class is right once the tumour is blanked.
        learnt_by_finder: Whether a finder behind the model has learnt the scan's mask.
        is_unusable: Its mask is unreadable, or does not fit.
        peak: For a locator, on any scan: the highest probability of its map.
        extent: Likewise, the share of the image that it outlines.
        pixels: For a locator, on a scan with a mask: those in both outline and mask, and the sum of the two.
    """

    dice: float | None = None
    peak_in_tumour: bool | None = None
    missed: bool | None = None
    false_alarm: bool | None = None
    right_when_blanked: bool | None = None
    learnt_by_finder: bool | None = None
    is_unusable: bool = False
    peak: float | None = None
    extent: float | None = None
    pixels: tuple[int, int] | None = None


def tumour_scores(
    mask_checks: Sequence[MaskCheck],
    right: NDArray[np.bool_],
    groups: Sequence[int],
    patients: Sequence[Hashable],
) -> dict[str, Any]:
    """Those of `ENTRIES` that apply. Each sequence has an entry for each scan; a patient may be None."""

    def known(name: str) -> tuple[list[int], NDArray[Any], list[int]]:
        rows = [row for row, check in enumerate(mask_checks) if getattr(check, name) is not None]
        return (
            rows,
            np.array([getattr(mask_checks[row], name) for row in rows]),
            [groups[row] for row in rows],
        )

    scores: dict[str, Any] = {}

    def add(name: str, value: float, interval: Interval, count: int) -> None:
        outlines = scores.setdefault("outlines", {"images": {}, "intervals": {}})
        outlines[name], outlines["images"][name], outlines["intervals"][name] = value, count, interval

    for name in ("dice", "peak_in_tumour", "missed", "false_alarm"):
        rows, values, their_groups = known(name)
        if rows:
            interval = mean_interval if name == "dice" else accuracy_interval
            add(name, float(values.mean()), interval(values, their_groups), len(rows))
    tumours, empty = known("dice")[0], known("false_alarm")[0]
    if tumours and empty:
        rows = tumours + empty
        peaks, has_tumour = (
            np.array([mask_checks[row].peak for row in rows]),
            np.arange(len(rows)) < len(tumours),
        )
        add("slice_auc", *auc_and_interval(peaks, has_tumour, [groups[row] for row in rows]), len(rows))
    if by_patient := _patient_dice(mask_checks, patients):
        values = np.array(list(by_patient.values()))
        interval_of_mean = mean_interval(values, [groups[row] for row in by_patient])
        add("patient_dice", float(values.mean()), interval_of_mean, len(values))
    if len(extents := known("extent")[1]):
        scores["tumour_found"] = float((extents > 0).mean())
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


def _patient_dice(mask_checks: Sequence[MaskCheck], patients: Sequence[Hashable]) -> dict[int, float]:
    """For each patient with a tumour, over all the slices that have a mask, by the first of them."""
    rows_of = defaultdict(list)
    for row, (check, patient) in enumerate(zip(mask_checks, patients, strict=False)):
        if patient and check.pixels:
            rows_of[patient].append(row)
    scores = {}
    for rows in rows_of.values():
        if any(mask_checks[row].dice is not None for row in rows):
            shared, total = np.array([mask_checks[row].pixels for row in rows]).sum(axis=0)
            scores[rows[0]] = float(2 * shared / total)
    return scores
