"""The settings of a sweep's trials: the file's command, then the user's overrides, then the trial's own."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fibonet.config.files import load_plain
from fibonet.config.fit import SOURCE_SETTINGS, SPLIT_SETTINGS, FitConfig, require_one_device
from fibonet.errors import FibonetError, some
from fibonet.evaluation.metrics import AVERAGES
from fibonet.sweeping.plan import SweepPlan
from fibonet.training.classifier import METRICS
from fibonet.training.series import essentials
from fibonet.training.teacher import teacher_folder

log = logging.getLogger(__name__)

_METRICS = (
    *(name for name in METRICS if name.startswith("val/")),
    *(f"final/val/{name}" for name in AVERAGES),
)
_EARLIER_SIZE = 96
_DATA_SETTINGS = [f"data.{name}" for name in (*SOURCE_SETTINGS, *SPLIT_SETTINGS, "repeats")]
_NOT_SWEPT = {"data", "output", "ckpt_path", "score_test", "teacher", "init", *_DATA_SETTINGS}


class SweepConfig:
    """`begun` has the settings of the sweep that is continued, if there is one."""

    def __init__(
        self,
        file: Path,
        arguments: Sequence[str],
        overrides: Mapping[str, Any],
        begun: Mapping[str, Any] | None = None,
    ) -> None:
        self._content = load_plain(file)
        try:
            plan = SweepPlan.of(self._content, file)
            _require_fair(plan)
        except FibonetError as error:
            raise FibonetError(f"{file}: {error}") from error
        if plan.ignored:
            log.warning("%s: only W&B can honour %s. Left out here.", file, some(plan.ignored, 20))

        given = {_short(word.partition("=")[0].removeprefix("--")) for word in arguments if word[:2] == "--"}
        given |= {_short(name) for name in _dotted_names(overrides)}
        if pinned := [name for name in plan.parameters if _short(name) in given]:
            log.info("Not swept, as the command sets them: %s.", some(pinned, 20))
        self.plan = replace(plan, parameters={n: p for n, p in plan.parameters.items() if n not in pinned})
        if not self.plan.parameters:
            raise FibonetError(f"The command sets every parameter of {file}. Leave one out, or use `fit`.")

        # The file's logger is for an agent. Here nothing leaves the machine unless the command asks.
        self._arguments = [*plan.arguments, "--trainer.logger=false", "--gradcam.to_wandb=false", *arguments]
        # One from before the locator keeps the defaults of then, or its trials would not compare.
        if begun and begun["model"]["locate"] is False:
            self._arguments.insert(0, "--model.locate=false")
        self._overrides = overrides
        self.shared = FitConfig(self._arguments, overrides)
        if begun and begun["data"]["image_size"] == _EARLIER_SIZE:
            self.shared.default_size = _EARLIER_SIZE
        if self.shared.is_series or self.shared.values.ckpt_path:
            raise FibonetError(
                "A sweep's trials start afresh on one split, so that none is chosen on another's test set. "
                "Leave out data.folds, data.repeats and ckpt_path. With `data.split sites`, set data.fold."
            )
        if not self.shared.values.data.val_fraction:
            raise FibonetError("A sweep chooses on validation scans. Set data.val_fraction above 0.")
        if self.shared.values.trainer.fast_dev_run:
            raise FibonetError("A sweep needs scores. Leave out trainer.fast_dev_run, or try it with `fit`.")
        require_one_device(self.shared, "A sweep", "Set --trainer.devices 1")

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What must not change while a sweep goes on."""
        return {
            "search": {name: self._content.get(name) for name in ("method", "parameters")}
            | {"swept": list(self.plan.parameters), "metric": [self.plan.metric, self.plan.maximise]},
            "split": self._split_identity(),
            "settings": essentials(self.shared.to_yaml()),
        }

    def for_trial(self, settings: Mapping[str, Any], **run: Any) -> FitConfig:
        return self._config(settings, score_test=False, **run)

    def standalone(self, settings: Mapping[str, Any]) -> str:
        """A trial's settings as an ordinary config, which scores the test set."""
        return self._config(settings, score_test=True).to_yaml()

    def _split_identity(self) -> str:
        if teacher := self.shared.values.teacher:
            return teacher_folder(Path(teacher)).read_metrics()["split"]["identity"]
        return self.shared.instantiate().data.record.split["identity"]

    def _config(self, settings: Mapping[str, Any], **fixed: Any) -> FitConfig:
        # A class comes before its options.
        names = sorted(settings, key=lambda name: name.count("."))
        flags = [f"--{name}={as_word(settings[name])}" for name in names]
        config = FitConfig([*self._arguments, *flags], {**self._overrides, **fixed})
        config.version, config.default_size = self.shared.version, self.shared.default_size
        config.grouping = self.shared.grouping
        return config


def as_word(value: Any) -> str:
    """A setting as it is typed on a command line."""
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def _require_fair(plan: SweepPlan) -> None:
    if plan.metric not in _METRICS:
        raise FibonetError(
            f"{plan.metric} is not a validation metric. Use final/val/accuracy, another score under "
            "final/val/, val/accuracy, val/loss or val/dice."
        )
    if fixed := [name for name in plan.parameters if name in _NOT_SWEPT]:
        raise FibonetError(
            f"All trials share one split and leave the test set alone, so {some(fixed)} cannot be swept. "
            "Put it in `command`, or on the command line."
        )


def _short(name: str) -> str:
    return name.replace(".init_args", "")


def _dotted_names(settings: Mapping[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from (f"{name}.{inner}" for inner in _dotted_names(value))
        else:
            yield name
