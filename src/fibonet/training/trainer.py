"""A Lightning Trainer from the `trainer` section of a config, set up to write one run folder."""

from collections.abc import Sequence
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from fibonet.errors import FibonetError
from fibonet.models.hardware import fastest_precision, pick_device
from fibonet.runs.folder import RunFolder
from fibonet.training.classifier import METRICS
from fibonet.training.recording import CheckpointKeeper, EpochProgress, History, Merit

DEFAULTS = {"max_epochs": 30, "devices": 1, "num_sanity_val_steps": 0, "enable_model_summary": False}


def build_trainer(
    settings: dict[str, Any], run: RunFolder, watchers: Sequence[Callback], best_by: Merit = "accuracy"
) -> Trainer:
    """`settings` are the Trainer's arguments. Nothing is written until it fits."""
    settings = dict(settings)
    if settings["precision"] is None:
        name = settings["accelerator"]
        is_known = name in ("auto", "cpu", "gpu", "cuda")
        settings["precision"] = fastest_precision(pick_device(name)) if is_known else "32-true"
    if settings["logger"] in (None, True):
        settings["logger"] = False

    given = settings["callbacks"] or []
    callbacks = [given] if isinstance(given, Callback) else list(given)
    if settings["enable_progress_bar"] is not False and not any(
        isinstance(c, ProgressBar) for c in callbacks
    ):
        callbacks.append(EpochProgress())
        settings["enable_progress_bar"] = False
    for callback in callbacks:
        if (monitor := getattr(callback, "monitor", None)) not in (None, *METRICS):
            raise FibonetError(f"No metric is named {monitor!r}. Monitor one of {', '.join(METRICS)}.")
    if settings["accumulate_grad_batches"] < 1:
        raise FibonetError("trainer.accumulate_grad_batches must be at least 1.")
    # `fit` logs its whole config itself.
    settings |= {"callbacks": callbacks, "default_root_dir": run.path, "enable_autolog_hparams": False}
    if settings["fast_dev_run"]:
        settings["enable_checkpointing"] = False
    else:
        callbacks += [History(run.history), *watchers, CheckpointKeeper(run, best_by)]

    try:
        trainer = Trainer(**settings)
    except (MisconfigurationException, ValueError) as error:
        raise FibonetError(f"Correct the trainer settings: {error}") from error
    if trainer.max_epochs == 0 or (trainer.max_epochs in (None, -1) and trainer.max_steps < 1):
        raise FibonetError("Set --trainer.max_epochs to 1 or more.")
    return trainer
