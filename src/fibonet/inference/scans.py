"""A model of scans that knows its training data, and so can be scored."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.data.cohort import Cohort
from fibonet.data.context import context_of
from fibonet.data.familiarity import traits
from fibonet.data.grouping.fingerprints import are_copies, content_digest
from fibonet.data.grouping.similarity import Vectors
from fibonet.data.manifests.masks import masks_among
from fibonet.data.outlines import TumourMap
from fibonet.data.preprocessing import Pixels, Preprocessing
from fibonet.data.record import BY_FINDER, DataRecord
from fibonet.evaluation.pooling import answering_slices
from fibonet.evaluation.results import Result
from fibonet.evaluation.scoring import ScoredSet
from fibonet.evaluation.tumours import MaskCheck
from fibonet.features.extractor import Extractor, OrientedScan
from fibonet.inference.mask_checks import answers_and_checks
from fibonet.inference.predictor import Answers, Predictor, ScoreRequest
from fibonet.inference.scoring import Training, score_scans, training_rows
from fibonet.inference.slices import Readings, read_and_predict, slice_and_volume_answers
from fibonet.inference.tumours import located_answers
from fibonet.inference.vectors import vectors_of_rows, vectors_of_scans
from fibonet.readers.inputs import find_inputs
from fibonet.readers.reading import Reader
from fibonet.runs.predictions import Probabilities
from fibonet.storage import PathLike, as_paths


class ScanPredictor(Predictor):
    """A subclass sets `data`, and has either `predict_images`, or `extractors` and `predict_vectors`."""

    data: DataRecord
    extractors: Sequence[Extractor] = ()

    def predict_images(self, images: Iterable[Pixels]) -> Probabilities:
        """For images that `preprocessing` has prepared."""
        raise NotImplementedError

    def locate_images(self, images: Iterable[Pixels]) -> Iterator[tuple[Probabilities, TumourMap]]:
        """For a model that `locates`: batch by batch, the answers of `predict_images` and the maps."""
        raise NotImplementedError

    def predict_vectors(self, vectors: Mapping[str, Vectors]) -> Probabilities:
        """For each extractor's vectors, by its key."""
        raise NotImplementedError

    @property
    def classes(self) -> list[str]:
        return self.data.classes

    @property
    def preprocessing(self) -> Preprocessing:
        return self.data.preprocessing

    @property
    def healthy(self) -> list[str]:
        return self.data.healthy

    @property
    def is_calibrated(self) -> bool:
        return True

    def answer(self, inputs: Sequence[Path], outlines: Path | None = None) -> Answers:
        if self.locates:
            return located_answers(
                inputs, self.locate_images, self.classes, self.preprocessing, self.data.familiarity, outlines
            )
        found = find_inputs(inputs, self.preprocessing.version, masks_among, self.preprocessing.sequences)
        readings = self._predict_readable(list(found.names))
        return slice_and_volume_answers(found, readings, self.classes, self.data.familiarity)

    def predict_files(self, files: Sequence[PathLike]) -> Probabilities:
        """Exactly one row a file, also for one that is given twice."""
        return self._predict_readable(as_paths(files)).require_all()

    def predict_rows(self, cohort: Cohort, rows: Sequence[int]) -> Probabilities:
        if self.extractors:
            blocks = vectors_of_rows(self.extractors, cohort, rows)
            return self._concatenated(map(self.predict_vectors, blocks))
        return self.predict_images(cohort.scans.images(row) for row in rows)

    def score(self, request: ScoreRequest) -> Result:
        return score_scans(self, request)

    def scored_set(self, cohort: Cohort, rows: list[int], training: Training) -> ScoredSet:
        return self.scored_set_of(None, cohort, rows, training)

    def scored_set_of(
        self, probabilities: Probabilities | None, cohort: Cohort, rows: list[int], training: Training
    ) -> ScoredSet:
        """`probabilities` are its answers on `rows`, where they are at hand."""
        scored_set = self._checked_set(probabilities, cohort, rows, training)
        if context := context_of(cohort, rows):
            scored_set = replace(scored_set, context=self._checked_set(None, cohort, context, None))
        if self.preprocessing.version > 1:
            scored_set = scored_set.pooling_all_but(self._unpooled(cohort, rows + context))
        checks = scored_set.mask_checks
        if sketches := self.data.sketches.get(BY_FINDER):
            learnt = are_copies(cohort.previews, sketches, rows).tolist()
            checks = [
                check._replace(learnt_by_finder=is_copy)
                for check, is_copy in zip(checks, learnt, strict=True)
            ]
        return replace(scored_set, mask_checks=checks)

    def held_out(self, part: str, cohort: Cohort) -> tuple[ScoredSet, dict[str, Any]]:
        """Its answers on a part of its own split, and any further entries for `metrics.json`."""
        rows = self.data.rows(part, cohort)
        return self.scored_set(cohort, rows, training_rows(self.data, part, cohort)), {}

    def _checked_set(
        self, probabilities: Probabilities | None, cohort: Cohort, rows: list[int], training: Training
    ) -> ScoredSet:
        answers, checks = (
            ([], [MaskCheck()] * len(rows)) if self.extractors else answers_and_checks(self, cohort, rows)
        )
        if probabilities is None:
            probabilities = np.stack(answers) if answers else self.predict_rows(cohort, rows)
        scored_set = ScoredSet.of(cohort, rows, self.classes, probabilities, training)
        predictions = replace(scored_set.predictions, healthy=self.healthy)
        return replace(scored_set, predictions=predictions, mask_checks=checks)

    def _unpooled(self, cohort: Cohort, rows: list[int]) -> set[int]:
        """The slices that `predict` leaves out of their volume's answer."""
        scans, familiarity = cohort.manifest.scans, self.data.familiarity
        volumes = defaultdict(list)
        for row in rows:
            if scans[row].volume and not scans[row].is_faint:
                volumes[scans[row].volume].append(row)
        unpooled = {row for row in rows if scans[row].is_faint}
        if familiarity:
            for slices in volumes.values():
                odd = familiarity.unfamiliar(np.array([traits(cohort.scans.images(row)) for row in slices]))
                usable, _ = answering_slices(dict(zip(slices, odd.tolist(), strict=True)))
                unpooled |= set(slices) - set(usable)
        return unpooled

    def _predict_readable(self, files: Sequence[Path]) -> Readings:
        if self.extractors:
            return self._extract_and_predict(files)
        return read_and_predict(files, self.preprocessing, self.predict_images)

    def _extract_and_predict(self, files: Sequence[Path]) -> Readings:
        def digest_and_traits(content: bytes) -> tuple[bytes, NDArray[np.float32]]:
            return content_digest(content), traits(self.preprocessing.image(content))

        reader = Reader(files, digest_and_traits, "Reading", self.preprocessing.version)
        read = dict(iter(reader))
        scans = [OrientedScan(files[index], digest) for index, (digest, _) in read.items()]
        blocks = vectors_of_scans(self.extractors, scans, reader.failures)
        probabilities = self._concatenated(map(self.predict_vectors, blocks))
        # An extractor reads the files again, and may have added failures.
        found = [row for index, (_, row) in read.items() if files[index] not in reader.failures]
        return Readings(probabilities, found, reader.failures)
