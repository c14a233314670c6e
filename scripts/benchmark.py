"""Time reading, a training epoch and prediction beside the plain way, in one run, on 630 px phantom JPEGs.

python scripts/benchmark.py --images 1000
"""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import fibonet
from fibonet.data.datamodule import ScanDataModule
from fibonet.data.phantoms import CLASSES, draw_phantom
from fibonet.data.reading import usable_cores
from fibonet.models import Fibonacci
from fibonet.models.batch_norm import NarrowBatchNorm

PAPER_CONFIG = Path(__file__).parents[1] / "configs/paper/44class.yaml"


def write_scan(root: Path, number: int) -> None:
    label = CLASSES[number % len(CLASSES)]
    (root / label).mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(draw_phantom(label, number)[0]).resize((630, 630)).convert("RGB")
    image.save(root / label / f"{number}.jpg", quality=90)


def plain_loader(root: Path, size: int, batch: int, workers: int) -> DataLoader:
    transform = transforms.Compose([transforms.Resize((size, size)), transforms.ToTensor()])
    return DataLoader(datasets.ImageFolder(root, transform), batch, shuffle=True, num_workers=workers)


def plain_network(options: Fibonacci) -> nn.Module:
    network = options.build(len(CLASSES))
    for module in network.modules():
        if isinstance(module, NarrowBatchNorm):
            module.__class__ = nn.BatchNorm2d
    return network


def plain_read(root: Path, workers: int) -> None:
    for _ in plain_loader(root, 128, 32, workers):
        pass


def plain_epoch(root: Path, workers: int) -> None:
    """Trains on 60% of the images and validates on 20%, as `fit` does."""
    network, loader = (
        plain_network(Fibonacci(in_channels=3, stem="pooled")),
        plain_loader(root, 224, 8, workers),
    )
    optimizer, batches = torch.optim.Adam(network.parameters(), 1e-4), iter(loader)
    for images, targets in islice(batches, round(0.6 * len(loader))):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(images), targets).backward()
        optimizer.step()
    with torch.inference_mode():
        for images, _ in islice(batches, round(0.2 * len(loader))):
            network.eval()(images)


@torch.inference_mode()
def plain_predict(root: Path, workers: int) -> None:
    network = plain_network(Fibonacci()).eval()
    for images, _ in plain_loader(root, 128, 32, workers):
        network(images[:, :1]).softmax(dim=1)


def prepare(root: Path) -> None:
    _ = ScanDataModule(str(root), augmentations=[]).record


def fit(root: Path, output: Path, config: Path | None, **trainer: object) -> float:
    """Seconds from the start of the first epoch to the end of its validation."""
    from lightning.pytorch.callbacks import LambdaCallback

    marks: list[float] = []

    def mark(*_: object) -> None:
        marks.append(time.perf_counter())

    clock = LambdaCallback(on_train_epoch_start=mark, on_train_epoch_end=mark)
    trainer |= {"max_epochs": 1, "accelerator": "cpu", "enable_progress_bar": False, "callbacks": [clock]}
    fibonet.fit(config, output=output, score_test=False, data={"root": root}, trainer=trainer)
    return marks[1] - marks[0]


def predict(run: Path, root: Path) -> None:
    fibonet.load_predictor(run, "cpu").predict_files(sorted(root.glob("*/*.jpg")))


def measured(job: Callable[..., float | None], *arguments: object) -> tuple[float, float]:
    start = time.perf_counter()
    seconds = job(*arguments) or time.perf_counter() - start
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def alone(job: Callable[..., float | None], *arguments: object) -> tuple[float, float]:
    """Seconds and peak GB, in a new process, so that fibonet's allocator settings help only fibonet."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(measured, job, *arguments).result()


def forking(job: Callable[[Path, int], None], root: Path, workers: int) -> None:
    """The plain way gets forked loader workers, as it does by default on Linux."""
    torch.multiprocessing.set_start_method("fork", force=True)
    job(root, workers)


def report(name: str, ours: tuple[float, float], plain: Callable[[Path, int], None], root: Path) -> None:
    seconds, workers = min((alone(forking, plain, root, n)[0], n) for n in (0, usable_cores()))
    print(
        f"{name}: {ours[0]:.1f} s, {ours[1]:.2f} GB; plain {seconds:.1f} s ({workers} workers); "
        f"{seconds / ours[0]:.1f}x",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--only", nargs="+", choices=["read", "epoch", "predict"])
    options = parser.parse_args()
    jobs = options.only or ["read", "epoch", "predict"]

    with tempfile.TemporaryDirectory() as scratch:
        folder, root = Path(scratch), Path(scratch, "scans")
        os.environ["FIBONET_CACHE"] = str(folder / "cache")
        with ProcessPoolExecutor() as pool:
            list(pool.map(write_scan, [root] * options.images, range(options.images), chunksize=64))
        if "read" in jobs:
            report("Read, group and split, against one plain pass", alone(prepare, root), plain_read, root)
            print(f"The same from the cache: {alone(prepare, root)[0]:.1f} s", flush=True)
        if "epoch" in jobs:
            report(
                "Epoch, paper's recipe", alone(fit, root, folder / "paper", PAPER_CONFIG), plain_epoch, root
            )
        if "predict" in jobs:
            seconds, memory = alone(fit, root, folder / "default", None)
            print(f"Epoch, default recipe: {seconds:.1f} s, {memory:.2f} GB", flush=True)
            report("Predict", alone(predict, folder / "default", root), plain_predict, root)


if __name__ == "__main__":
    main()
