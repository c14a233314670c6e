"""The settings of one `fit`: what it resumes, and those of each run of a series."""

import copy
import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from jsonargparse import Namespace

from fibonet.data.source import Source
from fibonet.data.split_plan import SplitPlan
from fibonet.errors import FibonetError
from fibonet.runs.folder import RunFolder
from fibonet.runs.predictions import Place
from fibonet.workflows.config_file import load_plain
from fibonet.workflows.fit_parser import FitParser, FitParts
from fibonet.workflows.series import member_seed, require_single_split
from fibonet.workflows.settings_parser import make_absolute
from fibonet.workflows.teacher import teacher_folder

SPLIT_SETTINGS = ("split", "split_seed", "split_file", "val_fraction", "test_fraction", "folds", "fold")
SOURCE_SETTINGS = tuple(field.name for field in fields(Source) if field.name != "version")


class FitConfig:
    """Later sources win: defaults, a resumed run's own config, `arguments` in order, then `overrides`."""

    def __init__(self, arguments: Sequence[str] = (), overrides: Mapping[str, Any] | None = None) -> None:
        self._parser = FitParser()
        self.values = self._parser.parse(arguments, overrides)
        self.resumed = _resumed_run(self.ckpt_path) if self.ckpt_path else None
        self.keeps_resumed_split = False
        if self.resumed:
            own = f"--config={self.resumed.config}"
            arguments = [own, *arguments]
            self.values = self._parser.parse(arguments, overrides)
            before = self._parser.parse([own], None)
            self.keeps_resumed_split = all(self.values.data[k] == before.data[k] for k in SPLIT_SETTINGS)
            self._point_at_checkpoint(self.resumed)
        elif self.ckpt_path and not (self.values.data.root or self.values.data.name or self.values.teacher):
            raise FibonetError(
                f"{self.ckpt_path} is not in a run's checkpoints/ folder. Give --ckpt_path "
                "RUN/checkpoints/last.ckpt, or add the --config that it was trained with."
            )
        if self.values.teacher:
            self._follow_teacher(arguments, overrides)
        make_absolute(self.values, "data.root", "data.split_file", "model.network.init_args.weights_file")
        if self.ckpt_path and self.is_series:
            raise FibonetError("A series cannot start from one checkpoint. Leave out --ckpt_path.")
        if not 0 <= self.values.seed_everything < 2**32:
            raise FibonetError("seed_everything must be from 0 to 4294967295.")
        require_single_split(self.values.data.split_file)

    @property
    def ckpt_path(self) -> Path | None:
        return Path(self.values.ckpt_path).expanduser() if self.values.ckpt_path else None

    @property
    def is_series(self) -> bool:
        data = self.values.data
        return SplitPlan(folds=data.folds, fold=data.fold, repeats=data.repeats).is_series

    def for_member(self, place: Place, plan: SplitPlan, member: RunFolder) -> FitConfig:
        """The settings of one run of a series, which continue it if it has begun."""
        config = copy.copy(self)
        # Deep, so that a callback given as an object does not carry one run's state into the next.
        values = config.values = copy.deepcopy(self.values)
        values.data.update(Namespace(split_seed=plan.seed, fold=plan.fold, repeats=1))
        values.seed_everything = member_seed(values.seed_everything, place)
        if values.teacher:
            values.teacher = str(RunFolder(Path(values.teacher)).member(place).path)
        last = member.checkpoint("last")
        values.ckpt_path = str(last) if last.exists() else None
        config.keeps_resumed_split = False
        return config

    def instantiate(self) -> FitParts:
        self._parser.settle(self.values)
        return self._parser.instantiate(self.values)

    def to_yaml(self) -> str:
        self._parser.settle(self.values)
        return self._parser.to_yaml(self.values)

    @classmethod
    def restate(cls, file: Path) -> str:
        return cls([f"--config={file}"]).to_yaml()

    def _follow_teacher(self, arguments: Sequence[str], overrides: Mapping[str, Any] | None) -> None:
        """The settings of the data and the split that were left out become the teacher's."""
        make_absolute(self.values, "teacher")
        stored = load_plain(teacher_folder(Path(self.values.teacher)).config)["data"]
        defaults = self._parser.parse([]).data
        theirs = {
            name: stored.get(name, defaults[name]) for name in (*SOURCE_SETTINGS, *SPLIT_SETTINGS, "repeats")
        }
        # Parsed again on top of them, as a setting that is given at its default value was still asked for.
        inherited = f"--data={json.dumps(theirs, ensure_ascii=False)}"
        self.values.data = ours = self._parser.parse([inherited, *arguments], overrides).data
        make_absolute(self.values, "data.split_file")
        for name, wanted in theirs.items():
            if ours[name] is None:
                ours[name] = wanted
            elif ours[name] != wanted and name not in SOURCE_SETTINGS:
                raise FibonetError(
                    f"A student takes the split of its teacher, whose data.{name} is {wanted}. Leave it out."
                    + " For one fold, give that run of the series as --teacher." * (name == "fold")
                )

    def _point_at_checkpoint(self, run: RunFolder) -> None:
        """`ckpt_path` may name a run folder. A series finds its members' checkpoints itself."""
        if run.checkpoints.exists() or not (run.members or self.is_series):
            if self.ckpt_path and self.ckpt_path.is_dir():
                # A run that was stopped in its first epoch starts again.
                has_trained = run.finished or any(run.checkpoints.glob("*.ckpt"))
                which = "last" if run.finished or run.checkpoint("last").exists() else "best"
                self.values.ckpt_path = str(run.checkpoint(which)) if has_trained else None
            return
        elsewhere = self.values.output and Path(self.values.output).resolve() != run.path.resolve()
        if run.finished or elsewhere or not self.is_series:
            raise FibonetError(
                f"{run.path} is a series, which continues only while unfinished, in its own folder and with "
                f"its own settings. To train it afresh, give --config {run.config} in place of --ckpt_path."
            )
        self.values.ckpt_path = None


def _resumed_run(path: Path) -> RunFolder | None:
    """The run that a checkpoint or folder belongs to; for a member of an unfinished series, the series."""
    run = RunFolder(path) if path.is_dir() else RunFolder.holding(path)
    if not (run and run.started):
        return None
    series = RunFolder(run.path.absolute().parent)
    return series if series.started and series.members and not series.finished else run
