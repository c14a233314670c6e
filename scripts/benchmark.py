"""Time the real commands beside the textbook way, in one run. docs/speed.md describes each job.

python scripts/benchmark.py epoch batches predict help audit memory
python scripts/benchmark.py accuracy --root DATA/brain-44
"""

import argparse
import os
import statistics
import tempfile
import time
import uuid
from functools import cached_property
from pathlib import Path

from measuring import Measured, phantom_folder, python, report

from fibonet.cli.main import keep_freed_memory
from fibonet.data.datamodule import ScanDataModule
from fibonet.data.phantoms import write_phantoms
from fibonet.data.preprocessing import DEFAULT_SIZE
from fibonet.data.splitting.splits import save_split
from fibonet.readers.reading import usable_cores

BASELINES = Path(__file__).parent / "baselines"
PAPER = ("--config", Path(__file__).parents[1] / "configs/paper/44class.yaml")
BRIEFLY = ("--trainer.max_epochs", 1, "--trainer.limit_train_batches", 20)
TEXTBOOK_EPOCHS = 25
USUAL_IMAGES = 4500


class Benchmark:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        cores = usable_cores()
        self.worker_counts = options.workers or sorted({0, 1, 2, cores // 2, cores})

    def epoch(self) -> None:
        textbook, workers = self.tuned_textbook
        report(
            "Textbook epoch", f"{textbook:.1f} s, with the best of {self.worker_counts} workers: {workers}"
        )
        resnet = self.textbook("--network", "resnet18", "--epochs", 2, "--workers", workers).epoch_seconds()
        report("ResNet-18 epoch", f"{resnet:.1f} s")
        for name, recipe in (("paper's", PAPER), ("default", ("--data.split", "random"))):
            ours = self.fit(self.root, *recipe, "--trainer.max_epochs", 2)[0].epoch_seconds()
            ratios = f"{textbook / ours:.2f}x the textbook, {resnet / ours:.1f}x ResNet-18"
            report(f"Epoch of the {name} recipe", f"{ours:.1f} s; {ratios}")

    def batches(self) -> None:
        """Cutting and augmenting alone, on the CPU, without `data.on_device` and with it."""
        data = ScanDataModule(write_phantoms(self.fresh(), patients_a_class=30))
        for has_masks in (False, True):
            data.gives_masks = has_masks
            usual, on_device = (milliseconds_a_scan(data, on_device) for on_device in (False, True))
            report(
                f"Batches {'with' if has_masks else 'without'} masks",
                f"{usual:.2f} CPU ms a scan; with data.on_device {on_device:.2f}, {usual / on_device:.2f}x",
            )

    def accuracy(self) -> None:
        epoch, workers = self.tuned_textbook
        target, textbook = self.options.target, TEXTBOOK_EPOCHS * epoch
        if target is None:
            textbook, target = self.textbook("--epochs", TEXTBOOK_EPOCHS, "--workers", workers).epochs()[-1]
        how = "" if self.options.target is None else f" as {TEXTBOOK_EPOCHS} times its epoch"
        report("Textbook", f"{target:.3f} after {textbook:.0f} s{how}, with {workers} workers")
        ours = self.fit(self.root, "--data.split", "random")[0]
        report("Default recipe", reaching(ours, target, textbook))
        report(
            "Its whole command",
            f"{ours.seconds:.0f} s, {ours.peak_gb:.2f} GB",
        )
        if self.options.resnet_epochs:
            epochs = ("--epochs", self.options.resnet_epochs, "--until", target)
            resnet = self.textbook("--network", "resnet18", *epochs, "--workers", workers)
            report("ResNet-18", reaching(resnet, target, textbook))

    def predict(self) -> None:
        lone, training = phantom_folder(self.scratch, 1), phantom_folder(self.scratch, 240)
        for name, recipe, plain_flags, images in (
            ("default", (), ("--strided", "--size", DEFAULT_SIZE, "--mirrored"), USUAL_IMAGES),
            ("paper's", PAPER, (), self.options.images),
        ):
            run = self.fit(training, *recipe, *BRIEFLY)[1]
            many, script = phantom_folder(self.scratch, images), BASELINES / "textbook_predict.py"
            ours = [
                self.fibonet("predict", run, root, "--output", self.fresh()).seconds for root in (lone, many)
            ]
            tried = (python(script, many, *plain_flags, "--workers", n).seconds for n in self.worker_counts)
            plain = [python(script, lone, *plain_flags).seconds, min(tried)]
            rate, plain_rate = ((images - 1) / (long - short) for short, long in (ours, plain))
            report(
                f"Predict, {name} network",
                f"{rate:.0f} against {plain_rate:.0f} images a second, {rate / plain_rate:.2f}x; "
                f"1 image {ours[0]:.1f} against {plain[0]:.1f} s; "
                f"{images} {ours[1]:.1f} against {plain[1]:.1f} s",
            )

    def help(self) -> None:
        report("--help", f"{statistics.median(self.fibonet('--help').seconds for _ in range(5)):.2f} s")

    def audit(self) -> None:
        for images, size in ((USUAL_IMAGES, 630), (5000, 96), (50_000, 96)):
            run = self.fibonet("audit", phantom_folder(self.scratch, images, size), "--output", self.fresh())
            report(f"Audit of {images} images of {size} px", f"{run.seconds:.1f} s, {run.peak_gb:.2f} GB")

    def memory(self) -> None:
        for images in (5000, 50_000):
            run = self.fit(phantom_folder(self.scratch, images, 96), *BRIEFLY, "--score_test", "true")[0]
            sizes = f"{run.peak_gb:.2f} GB at the peak, {run.private_gb:.2f} GB without mapped files"
            report(f"A brief fit on {images} images", f"{run.seconds:.0f} s; {sizes}")

    @cached_property
    def root(self) -> Path:
        return self.options.root or phantom_folder(self.scratch, self.options.images)

    @cached_property
    def split(self) -> Path:
        file = self.fresh()
        split = ScanDataModule(
            str(self.root), split="random", image_size=DEFAULT_SIZE, augmentations=[]
        ).split
        save_split(file, split.manifest, split.groups, split.parts)
        return file

    @cached_property
    def tuned_textbook(self) -> tuple[float, int]:
        """Seconds an epoch with the best number of loader workers, and that number."""
        return min(
            (self.textbook("--epochs", 2, "--workers", n).epoch_seconds(), n) for n in self.worker_counts
        )

    def textbook(self, *arguments: object) -> Measured:
        return python(BASELINES / "textbook_fit.py", self.root, self.split, *arguments)

    def fit(self, root: Path, *arguments: object) -> tuple[Measured, Path]:
        run = self.fresh()
        return self.fibonet(
            "fit", "--score_test", "false", *arguments, "--data.root", root, "--output", run
        ), run

    def fibonet(self, *arguments: object) -> Measured:
        """Always from an empty cache."""
        os.environ["FIBONET_CACHE"] = str(self.fresh())
        return python("-m", "fibonet", *arguments)

    def fresh(self) -> Path:
        return self.scratch / uuid.uuid4().hex


def milliseconds_a_scan(data: ScanDataModule, on_device: bool) -> float:
    data.on_device = on_device
    loader, seconds = data.train_dataloader(), []
    for _ in range(9):
        started = time.process_time()
        scans = sum(len(batch[0]) for batch in loader)
        seconds.append((time.process_time() - started) / scans)
    return 1000 * statistics.median(seconds)


def reaching(run: Measured, target: float, textbook_seconds: float) -> str:
    best = max(accuracy for _, accuracy in run.epochs())
    for epoch, (at, accuracy) in enumerate(run.epochs(), start=1):
        # fibonet prints three decimals, which may be rounded up.
        if accuracy - 0.0005 >= target:
            ratio = textbook_seconds / at
            return f"{accuracy:.3f} at epoch {epoch}, after {at:.0f} s, {ratio:.1f}x; best {best:.3f}"
    return f"not reached in {len(run.epochs())} epochs and {run.seconds:.0f} s; best {best:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("jobs", nargs="+", choices=["epoch", "batches", "accuracy", "predict", "help", "audit", "memory"])
    add("--root", type=Path, help="class folders for `epoch` and `accuracy`; by default, phantoms")
    add("--images", type=int, default=1000, help="how many phantoms")
    add("--workers", type=int, nargs="+", help="the textbook's loader workers to try")
    add("--target", type=float, help="the textbook's final accuracy on --root, if known; saves 25 epochs")
    add("--resnet-epochs", type=int, default=TEXTBOOK_EPOCHS, help="the most that ResNet-18 gets to reach it")
    options = parser.parse_args()
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FIBONET_CACHE"] = str(Path(scratch, "cache"))
        benchmark = Benchmark(options, Path(scratch))
        for job in options.jobs:
            getattr(benchmark, job)()


if __name__ == "__main__":
    main()
