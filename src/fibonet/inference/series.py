"""The mean of the runs of a series. Its members share the reading, and the extraction."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fibonet.data.cohort import Cohort
from fibonet.data.grouping.similarity import Vectors
from fibonet.data.outlines import TumourMap
from fibonet.data.preprocessing import Pixels
from fibonet.evaluation.scoring import ScoredSet, score, spread
from fibonet.inference.scans import ScanPredictor
from fibonet.inference.slices import batches
from fibonet.runs.predictions import Probabilities, RepeatAndFold

_IMAGES_SHARED_AT_ONCE = 256


class SeriesPredictor(ScanPredictor):
    """It has seen what any of its members has. `metrics` is the content of the series' `metrics.json`."""

    def __init__(self, members: Mapping[RepeatAndFold, ScanPredictor], metrics: dict[str, Any]) -> None:
        self.members = members
        self._metrics = metrics
        records = [member.data for member in members.values()]
        # The last was trained latest, so it knows where the data is now.
        self.data = replace(
            records[-1],
            keys=_united([record.keys for record in records]),
            sketches=_united([record.sketches for record in records]),
        )
        by_key = {extractor.key: extractor for member in members.values() for extractor in member.extractors}
        self.extractors = list(by_key.values())

    def predict_images(self, images: Iterable[Pixels]) -> Probabilities:
        return self._concatenated(
            np.mean([member.predict_images(batch) for member in self.members.values()], axis=0)
            for batch in batches(images, _IMAGES_SHARED_AT_ONCE)
        )

    @property
    def locates(self) -> bool:
        return all(member.locates for member in self.members.values())

    def locate_images(self, images: Iterable[Pixels]) -> Iterator[tuple[Probabilities, TumourMap]]:
        for batch in batches(images, _IMAGES_SHARED_AT_ONCE):
            probabilities = maps = np.zeros(1, np.float32)
            for member in self.members.values():
                answers, found = map(np.concatenate, zip(*member.locate_images(batch), strict=True))
                probabilities, maps = probabilities + answers, maps + found
            yield probabilities / len(self.members), maps / len(self.members)

    def predict_vectors(self, vectors: Mapping[str, Vectors]) -> Probabilities:
        return np.mean([member.predict_vectors(vectors) for member in self.members.values()], axis=0)

    def held_out(self, part: str, cohort: Cohort) -> tuple[ScoredSet, dict[str, Any]]:
        """Each member answers for its own held-out scans, which the others may have learnt."""
        scored_sets = {place: member.held_out(part, cohort)[0] for place, member in self.members.items()}
        series = {key: value for key, value in self._metrics["series"].items() if key in ("runs", "sites")}
        series[part] = spread(map(score, scored_sets.values()))
        return ScoredSet.pooled(scored_sets), {"split": self._metrics["split"], "series": series}


def _united(tables: list[dict[str, list[str]]]) -> dict[str, list[str]]:
    parts = {part for table in tables for part in table}
    return {part: sorted({entry for table in tables for entry in table.get(part, ())}) for part in parts}
