"""Any run, loaded as a Predictor. Each kind imports its own libraries, which take seconds."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

from fibonet.errors import FibonetError
from fibonet.inference.exported import OnnxPredictor
from fibonet.inference.predictor import Predictor
from fibonet.kinds import KINDS, resolve
from fibonet.runs.folder import RunFolder, find_checkpoint, read_description
from fibonet.storage import PathLike

if TYPE_CHECKING:
    from fibonet.inference.network import NetworkPredictor
    from fibonet.inference.scans import ScanPredictor


def load_predictor(run: PathLike, accelerator: str = "auto") -> Predictor:
    """A run folder, a checkpoint or an exported file, ready to predict on the GPU if there is one."""
    folder = RunFolder(Path(run).expanduser())
    if folder.path.suffix.casefold() == ".onnx" and folder.path.is_file():
        return OnnxPredictor(folder.path)
    if folder.members:
        from fibonet.inference.series import SeriesPredictor

        finished = folder.finished_members()
        members = {place: load_member(member, accelerator) for place, member in finished.items()}
        return SeriesPredictor(members, folder.read_metrics())
    if folder.has_model_folder:
        return _load_model_folder(folder.model, accelerator)
    return load_network(run, accelerator)


def load_member(member: RunFolder, accelerator: str) -> ScanPredictor:
    """One run of a series. Only models of scans form one."""
    return cast("ScanPredictor", load_predictor(member.path, accelerator))


def _load_model_folder(folder: Path, accelerator: str) -> Predictor:
    """The file only picks a row of the table, so it cannot name code to run."""
    description = read_description(folder)
    stored_as = description.get("kind")
    for kind in KINDS:
        if kind.predictor and kind.stored_as == stored_as:
            return resolve(kind.predictor).load(folder, description, accelerator)
    raise FibonetError(f"{folder} holds an unknown kind of model, {stored_as!r}. Upgrade to open it.")


def load_network(run: PathLike, accelerator: str = "auto") -> NetworkPredictor:
    """For what only a single network can do."""
    from fibonet.inference.checkpoint import read_checkpoint
    from fibonet.inference.network import NetworkPredictor
    from fibonet.models.hardware import pick_device

    folder = RunFolder(Path(run).expanduser())
    if folder.has_model_folder:
        raise FibonetError(f"{folder.path} holds no single network. Give a run that `fit` wrote.")
    if members := list(folder.members.values()):
        raise FibonetError(f"{folder.path} is a series. Give one of its runs, such as {members[0].path}.")
    return NetworkPredictor(read_checkpoint(find_checkpoint(folder.path)), pick_device(accelerator))
