"""`export`: a network, or a series of them, as one ONNX file."""

import json
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from fibonet.data.phantoms import CLASSES, draw_phantom
from fibonet.data.preprocessing import Pixels, Preprocessing
from fibonet.environment import log_level
from fibonet.errors import FibonetError
from fibonet.inference.exported import INPUT, METADATA_KEY, OUTLINES, OUTPUT, OnnxPredictor, without_telemetry
from fibonet.inference.loading import load_network
from fibonet.inference.network import NetworkPredictor
from fibonet.inference.preparation import prepared
from fibonet.models.architecture import as_input
from fibonet.models.locator import LocatingNet
from fibonet.readers.base import COLOURS
from fibonet.readers.pictures import as_float_stack
from fibonet.runs import formats
from fibonet.runs.folder import RunFolder
from fibonet.storage import PathLike, replacing

log = logging.getLogger(__name__)

TOLERANCE = 1e-3
_PROBES = 7
_PICTURE_MODES: dict[tuple[str, ...], str] = {(): "L", COLOURS: "RGB"}
# Of the ONNX format, for a file that holds its own weights.
_MOST_BYTES = 2**31 - 2**24


def export(run: PathLike, output: PathLike | None = None) -> Path:
    """Writes `output`; by default `model.onnx` in the run folder, or a file beside the checkpoint."""
    path = Path(run).expanduser()
    if output:
        target = Path(output).expanduser()
    else:
        target = path / "model.onnx" if path.is_dir() else path.with_suffix(".onnx")
    if target.suffix.casefold() != ".onnx" or target.exists():
        raise FibonetError(f"Give --output a new file whose name ends in .onnx, not {target}.")
    folder = RunFolder(path)
    runs = folder.finished_members().values() if folder.members else [folder]
    members = [load_network(member.path, "cpu") for member in runs]
    data = members[-1].data.to_plain()
    preprocessing = members[-1].preprocessing
    probes = np.stack([_probe(number, preprocessing) for number in range(_PROBES)])
    locates = all(member.locates for member in members)
    answers = [_outputs(member, [probes], locates) for member in members]
    expected = [np.mean(output, axis=0) for output in zip(*answers, strict=True)]
    stored = formats.ONNX.header()
    stored |= {name: data[name] for name in ("classes", "healthy", "preprocessing", "familiarity")}
    stored["temperatures"] = [member.checkpoint.temperature for member in members]
    stored["prepares"] = prepares = _can_prepare(preprocessing)
    stored["picture_mode"] = _PICTURE_MODES.get(preprocessing.sequences) if prepares else None

    with replacing(target) as draft:
        draft.write_bytes(_serialised(_Deployed(members, locates), probes, json.dumps(stored), path))
        exported = OnnxPredictor(draft)
        # One image alone too, as the graph was traced with several.
        found = _outputs(exported, [probes[:1], probes[1:]], locates)
        differences = [np.abs(ours - theirs).max() for ours, theirs in zip(found, expected, strict=True)]
        if not (difference := float(np.max(differences))) <= TOLERANCE:
            raise FibonetError(
                f"The export of {path} differs from torch by {difference:.2g}. Predict with the run."
            )
    checked = "probabilities and outlines" if locates else "probabilities"
    log.info(
        "Its %s are torch's to within %.0e, on %d phantoms.", checked, max(difference, 1e-7), len(probes)
    )
    if not prepares:
        log.warning(
            "The run crops to the head, which the file cannot do. `fibonet predict` crops for it, and other "
            "programs must give it images that are cropped, resized and stretched already."
        )
    return target


def _can_prepare(preprocessing: Preprocessing) -> bool:
    """The crop follows OpenCV's contours. Anything short of them would give other answers than the run."""
    return not preprocessing.crop


def _probe(number: int, preprocessing: Preprocessing) -> Pixels:
    """A phantom, with another in each further sequence. The first probe lacks a sequence."""
    planes = [
        draw_phantom(CLASSES[number % len(CLASSES)], number + channel, size=preprocessing.size)[0]
        for channel in range(preprocessing.channels)
    ]
    if number == 0 and len(planes) > 1:
        planes[-1] = np.zeros_like(planes[-1])
    return preprocessing.image(as_float_stack(planes))


def _outputs(
    predictor: NetworkPredictor | OnnxPredictor, batches: Sequence[Pixels], locates: bool
) -> list[np.ndarray]:
    """The probabilities and, if it `locates`, the tumour maps."""
    if not locates:
        return [np.concatenate([predictor.predict_images(batch) for batch in batches])]
    answers = [answer for batch in batches for answer in predictor.locate_images(batch)]
    return [np.concatenate(output) for output in zip(*answers, strict=True)]


class _Deployed(nn.Module):
    """From 8-bit pictures to calibrated probabilities and, if it `locates`, to tumour maps."""

    def __init__(self, members: Sequence[NetworkPredictor], locates: bool) -> None:
        super().__init__()
        self.locates = locates
        self.preprocessing = members[-1].preprocessing
        self.networks = nn.ModuleList(member.model for member in members)
        self.temperatures = [member.checkpoint.temperature or 1.0 for member in members]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        if _can_prepare(self.preprocessing):
            images = prepared(images, self.preprocessing.size)
        answers = [
            self._answer(network, temperature, as_input(images))
            for network, temperature in zip(self.networks, self.temperatures, strict=True)
        ]
        return tuple(torch.stack(output).mean(dim=0) for output in zip(*answers, strict=True))

    def _answer(self, network: nn.Module, temperature: float, images: Tensor) -> list[Tensor]:
        if self.locates:
            logits, outlines = cast(LocatingNet, network).locate(images)
            maps = [outlines.sigmoid()]
        else:
            logits, maps = network(images), []
        return [(logits / temperature).softmax(dim=1), *maps]


def _serialised(model: _Deployed, probes: np.ndarray, description: str, run: Path) -> bytes:
    if sum(tensor.nbytes for tensor in model.state_dict().values()) > _MOST_BYTES:
        raise FibonetError(
            f"{run} has over 2 GB of weights, the limit of an ONNX file. Export a smaller model."
        )
    model.to(memory_format=torch.contiguous_format).eval().requires_grad_(False)
    axes = {0: "batch", 1: "height", 2: "width"} if _can_prepare(model.preprocessing) else {0: "batch"}
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            log_level(logging.ERROR, "torch.onnx"),
            without_telemetry(),
        ):
            program = torch.onnx.export(
                model,
                (torch.from_numpy(probes),),
                input_names=[INPUT],
                output_names=[OUTPUT, OUTLINES] if model.locates else [OUTPUT],
                dynamic_shapes=[axes],
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise FibonetError(
            f"The network of {run} has a step that ONNX lacks. Predict with the run."
        ) from error
    assert program is not None
    # The exporter notes the source file of each step, with this machine's paths.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    program.model.metadata_props[METADATA_KEY] = description
    return program.model_proto.SerializeToString()
