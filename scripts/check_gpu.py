"""Run each command on the GPU, compare its answers with the CPU's, and time training against the textbook.

It uses generated phantoms and downloads nothing. Without a GPU, it compares the CPU with itself.

python scripts/check_gpu.py
python scripts/check_gpu.py --images 48 --epochs 2 --workers 0    # small enough for a CPU
"""

import argparse
import logging
import os
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from benchmark import PAPER, TEXTBOOK_EPOCHS, Benchmark, reaching
from lightning.pytorch import Callback, LightningModule, Trainer
from measuring import report
from numpy.typing import ArrayLike
from PIL import Image

import fibonet
from fibonet.data.phantoms import CLASSES, write_phantoms
from fibonet.environment import environment
from fibonet.models.hardware import pick_device
from fibonet.readers.reading import usable_cores
from fibonet.runs.folder import RunFolder
from fibonet.runs.history import read_curves

# Of the largest answer, or of 1 if that is more. CUDA may round float32 to TF32, which keeps three digits.
TOLERANCE = 0.02
SLICES = 2
BRIEF_EPOCHS = 3


class Waits(Callback):
    """Makes CUDA warn of each wait from an epoch's second step to its last, the loading of batches too."""

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, loss: Any, batch: Any, number: int
    ) -> None:
        if module.device.type == "cuda":
            torch.cuda.set_sync_debug_mode("warn" if number + 1 < trainer.num_training_batches else "default")

    def on_exception(self, trainer: Trainer, module: LightningModule, error: BaseException) -> None:
        if module.device.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")


class Commands:
    """Each method of `CHECKS` runs a command on the given accelerator, and returns its answers."""

    def __init__(self, benchmark: Benchmark) -> None:
        self.fresh, self.epochs = benchmark.fresh, benchmark.options.epochs
        patients = max(6, benchmark.options.images // (4 * SLICES * len(CLASSES)))
        self.manifest = write_phantoms(self.fresh(), patients, SLICES, size=64)
        self.scans = self.manifest.parent / "images"
        self.data = {"data.root": self.manifest, "data.image_size": 64}

    @cached_property
    def run(self) -> Path:
        """Trained on the device in its default precision, with a locator and Grad-CAM pictures."""
        whole = {"trainer.max_epochs": self.epochs, "trainer.limit_train_batches": None}
        return self.fit_with("auto", **whole, **{"trainer.precision": None, "gradcam.scans": 4}).path

    def fit(self, accelerator: str, **settings: Any) -> ArrayLike:
        """The first steps' losses. Over a whole run, rounding leads two devices apart."""
        curves = read_curves(self.fit_with(accelerator, **settings))[0]
        return [list(curves[name].values()) for name in ("train/loss", "train/cross_entropy")]

    def fit_on_device(self, accelerator: str) -> ArrayLike:
        return self.fit(accelerator, **{"data.on_device": True})

    def fit_with_a_teacher(self, accelerator: str) -> ArrayLike:
        return self.fit(accelerator, teacher=self.run, **{"data.on_device": True})

    def fit_with_a_finder(self, accelerator: str) -> ArrayLike:
        return self.fit(accelerator, finder=str(self.run), **{"data.root": self.scans})

    def fit_from_a_run(self, accelerator: str) -> ArrayLike:
        return self.fit(accelerator, init=self.run, **{"data.split_file": RunFolder(self.run).split})

    def resume(self, accelerator: str) -> ArrayLike:
        return self.fit(accelerator, ckpt_path=self.run, **{"trainer.max_epochs": self.epochs + 1})

    def sweep(self, accelerator: str) -> ArrayLike:
        settings = self.briefly(accelerator)
        file = self.fresh()
        file.write_text(
            "{method: grid, metric: {name: val/loss, goal: minimize}, "
            "parameters: {model.lr: {values: [0.001]}}}"
        )
        return fibonet.sweep(file, output=self.fresh(), **settings).table[0]["val/loss"]

    def validate(self, accelerator: str) -> ArrayLike:
        return fibonet.validate(self.run, accelerator=accelerator).predictions.probabilities

    def test(self, accelerator: str) -> ArrayLike:
        return fibonet.test(self.run, accelerator=accelerator).predictions.probabilities

    def predict(self, accelerator: str) -> ArrayLike:
        return fibonet.predict(self.run, self.scans, accelerator=accelerator).probabilities

    def predict_outlines(self, accelerator: str) -> ArrayLike:
        """The share of each row of pixels that is outlined, over all scans."""
        folder = self.fresh()
        names = fibonet.predict(self.run, self.scans, accelerator=accelerator, outlines=folder).outlines
        return np.mean([np.asarray(Image.open(folder / name)) / 255 for name in names], axis=(0, 2))

    def export(self, accelerator: str) -> ArrayLike:
        """An exported file runs on the CPU, so it takes the CPU's part."""
        if accelerator == "cpu":
            return fibonet.predict(self.exported, self.scans).probabilities
        return self.predict(accelerator)

    @cached_property
    def exported(self) -> Path:
        return fibonet.export(self.run)

    def embed(self, accelerator: str) -> ArrayLike:
        return fibonet.embed(self.run, self.scans, accelerator=accelerator).vectors

    def gradcam(self, accelerator: str) -> ArrayLike:
        """The mean of the heat maps for one class."""
        folder = self.fresh()
        rows = fibonet.gradcam(self.run, folder, target=CLASSES[0], accelerator=accelerator, arrays=True).rows
        return np.mean([np.load(folder / row["arrays"])["heat"] for row in rows], axis=0)

    def ensemble(self, accelerator: str) -> ArrayLike:
        return fibonet.predict(self.ensemble_run, self.scans, accelerator=accelerator).probabilities

    @cached_property
    def ensemble_run(self) -> Path:
        settings = {"extractors": [{"run": str(self.run)}], "classifiers": ["linear"], "bf16": False}
        return fibonet.ensemble(output=self.fresh(), **self.data, **settings).folder

    def waits(self, on_device: bool) -> list[str]:
        settings = {"data.on_device": on_device, "trainer.callbacks": [Waits()], "trainer.precision": None}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            self.fit_with("auto", **settings)
        found = (warning for warning in caught if "called a synchronizing" in str(warning.message))
        return sorted({f"{warning.filename}:{warning.lineno}" for warning in found})

    def fit_with(self, accelerator: str, **settings: Any) -> RunFolder:
        return RunFolder(fibonet.fit(output=self.fresh(), **self.briefly(accelerator) | settings).folder)

    def briefly(self, accelerator: str) -> dict[str, Any]:
        return self.data | {
            "data.batch_size": 8,
            "gradcam.scans": 0,
            "trainer.accelerator": accelerator,
            "trainer.precision": "32-true",
            "trainer.max_epochs": 1,
            "trainer.limit_train_batches": 3,
            "trainer.enable_progress_bar": False,
        }


CHECKS = (
    *(Commands.fit, Commands.fit_on_device, Commands.fit_with_a_teacher, Commands.fit_with_a_finder),
    *(Commands.fit_from_a_run, Commands.resume, Commands.sweep, Commands.validate, Commands.test),
    *(Commands.predict, Commands.predict_outlines, Commands.export, Commands.embed, Commands.gradcam),
    Commands.ensemble,
)


def agrees(name: str, answers: Callable[[str], ArrayLike], scratch: Path) -> bool:
    def on(accelerator: str) -> ArrayLike:
        # A cache of its own, or the CPU would read the features that the GPU has stored.
        with environment(FIBONET_CACHE=str(scratch / accelerator)):
            return answers(accelerator)

    found, expected = on("auto"), on("cpu")
    difference = np.abs(np.subtract(found, expected)).max() / max(1, np.abs(expected).max())
    is_close = bool(difference <= TOLERANCE)
    report(name, f"{'agrees' if is_close else 'DIFFERS'}, by at most {difference:.1e}")
    return is_close


def never_waits(commands: Commands, on_device: bool) -> bool:
    places = commands.waits(on_device)
    result = ", ".join(places) or ("none" if torch.cuda.is_available() else "only CUDA reports them")
    report(f"Waits in a step, data.on_device {on_device}", result)
    return not places


def time_training(benchmark: Benchmark) -> bool:
    epochs = benchmark.options.epochs
    epoch, workers = benchmark.tuned_textbook
    report("Textbook epoch", f"{epoch:.2f} s, with the best of {benchmark.worker_counts} workers: {workers}")
    # Phantoms are learnt early, so the time of the last epoch would flatter us.
    textbook = benchmark.textbook("--epochs", epochs, "--workers", workers, "--until", 1)
    seconds, target = max(textbook.epochs(), key=lambda reached: reached[1])
    report("Textbook's best accuracy", f"{target:.3f} after {seconds:.0f} s")
    for on_device in (False, True):
        fit = partial(benchmark.fit, benchmark.root, "--data.on_device", on_device, "--data.split", "random")
        paper = fit(*PAPER, "--trainer.max_epochs", min(epochs, BRIEF_EPOCHS))[0]
        default = fit("--trainer.max_epochs", epochs)[0]
        for name, run in (("paper's", paper), ("default", default)):
            result = f"{run.epoch_seconds():.2f} s, {epoch / run.epoch_seconds():.1f}x the textbook"
            report(f"Epoch of the {name} recipe, data.on_device {on_device}", result)
        # Less what rounding can take, so that an equal accuracy counts.
        report(f"Time to accuracy, data.on_device {on_device}", reaching(default, target - 0.001, seconds))
    return True


def passes(name: str, check: Callable[[], bool]) -> bool:
    """A GPU may be at hand only briefly, so one failure must not hide the rest."""
    try:
        return check()
    except Exception, SystemExit:
        report(name, f"FAILED\n{traceback.format_exc()}")
        return False


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, cores = parser.add_argument, min(usable_cores(), 16)
    add("--only", choices=["answers", "speed"], help="by default both")
    add("--root", type=Path, help="class folders to time training on; by default, phantoms")
    add("--images", type=int, default=1000, help="how many phantoms")
    add("--epochs", type=int, default=TEXTBOOK_EPOCHS, help="of each whole run")
    add("--workers", type=int, nargs="+", default=sorted({cores // 2, cores}), help="the textbook's, to try")
    options, started, device = parser.parse_args(), time.perf_counter(), pick_device()
    logging.getLogger("fibonet").setLevel(logging.ERROR)
    report("Device", torch.cuda.get_device_name() if device.type == "cuda" else f"{device}, not a CUDA GPU")
    report("Beside it", f"{usable_cores()} cores, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FIBONET_CACHE"] = str(Path(scratch, "cache"))
        benchmark = Benchmark(options, Path(scratch))
        checks: dict[str, Callable[[], bool]] = {}
        if options.only != "speed":
            commands = Commands(benchmark)
            for check in CHECKS:
                name = check.__name__.replace("_", " ")
                checks[name] = partial(agrees, name, partial(check, commands), Path(scratch))
            for on_device in (False, True):
                checks[f"waits, data.on_device {on_device}"] = partial(never_waits, commands, on_device)
        if options.only != "answers":
            checks["speed"] = partial(time_training, benchmark)
        failed = [name for name, check in checks.items() if not passes(name, check)]
    report("In all", f"{time.perf_counter() - started:.0f} s")
    if failed:
        sys.exit(f"Failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
