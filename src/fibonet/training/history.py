"""The learning curves, one row an epoch, in the run folder."""

from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from fibonet.tables import write_table
from fibonet.training.classifier import METRICS

_COLUMNS = ("epoch", "lr", *METRICS)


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
