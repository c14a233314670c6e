"""The callbacks that write a run folder and show its progress."""

import math
import shutil
import sys
from pathlib import Path
from typing import Any, Literal

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from tqdm.auto import tqdm

from fibonet.runs.folder import RunFolder
from fibonet.storage import replacing
from fibonet.tables import write_table
from fibonet.training.classifier import METRICS

_COLUMNS = ("epoch", "lr", *METRICS)
_SHOWN = ("train/loss", "val/accuracy", "val/dice")

Merit = Literal["accuracy", "balanced_accuracy", "auc"]


class History(Callback):
    """The rows travel in the checkpoint, so a resumed run keeps them. Lightning's CSV logger would not."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.rows: list[list[float | None]] = []
        self._lr = 0.0

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._lr = trainer.optimizers[0].param_groups[0]["lr"]

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        logged = trainer.callback_metrics
        values = [round(float(logged[name]), 6) if name in logged else None for name in METRICS]
        self.rows.append([trainer.current_epoch + 1, self._lr, *values])
        if trainer.is_global_zero:
            write_table(self.file, _COLUMNS, self.rows)

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # Earlier formats have fewer columns.
        self.rows = [row + [None] * (len(_COLUMNS) - len(row)) for row in state_dict["rows"]]


class CheckpointKeeper(Checkpoint):
    """The best epoch has the highest validation `merit` and, as small sets tie often, then the lowest loss.

    With a locator, Dice is added to it, or an early epoch with poor outlines could win.
    Lightning's `ModelCheckpoint` cannot break ties, and forgets the best score when a run folder moves.
    """

    def __init__(self, run: RunFolder, merit: Merit) -> None:
        self.run, self.merit = run, merit
        self.best: list[float] = []
        self._latest: list[float] = []

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.sanity_checking:
            logged = trainer.callback_metrics
            merit = float(logged[f"val/{self.merit}"])
            # One class alone has no AUC.
            total = (0 if math.isnan(merit) else merit) + float(logged.get("val/dice", 0.0))
            self._latest = [total, -float(logged["val/loss"])]

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if improved := self._latest > self.best:
            self.best = self._latest
        if not trainer.is_global_zero:
            # It writes nothing here, but the first process waits for the call.
            trainer.save_checkpoint(self.run.checkpoint("last"), weights_only=False)
            return
        # `last.ckpt` appears second, so that the best score in it always has its file.
        with replacing(self.run.checkpoint("last")) as last:
            trainer.save_checkpoint(last, weights_only=False)
            if improved:
                with replacing(self.run.checkpoint("best")) as best:
                    shutil.copyfile(last, best)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "merit": self.merit}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        compares = state_dict.get("merit", "accuracy") == self.merit and self.run.checkpoint("best").exists()
        self.best = state_dict["best"] if compares else []


class EpochProgress(Callback):
    """A bar in a terminal or notebook; in a log file, a line an epoch."""

    _bar: tqdm | None = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._bar = tqdm(
            desc="Training",
            initial=trainer.global_step,
            total=trainer.estimated_stepping_batches,
            unit="step",
            smoothing=0,
            disable=not (trainer.is_global_zero and (sys.stderr.isatty() or "ipykernel" in sys.modules)),
        )

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        assert self._bar is not None
        self._bar.update(trainer.global_step - self._bar.n)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert self._bar is not None
        epoch = f"Epoch {trainer.current_epoch + 1}/{trainer.max_epochs}"
        logged = trainer.callback_metrics
        scores = ", ".join(f"{name} {logged[name]:.3f}" for name in _SHOWN if name in logged)
        if not self._bar.disable:
            self._bar.set_description(epoch, refresh=False)
            self._bar.set_postfix_str(scores)
        elif trainer.is_global_zero:
            print(f"{epoch}: {scores}", file=sys.stderr, flush=True)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        if self._bar is not None:
            self._bar.close()

    on_exception = on_train_end
