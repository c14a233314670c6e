"""The run folder: its files, and the rule that nothing finished is overwritten."""

import json
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from fibonet import __version__
from fibonet.errors import FibonetError
from fibonet.runs import formats
from fibonet.runs.predictions import RepeatAndFold
from fibonet.storage import DRAFTS, PathLike, locked, require_free, write_json, write_text

CONFIG_HEADER = "# fibonet run, format"
METHOD_FIGURES = ("regions", "ranking")
_FIGURES = ("confusion", "roc", "reliability", "curves", *METHOD_FIGURES)
_MODEL_FILE = "model.json"
_MEMBER = re.compile(r"repeat-(\d+)-fold-(\d+)")
_LIBRARIES = (
    "torch",
    "lightning",
    "torchmetrics",
    "albumentations",
    "numpy",
    "pillow",
    "timm",
    "torchvision",
    "scikit-learn",
)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def fresh(cls) -> RunFolder:
        """Named by the time, and by chance so that runs started together differ."""
        return cls(Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"))

    @classmethod
    def at(cls, output: PathLike | None) -> RunFolder:
        """The folder that `--output` names, or else a fresh one."""
        return cls(Path(output).expanduser()) if output else cls.fresh()

    @classmethod
    def holding(cls, checkpoint: Path) -> RunFolder | None:
        """The run that a checkpoint lies in, unless it was taken out of it."""
        folder = checkpoint.absolute().parent
        run = cls(folder.parent)
        return run if folder == run.checkpoints and run.started else None

    @classmethod
    def keeping(cls, run: Path) -> RunFolder | None:
        """The finished run whose scores are those of RUN: the folder, or the one that kept the file."""
        folder = cls(run) if run.is_dir() else cls.holding(run)
        if folder and folder.finished and (run.is_dir() or folder.kept_checkpoint == run.absolute()):
            return folder
        return None

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def split(self) -> Path:
        return self.path / "split.csv"

    @property
    def history(self) -> Path:
        return self.path / "history.csv"

    @property
    def predictions(self) -> Path:
        return self.path / "predictions.csv"

    @property
    def patients(self) -> Path:
        return self.path / "patients.csv"

    @property
    def doubtful_labels(self) -> Path:
        return self.path / "doubtful_labels.csv"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def figures(self) -> Path:
        return self.path / "figures"

    @property
    def heat(self) -> Path:
        return self.path / "gradcam"

    @property
    def search(self) -> Path:
        return self.path / "search.csv"

    @property
    def ranking(self) -> Path:
        return self.path / "ranking.csv"

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    def checkpoint(self, which: str) -> Path:
        return self.checkpoints / f"{which}.ckpt"

    @property
    def has_model_folder(self) -> bool:
        """Whether its model is in `model/`, and not a network in `checkpoints/`."""
        return self.model.is_dir() and not self.checkpoints.exists()

    @property
    def data_root(self) -> str | None:
        return yaml.safe_load(self.config.read_bytes()).get("data", {}).get("root") if self.started else None

    def member(self, place: RepeatAndFold) -> RunFolder:
        return RunFolder(self.path / "repeat-{}-fold-{}".format(*place))

    @property
    def members(self) -> dict[RepeatAndFold, RunFolder]:
        """The child runs of a series that have trained an epoch; empty for a single run."""
        if self.checkpoints.exists():
            return {}
        children = [RunFolder(path) for path in self.path.glob("repeat-*") if path.is_dir()]
        begun = [child for child in children if child.finished or any(child.checkpoints.glob("*.ckpt"))]
        return self._named_members([child.path.name for child in begun])

    def finished_members(self) -> dict[RepeatAndFold, RunFolder]:
        if not self.finished:
            raise FibonetError(
                f"{self.path} is unfinished. Repeat its command, with this folder as --output."
            )
        return self._named_members(self.read_metrics()["series"]["runs"])

    def _named_members(self, names: list[str]) -> dict[RepeatAndFold, RunFolder]:
        places = sorted(
            (int(match[1]), int(match[2])) for name in names if (match := _MEMBER.fullmatch(name))
        )
        return {place: self.member(place) for place in places}

    @property
    def started(self) -> bool:
        return self.config.is_file() and self.config.read_bytes().startswith(CONFIG_HEADER.encode())

    @property
    def finished(self) -> bool:
        """`metrics.json` is written last."""
        return self.metrics.exists()

    @property
    def kept_checkpoint(self) -> Path:
        if self.finished:
            return self.checkpoint(self.read_metrics().get("checkpoint", "best"))
        return self.checkpoint(yaml.safe_load(self.config.read_bytes())["keep"] if self.started else "best")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other commands out of the folder, and clears away what a killed one was writing."""
        with locked(
            self.path, f"Another command is writing {self.path}. Wait for it, or choose another --output."
        ):
            if self.started and not self.finished:
                for draft in self.path.rglob(DRAFTS):
                    draft.unlink()
            yield

    def require_unused(self) -> None:
        """Refuse a folder in which a new run would replace results, or files of the user's own."""
        if self.finished:
            raise FibonetError(f"{self.path} holds a finished run. Choose another --output.")
        if self.checkpoint("last").exists() or self.members:
            raise FibonetError(
                f"{self.path} holds an unfinished run. Resume it with --ckpt_path {self.path}, "
                "or choose another --output."
            )
        if not self.started:
            files = (self.config, self.split, self.history, self.predictions, self.report)
            optional = (
                self.search,
                self.ranking,
                self.patients,
                self.doubtful_labels,
                self.heat,
                self.model,
                self.checkpoints,
            )
            drawn = [f"{self.figures.name}/{name}.{kind}" for name in _FIGURES for kind in ("pdf", "png")]
            require_free(self.path, [path.name for path in files + optional] + drawn)

    def write_config(self, text: str) -> None:
        write_text(self.config, f"{CONFIG_HEADER} {formats.RUN_FOLDER.version}\n{text}")

    def write_metrics(self, metrics: dict[str, Any]) -> None:
        write_json(self.metrics, metrics)

    def read_metrics(self) -> dict[str, Any]:
        try:
            metrics = json.loads(self.metrics.read_bytes())
            formats.RUN_FOLDER.require_known(metrics, self.path)
        except (ValueError, KeyError, TypeError) as error:
            raise FibonetError(
                f"{self.metrics} is damaged. Give a file in {self.checkpoints} instead."
            ) from error
        return metrics


def versions() -> dict[str, Any]:
    """The opening entries of `metrics.json`."""
    libraries = {"fibonet": __version__} | {name: version(name) for name in _LIBRARIES}
    return {"format_version": formats.RUN_FOLDER.version, "versions": libraries}


def write_description(folder: Path, description: dict[str, Any]) -> None:
    """`model.json`, in a run's `model/` folder. Its `kind` says which predictor loads the folder."""
    write_json(folder / _MODEL_FILE, formats.MODEL_FOLDER.header() | description)


def read_description(folder: Path) -> dict[str, Any]:
    file = folder / _MODEL_FILE
    try:
        description = json.loads(file.read_bytes())
        formats.MODEL_FOLDER.require_known(description, folder)
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise FibonetError(f"{file} is missing or damaged. Restore it, or repeat the run.") from error
    return description


def short_names(runs: Sequence[Path], most: int) -> dict[str, Path]:
    """Each run under as much of the end of its path as tells it from the others."""
    paths = list(dict.fromkeys(run.resolve() for run in runs))
    if not 1 <= len(paths) <= most:
        raise FibonetError(f"Give from 1 to {most} runs.")
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    return {"/".join(path.parts[-depth:]): path for path in paths}


def find_checkpoint(run: Path) -> Path:
    """The checkpoint that RUN stands for: itself, or the one that a run folder kept."""
    run = run.expanduser()
    if not run.exists():
        raise FibonetError(f"{run} does not exist. Give a run folder or a checkpoint.")
    checkpoint = RunFolder(run).kept_checkpoint if run.is_dir() else run
    if not checkpoint.exists():
        raise FibonetError(
            f"{checkpoint} does not exist. Give a run folder that is finished, or a checkpoint."
        )
    return checkpoint
