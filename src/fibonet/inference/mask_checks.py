"""A model's outlines and answers, held against the tumour masks of the scans that it is scored on."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np

from fibonet.data.cohort import Cohort
from fibonet.data.familiarity import traits
from fibonet.data.outlines import Outline, TumourMap, dice, framed, placed
from fibonet.data.preprocessing import Box
from fibonet.data.tumour_masks import TrueMask, read_masks
from fibonet.evaluation.tumours import MaskCheck
from fibonet.explain.blanking import blanked, with_margin
from fibonet.inference.tumours import is_blank
from fibonet.runs.predictions import Probabilities

if TYPE_CHECKING:
    from fibonet.inference.scans import ScanPredictor

_SCANS_AT_ONCE = 256


def answers_and_checks(
    predictor: ScanPredictor, cohort: Cohort, rows: Sequence[int]
) -> tuple[list[Probabilities], list[MaskCheck]]:
    """A check for each of `rows`. A model that locates gives their probabilities in the same pass."""
    answers, checks = [], []
    for block in batched(rows, _SCANS_AT_ONCE, strict=False):
        probabilities, maps = _maps(predictor, cohort, block)
        answers += probabilities
        checks += _checked(predictor, cohort, block, maps)
    return answers, checks


def _maps(
    predictor: ScanPredictor, cohort: Cohort, rows: Sequence[int]
) -> tuple[list[Probabilities], list[TumourMap]]:
    """A row's probabilities and map, as `predict` has them. There are none without a locator."""
    if not predictor.locates:
        return [], []
    images = cohort.scans.images(rows)
    probabilities, maps = map(np.concatenate, zip(*predictor.locate_images(images), strict=True))
    familiarity = predictor.data.familiarity
    maps[[is_blank(image, traits(image), familiarity) for image in images]] = 0
    return list(probabilities), list(maps)


def _checked(
    predictor: ScanPredictor, cohort: Cohort, rows: Sequence[int], maps: Sequence[TumourMap]
) -> list[MaskCheck]:
    scans = cohort.manifest.scans
    masks = {row: true for row, true in read_masks(cohort, rows) if true}
    found = dict.fromkeys(rows, MaskCheck())
    for row, probabilities in zip(rows, maps, strict=False):
        is_healthy = scans[row].label in predictor.healthy and not scans[row].mask
        found[row] = _compared(probabilities, masks.get(row), is_healthy)
    tumours = {row: true for row, true in masks.items() if true.mask.any()}
    for row, guess in zip(tumours, _classes_when_blanked(predictor, cohort, tumours), strict=True):
        found[row] = found[row]._replace(right_when_blanked=guess == scans[row].label)
    return [
        check._replace(is_unusable=bool(scans[row].mask) and row not in masks) for row, check in found.items()
    ]


def _compared(probabilities: TumourMap, true: TrueMask | None, is_healthy: bool) -> MaskCheck:
    """On the original scan, so that what a crop has cut off counts as missed."""
    outline = Outline(probabilities, true.box if true else Box())
    check = MaskCheck(peak=float(probabilities.max()), extent=outline.extent)
    if true is None:
        return check._replace(false_alarm=outline.is_found) if is_healthy else check
    found = outline.mask_on(true.mask.shape)
    check = check._replace(pixels=(int((found & true.mask).sum()), int(found.sum() + true.mask.sum())))
    if not true.mask.any():
        return check._replace(false_alarm=outline.is_found)
    peak = placed(probabilities, true.box, true.mask.shape).argmax()
    return check._replace(
        dice=dice(found, true.mask), peak_in_tumour=bool(true.mask.flat[peak]), missed=not outline.is_found
    )


def _classes_when_blanked(
    predictor: ScanPredictor, cohort: Cohort, tumours: Mapping[int, TrueMask]
) -> Iterator[str]:
    size = cohort.preprocessing.size
    images = (
        blanked(cohort.scans.images(row), with_margin(framed(*true, size))) for row, true in tumours.items()
    )
    return (predictor.classes[number] for number in predictor.predict_images(images).argmax(axis=1))
