"""Any run, loaded as a Predictor."""

from pathlib import Path

from fibonet.inference.network import NetworkPredictor
from fibonet.inference.predictor import Predictor, SeriesPredictor
from fibonet.runs.folder import RunFolder, find_checkpoint
from fibonet.storage import PathLike
from fibonet.training.checkpoint import read_checkpoint
from fibonet.training.hardware import pick_device


def load_predictor(run: PathLike, accelerator: str = "auto") -> Predictor:
    """A run folder or a checkpoint, ready to predict on the GPU if there is one."""
    folder = RunFolder(Path(run).expanduser())
    if folder.members:
        members = folder.finished_members()
        return SeriesPredictor(
            {place: load_predictor(own.path, accelerator) for place, own in members.items()}
        )
    return NetworkPredictor(read_checkpoint(find_checkpoint(folder.path)), pick_device(accelerator))
