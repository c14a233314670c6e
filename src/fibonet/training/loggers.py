"""Lightning's manners: what goes to loggers and the terminal, interruptions, and the process's state."""

import logging
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import yaml
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException
from lightning.pytorch.utilities.seed import isolate_rng
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from numpy.typing import NDArray

from fibonet.data.manifests.catalogue import english_names
from fibonet.environment import environment, log_level
from fibonet.errors import FibonetError

log = logging.getLogger(__name__)


def wandb_loggers(trainer: Trainer) -> list[WandbLogger]:
    return [logger for logger in trainer.loggers if isinstance(logger, WandbLogger)]


def log_scores(trainer: Trainer, part: str, scores: dict[str, Any]) -> None:
    numbers = {f"final/{part}/{name}": value for name, value in scores.items() if isinstance(value, float)}
    if "dice" in scores.get("outlines", {}):
        numbers[f"final/{part}/dice"] = scores["outlines"]["dice"]
    for logger in trainer.loggers:
        logger.log_metrics(numbers, step=trainer.global_step)
        logger.save()
    for logger in wandb_loggers(trainer):
        chart = _confusion_chart(np.array(scores["confusion_matrix"]), list(scores["per_class"]))
        logger.experiment.log({f"final/{part}/confusion_matrix": chart})


def _confusion_chart(counts: NDArray[np.int_], classes: list[str]) -> Any:
    from wandb.plot import confusion_matrix

    true, predicted = (np.repeat(axis.ravel(), counts.ravel()).tolist() for axis in np.indices(counts.shape))
    return confusion_matrix(y_true=true, preds=predicted, class_names=english_names(classes))


@contextmanager
def logging_to(trainer: Trainer, config: str) -> Iterator[None]:
    exit_code = 1
    try:
        for logger in trainer.loggers:
            logger.log_hyperparams(yaml.safe_load(config))
        yield
        exit_code = 0
    finally:
        # Left open, a W&B run would swallow the next one in this process.
        for logger in wandb_loggers(trainer):
            logger.experiment.finish(exit_code)


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide advertisements, and advice that does not apply to batches cut from a cache."""
    loggers = [f"lightning.{name}.utilities.rank_zero" for name in ("pytorch", "fabric")]
    try:
        with log_level(logging.WARNING, *loggers), warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)
            warnings.filterwarnings("ignore", ".*LeafSpec")
            yield
    except MisconfigurationException as error:
        raise FibonetError(f"Correct the trainer settings: {error}") from error


@contextmanager
def interruptible(advice: str) -> Iterator[None]:
    """Lightning turns Ctrl-C into an exit and then ignores the key, and ends a terminated run with code 0."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SIGTERMException:
        log.warning("Terminated. %s", advice)
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as stop:
        if not isinstance(stop.__context__, KeyboardInterrupt):
            raise
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)
        log.warning("Interrupted. %s", advice)
        raise KeyboardInterrupt from None


@contextmanager
def isolated_training() -> Iterator[None]:
    """Seeding and a Trainer change settings of the whole process. This puts them back."""
    deterministic = torch.are_deterministic_algorithms_enabled()
    warn_only, benchmark = (
        torch.is_deterministic_algorithms_warn_only_enabled(),
        torch.backends.cudnn.benchmark,
    )
    variables = dict.fromkeys(("PL_GLOBAL_SEED", "PL_SEED_WORKERS", "CUBLAS_WORKSPACE_CONFIG"))
    try:
        with isolate_rng(include_cuda=torch.cuda.is_initialized()), environment(**variables):
            yield
    finally:
        torch.use_deterministic_algorithms(deterministic, warn_only=warn_only)
        torch.backends.cudnn.benchmark = benchmark
