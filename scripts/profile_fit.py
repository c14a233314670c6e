"""Where a `fit` spends its time: by stage, and within a training step by kind of operation.

python scripts/profile_fit.py --data.root DATA/brain-44
"""

import sys
import tempfile
import time
from collections import Counter
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from fibonet.config.fit import FitConfig
from fibonet.workflows.fit import run_fit

# The first word that an operation's name has decides its kind.
KINDS = {
    "convolution_backward": "convolutions, backward",
    "conv": "convolutions, forward",
    "DataLoader": "batches and augmentation",
    "mm": "optimiser",
    "adam": "optimiser",
    "pool": "pooling",
    "scatter": "pooling",
    "": "norms, ReLU and other passes",
}


class Stopwatch(Callback):
    """Times the second epoch, and profiles some steps of the first."""

    def __init__(self) -> None:
        self.marks = {"start": time.perf_counter()}
        self.profiler = torch.profiler.profile()

    def mark(self, name: str) -> None:
        self.marks[name] = time.perf_counter()

    def on_train_start(self, *_: Any) -> None:
        self.mark("reading, grouping and set-up")

    def on_train_epoch_start(self, *_: Any) -> None:
        self.mark("the first epoch, profiled")

    def on_validation_start(self, trainer: Trainer, *_: Any) -> None:
        if trainer.current_epoch:
            self.mark("an epoch's training")

    def on_validation_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.current_epoch:
            self.mark("its validation")

    def on_train_end(self, *_: Any) -> None:
        self.mark("its checkpoints")

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        # The end of the first epoch, when the allocator has settled.
        if trainer.global_step == max(0, trainer.num_training_batches - 10):
            self.profiler.start()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step == trainer.num_training_batches:
            self.profiler.stop()


def main() -> None:
    watch = Stopwatch()
    with tempfile.TemporaryDirectory() as output:
        trainer = {"max_epochs": 2, "callbacks": [watch], "enable_progress_bar": False}
        run_fit(FitConfig(sys.argv[1:], {"output": output, "score_test": False, "trainer": trainer}))
    watch.mark("calibration, scores and report")
    names, times = zip(*watch.marks.items(), strict=True)
    for name, began, ended in zip(names[1:], times, times[1:], strict=False):
        print(f"{ended - began:6.1f} s  {name}")

    spent: Counter[str] = Counter()
    for event in watch.profiler.key_averages():
        python = not event.key.startswith("aten::") and "DataLoader" not in event.key
        kind = "Python, Lightning and autograd" if python else next(KINDS[w] for w in KINDS if w in event.key)
        spent[kind] += event.self_cpu_time_total
    for kind, microseconds in spent.most_common():
        print(f"{microseconds / spent.total():6.0%}    {kind}")


if __name__ == "__main__":
    main()
