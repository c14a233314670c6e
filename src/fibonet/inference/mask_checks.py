"""A model's outlines and answers, held against the tumour masks of the scans that it is scored on."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched, chain
from typing import TYPE_CHECKING

from fibonet.data.cohort import Cohort
from fibonet.data.outlines import Outline, TumourMap, dice, framed, placed
from fibonet.data.tumour_masks import TrueMask, read_masks
from fibonet.evaluation.tumours import MaskCheck
from fibonet.explain.blanking import blanked, with_margin

if TYPE_CHECKING:
    from fibonet.inference.scans import ScanPredictor

_SCANS_AT_ONCE = 256


def check_against_masks(predictor: ScanPredictor, cohort: Cohort, rows: Sequence[int]) -> list[MaskCheck]:
    """One for each of `rows`."""
    scans, healthy = cohort.manifest.scans, predictor.healthy
    found = dict.fromkeys(rows, MaskCheck())
    for block in batched(rows, _SCANS_AT_ONCE, strict=False):
        masks = {row: true for row, true in read_masks(cohort, block) if true}
        found |= {row: MaskCheck(is_unusable=True) for row in block if scans[row].mask and row not in masks}
        tumours = {row: true for row, true in masks.items() if true.mask.any()}
        if predictor.locates:
            known = [
                row for row in block if row in masks or (scans[row].label in healthy and not scans[row].mask)
            ]
            maps = chain.from_iterable(m for _, m in predictor.locate_images(map(cohort.scans.images, known)))
            for row, probabilities in zip(known, maps, strict=True):
                found[row] = _compared(probabilities, tumours.get(row))
        for row, guess in zip(tumours, _classes_when_blanked(predictor, cohort, tumours), strict=True):
            found[row] = found[row]._replace(right_when_blanked=guess == scans[row].label)
    return list(found.values())


def _compared(probabilities: TumourMap, true: TrueMask | None) -> MaskCheck:
    """On the original scan, so that what a crop has cut off counts as missed."""
    if true is None:
        return MaskCheck(false_alarm=Outline(probabilities).is_found)
    outline = Outline(probabilities, true.box)
    peak = placed(probabilities, true.box, true.mask.shape).argmax()
    overlap = dice(outline.mask_on(true.mask.shape), true.mask)
    return MaskCheck(overlap, bool(true.mask.flat[peak]), missed=not outline.is_found)


def _classes_when_blanked(
    predictor: ScanPredictor, cohort: Cohort, tumours: Mapping[int, TrueMask]
) -> Iterator[str]:
    size = cohort.preprocessing.size
    images = (
        blanked(cohort.scans.images(row), with_margin(framed(*true, size))) for row, true in tumours.items()
    )
    return (predictor.classes[number] for number in predictor.predict_images(images).argmax(axis=1))
