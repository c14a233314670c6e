"""An exported ONNX file as a Predictor. It needs no torch."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NoReturn

import numpy as np

from fibonet.data.familiarity import Familiarity
from fibonet.data.manifests.masks import masks_among
from fibonet.data.outlines import TumourMap
from fibonet.data.preprocessing import Pixels, Preprocessing, stretched
from fibonet.environment import environment
from fibonet.errors import FibonetError
from fibonet.inference.predictor import Answers, Predictor, ScoreRequest
from fibonet.inference.slices import batches, read_and_predict, slice_and_volume_answers
from fibonet.inference.tumours import located_answers
from fibonet.readers.inputs import find_inputs
from fibonet.readers.reading import usable_cores
from fibonet.runs import formats
from fibonet.runs.predictions import Probabilities
from fibonet.storage import PathLike, as_paths

METADATA_KEY, INPUT, OUTPUT, OUTLINES = "fibonet", "images", "probabilities", "outlines"
_BATCH_PIXELS = 2**17


def without_telemetry() -> AbstractContextManager[None]:
    """ONNX Runtime reads this once, as it is imported."""
    return environment(ORT_DISABLE_TELEMETRY="1")


class OnnxPredictor(Predictor):
    def __init__(self, file: Path) -> None:
        with without_telemetry():
            import onnxruntime

            # For Windows, whose telemetry ignores the variable.
            onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = usable_cores(), 4
        # Waiting threads would otherwise take the cores from those that decode.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        content = file.read_bytes()
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
            self._stored = json.loads(self._session.get_modelmeta().custom_metadata_map[METADATA_KEY])
            formats.ONNX.require_known(self._stored, file)
        except FibonetError:
            raise
        except Exception as error:  # A cut or foreign file can fail in any way.
            raise FibonetError(
                f"{file} is damaged, or `export` did not write it. Export the run again."
            ) from error

    @property
    def classes(self) -> list[str]:
        return self._stored["classes"]

    @property
    def healthy(self) -> list[str]:
        return self._stored.get("healthy", [])

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(**self._stored["preprocessing"])

    @property
    def familiarity(self) -> Familiarity | None:
        return Familiarity(**self._stored["familiarity"]) if self._stored["familiarity"] else None

    @property
    def locates(self) -> bool:
        return any(output.name == OUTLINES for output in self._session.get_outputs())

    def predict_images(self, images: Iterable[Pixels]) -> Probabilities:
        return self._concatenated(probabilities for (probabilities,) in self._in_batches([OUTPUT], images))

    def locate_images(self, images: Iterable[Pixels]) -> Iterator[tuple[Probabilities, TumourMap]]:
        return ((probabilities, maps) for probabilities, maps in self._in_batches([OUTPUT, OUTLINES], images))

    def answer(self, inputs: Sequence[Path], outlines: Path | None = None) -> Answers:
        if self.locates:
            return located_answers(
                inputs, self.locate_images, self.classes, self.preprocessing, self.familiarity, outlines
            )
        found = find_inputs(inputs, self.preprocessing.version, masks_among, self.preprocessing.sequences)
        readings = read_and_predict(list(found.names), self.preprocessing, self.predict_images)
        return slice_and_volume_answers(found, readings, self.classes, self.familiarity)

    def predict_files(self, files: Sequence[PathLike]) -> Probabilities:
        return read_and_predict(as_paths(files), self.preprocessing, self.predict_images).require_all()

    def score(self, request: ScoreRequest) -> NoReturn:
        raise FibonetError(
            f"{request.run} does not know which scans it has learnt. Score the run that it came from."
        )

    def _in_batches(self, outputs: list[str], images: Iterable[Pixels]) -> Iterator[list[Probabilities]]:
        size = max(1, _BATCH_PIXELS // self.preprocessing.size**2)
        if self.preprocessing.channels > 1 and self._stored.get("prepares"):
            images = map(_without_stand_ins, images)
        return (self._session.run(outputs, {INPUT: batch}) for batch in batches(images, size))


def _without_stand_ins(image: Pixels) -> Pixels:
    """The file stretches every sequence again, which changes only a stand-in. It fills a blank one itself."""
    is_kept = [np.array_equal(stretched(plane), plane) for plane in np.moveaxis(image, -1, 0)]
    return image * np.array(is_kept, np.uint8)
