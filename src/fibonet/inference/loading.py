"""Any run, loaded as a Predictor. Each kind imports its own libraries, which take seconds."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from fibonet.errors import FibonetError
from fibonet.inference.exported import OnnxPredictor
from fibonet.inference.predictor import Predictor
from fibonet.runs.folder import RunFolder, find_checkpoint
from fibonet.runs.model_file import read_description
from fibonet.storage import PathLike

if TYPE_CHECKING:
    from fibonet.inference.network import NetworkPredictor
    from fibonet.inference.predictor import ScanPredictor


def load_predictor(run: PathLike, accelerator: str = "auto") -> Predictor:
    """A run folder, a checkpoint or an exported file, ready to predict on the GPU if there is one."""
    folder = RunFolder(Path(run).expanduser())
    if folder.path.suffix.casefold() == ".onnx" and folder.path.is_file():
        return OnnxPredictor(folder.path)
    if folder.members:
        from fibonet.inference.series import PixelSeries, VectorSeries
        from fibonet.inference.vectors import VectorPredictor

        members: dict[Any, Any] = {
            place: load_predictor(own.path, accelerator) for place, own in folder.finished_members().items()
        }
        takes_vectors = isinstance(next(iter(members.values())), VectorPredictor)
        return VectorSeries(members) if takes_vectors else PixelSeries(members)
    if not folder.model.is_dir() or folder.checkpoints.exists():
        return load_network(run, accelerator)
    stored = read_description(folder.model)
    if stored["kind"] == "grading":
        from fibonet.grading.predictor import GradePredictor

        return GradePredictor.load(folder.model, stored)
    from fibonet.ensembles.predictor import EnsemblePredictor
    from fibonet.models.hardware import pick_device

    return EnsemblePredictor.load(folder.model, stored, pick_device(accelerator))


def load_scan_predictor(run: PathLike, accelerator: str) -> ScanPredictor:
    return cast("ScanPredictor", load_predictor(run, accelerator))


def load_network(run: PathLike, accelerator: str = "auto") -> NetworkPredictor:
    """For what only a single network can do."""
    from fibonet.inference.checkpoint import read_checkpoint
    from fibonet.inference.network import NetworkPredictor
    from fibonet.models.hardware import pick_device

    folder = RunFolder(Path(run).expanduser())
    if folder.model.is_dir() and not folder.checkpoints.exists():
        raise FibonetError(f"{folder.path} holds no single network. Give a run that `fit` wrote.")
    if members := list(folder.members.values()):
        raise FibonetError(f"{folder.path} is a series. Give one of its runs, such as {members[0].path}.")
    return NetworkPredictor(read_checkpoint(find_checkpoint(folder.path)), pick_device(accelerator))
