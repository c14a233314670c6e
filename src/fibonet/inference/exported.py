"""An exported ONNX file as a Predictor. It needs no torch."""

import json
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from fibonet.data.familiarity import Familiarity
from fibonet.data.preprocessing import Pixels, Preprocessing
from fibonet.environment import environment
from fibonet.errors import FibonetError
from fibonet.inference.predictor import ImagePredictor, batches
from fibonet.readers.reading import usable_cores
from fibonet.runs.predictions import Probabilities

FORMAT_VERSION = 2
METADATA_KEY, INPUT, OUTPUT = "fibonet", "images", "probabilities"
_BATCH_PIXELS = 2**17


def without_telemetry() -> AbstractContextManager[None]:
    """ONNX Runtime reads this once, as it is imported."""
    return environment(ORT_DISABLE_TELEMETRY="1")


class OnnxPredictor(ImagePredictor):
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
            newer = self._stored["format_version"] > FORMAT_VERSION
        except Exception as error:  # A cut or foreign file can fail in any way.
            raise FibonetError(
                f"{file} is damaged, or `export` did not write it. Export the run again."
            ) from error
        if newer:
            raise FibonetError(
                f"{file} was written by fibonet {self._stored['version']}. Upgrade to open it."
            )

    @property
    def classes(self) -> list[str]:
        return self._stored["classes"]

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(**self._stored["preprocessing"])

    @property
    def familiarity(self) -> Familiarity | None:
        return Familiarity(**self._stored["familiarity"]) if self._stored["familiarity"] else None

    def predict_images(self, images: Iterable[Pixels]) -> Probabilities:
        size = max(1, _BATCH_PIXELS // self.preprocessing.size**2)
        results = [self._session.run([OUTPUT], {INPUT: batch})[0] for batch in batches(images, size)]
        return np.concatenate([np.empty((0, len(self.classes)), np.float32), *results])
