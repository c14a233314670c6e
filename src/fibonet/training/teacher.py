"""A finished run as a teacher: its data, its split, and what it makes of the training scans."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
import yaml

from fibonet.data.batches import TeacherOutputs
from fibonet.data.datamodule import ScanDataModule
from fibonet.data.grouping.fingerprints import plain_part
from fibonet.data.grouping.similarity import Vectors
from fibonet.data.record import DataRecord
from fibonet.data.splitting.splits import PARTS, Split, summarise
from fibonet.errors import FibonetError
from fibonet.evaluation.calibration import calibrated
from fibonet.features.embedding import NetworkExtractor
from fibonet.features.extractor import Extractor, extract, oriented_scans
from fibonet.inference.loading import load_predictor
from fibonet.inference.network import NetworkPredictor
from fibonet.inference.scans import ScanPredictor
from fibonet.models.hardware import has_native_bf16
from fibonet.models.probing import head_of
from fibonet.runs.folder import RunFolder
from fibonet.runs.predictions import Probabilities

_FEATURES_ONLY = (
    "The student learns the teacher's features alone, as its answers rest on the validation set too. "
    "To teach with both, run the ensemble with --refit false."
)


def teacher_folder(path: Path) -> RunFolder:
    run = RunFolder.holding(path) if path.suffix == ".ckpt" else RunFolder(path)
    settings = yaml.safe_load(run.config.read_bytes()) if run and run.started and run.finished else {}
    if not (run and settings.keys() & {"trainer", "extractors"}):
        raise FibonetError(f"{path} cannot teach. Give --teacher a finished run of `fit` or `ensemble`.")
    return run


def require_same_series(teacher: RunFolder, data: ScanDataModule) -> None:
    """A series draws its splits again, and each must be that of the teacher's run in the same place."""
    for place, plan in data.plan.members(data.cohort).items():
        drawn = summarise([plan.draw(data.cohort)], data.cohort.keys)["identity"]
        if drawn != teacher.member(place).read_metrics()["split"]["identity"]:
            raise FibonetError(
                f"The splits of {teacher.path} cannot be drawn again from this data. Give --teacher one of "
                f"its runs, such as {teacher.member(place).path}."
            )


class Teacher:
    def __init__(self, path: Path, device: torch.device) -> None:
        self.path = path
        predictor = load_predictor(path, str(device))
        assert isinstance(predictor, ScanPredictor)
        self._predictor = predictor

    def teach(self, data: ScanDataModule, resumed: bool) -> None:
        """Gives `data` the teacher's split, as any other would test the student on what it was told."""
        known = self._predictor.data
        try:
            split = known.restore_split(data.cohort)
        except FibonetError as error:
            raise FibonetError(f"The teacher {self.path}: {error}") from error
        if known.classes != data.manifest.classes:
            raise FibonetError(f"The data has classes that the teacher {self.path} lacks. Give its own data.")
        if not resumed:
            self._require_true_labels(data, split)
        notes = [_FEATURES_ONLY] if known.refit else []
        data.split = replace(split, notes=[*split.notes, *notes])
        record = DataRecord.of(data.source, data.cohort, split)
        # What the teacher's extractors saw in other data is no test of the student either.
        ours = set(map(plain_part, [*record.sketches["train"], *record.sketches["val"]]))
        data.record = record.having_met(
            {
                part: [sketch for sketch in known.sketches[part] if plain_part(sketch) not in ours]
                for part in known.sketches
            }
        )

        rows = split.rows("train")
        vectors = {
            extractor.key: extract(extractor, oriented_scans(data.cohort, rows))
            for extractor in self._extractors
        }
        answers = None if known.refit else self._answers(vectors)
        features = np.hstack([_standardised(vectors.pop(key)) for key in list(vectors)])
        data.teacher_outputs = TeacherOutputs(np.array(rows), features, answers)

    def _require_true_labels(self, data: ScanDataModule, split: Split) -> None:
        """A teacher from before empty masks were left out would pass its split, with those slices, on."""
        if data.source.version == 1:
            scans = data.source.with_true_labels(data.manifest).scans
            if count := sum(scans[row].split == "excluded" for row in split.rows(*PARTS)):
                raise FibonetError(
                    f"The teacher {self.path} took {count} slices with empty masks for tumours. "
                    "Train it again."
                )

    @cached_property
    def _extractors(self) -> list[Extractor]:
        teacher = self._predictor
        if not isinstance(teacher, NetworkPredictor):
            return list(teacher.extractors)
        architecture, weights = teacher.checkpoint.architecture, teacher.checkpoint.weights
        bf16 = has_native_bf16(teacher.device)
        return [
            NetworkExtractor("Teacher", architecture, teacher.preprocessing, teacher.device, bf16, weights)
        ]

    def _answers(self, vectors: Mapping[str, Vectors]) -> Probabilities:
        teacher = self._predictor
        if not isinstance(teacher, NetworkPredictor):
            return teacher.predict_vectors(vectors)
        (features,) = vectors.values()
        head = teacher.network.get_submodule(head_of(teacher.network, teacher.preprocessing.size))
        with torch.inference_mode():
            logits = head(torch.from_numpy(features).to(teacher.device))
        return calibrated(logits.cpu().numpy(), teacher.checkpoint.temperature or 1.0)


def _standardised(vectors: Vectors) -> Vectors:
    """Centred, with a mean square of 1. One scale for all keeps near-constant features small."""
    vectors = vectors.astype(np.float32, copy=False)
    vectors -= vectors.mean(axis=0)
    vectors /= np.linalg.norm(vectors) / vectors.size**0.5 or 1
    return vectors
