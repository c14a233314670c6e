"""Time the ensembles, the thresholds, the graders and Grad-CAM beside the plain way, in one run.

python scripts/benchmark_methods.py extraction thresholds el_apmc gradcam memory
python scripts/benchmark_methods.py grid --root DATA/brain-4
python scripts/benchmark_methods.py grade --root DATA/brats-2020
"""

import argparse
import os
import resource
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import timm
import torch
from baselines import plain_spiders
from measuring import phantom_folder, python, report
from pytorch_grad_cam import LayerCAM
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from fibonet.cli.main import keep_freed_memory
from fibonet.config.ensemble import EnsembleConfig
from fibonet.data.preprocessing import Preprocessing
from fibonet.ensembles.choice import grids_for
from fibonet.ensembles.classifiers import Problem
from fibonet.ensembles.el_apmc import ELAPMC
from fibonet.ensembles.tuning import Grid, Validation, tune
from fibonet.explain.heat import Explainer
from fibonet.features.embedding import NetworkExtractor
from fibonet.features.extractor import extract, oriented_scans
from fibonet.features.regions import Foreground, TsallisRegions
from fibonet.grading.cases import Cases, load_cases
from fibonet.models import Backbone, Fibonacci
from fibonet.models.architecture import as_input, with_fast_layout
from fibonet.models.hardware import has_native_bf16, pick_device
from fibonet.readers.reading import Reader

QUICK = Path(__file__).parents[1] / "configs/ensemble/quick.yaml"
DEVICE = pick_device()


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def extractor_for(name: str) -> NetworkExtractor:
    return NetworkExtractor(
        name, Backbone(name), Preprocessing(224, crop=True), DEVICE, has_native_bf16(DEVICE)
    )


def extraction(root: Path | None, scratch: Path) -> None:
    steps = [transforms.Resize((224, 224)), transforms.ToTensor(), transforms.Normalize(0.45, 0.225)]
    root = phantom_folder(scratch, 256 if DEVICE.type == "cpu" else 4500)
    folder, config = (
        datasets.ImageFolder(root, transforms.Compose(steps)),
        EnsembleConfig([f"--config={QUICK}", f"--data.root={root}"]),
    )
    sights = oriented_scans(config.data().cohort, range(len(folder)))

    @torch.no_grad()
    def plainly(network: torch.nn.Module) -> None:
        for images, _ in DataLoader(folder, 32, num_workers=min(8, joblib.cpu_count() // 2)):
            network(images.to(DEVICE)).cpu()

    # All plain runs first, as fibonet changes how the process keeps freed memory.
    names = [str(spec.name) for spec in config.extractors]
    plain = [
        timed(plainly, timm.create_model(name, True, num_classes=0).eval().to(DEVICE))[0] for name in names
    ]
    keep_freed_memory()
    for extractor, theirs in zip(map(extractor_for, names), plain, strict=True):
        ours, cached = (timed(extract, extractor, sights)[0] for _ in range(2))
        rate = f"{len(sights) / ours:.0f} images/s in {'bf16' if extractor.bf16 else 'float32'}"
        report(
            extractor.name,
            f"{rate}; {theirs / ours:.2f}x the plain way; from the cache {theirs / cached:.0f}x",
        )


def grid(root: Path | None, scratch: Path) -> None:
    root = root or phantom_folder(scratch, 3000)
    config = EnsembleConfig([f"--config={QUICK}", f"--data.root={root}", "--data.split=random"])
    data, extractor = config.data(), extractor_for("resnet18.a1_in1k")
    grids = grids_for("deep_features", config.classifiers, config.search.budget, seed=0)
    train, val = (
        extract(extractor, oriented_scans(data.cohort, data.split.rows(part))) for part in ("train", "val")
    )
    targets, val_targets = (data.targets[data.split.rows(part)] for part in ("train", "val"))
    validation = Validation(val_targets, len(val))
    ours, (members, _) = timed(tune, Problem(train, targets, val), grids, validation)

    def accuracy(family: Grid, settings: dict[str, Any]) -> float:
        model = family.model(settings)
        if family.name.startswith("svm"):
            model = SVC(**model.get_params(), break_ties=True)
        elif family.name == "adaboost":
            model = AdaBoostClassifier(**settings, random_state=0)
        return model.fit(train, targets).score(val, val_targets)

    tasks = [
        (family, point)
        for family in grids
        for batch in family.batches(len(train), targets.max() + 1)
        for point in batch
    ]
    with threadpool_limits(1):
        work = (joblib.delayed(timed)(accuracy, *task) for task in tasks)
        plain, results = timed(joblib.Parallel(-1, prefer="threads"), work)
    for member in members:
        seconds, scores = zip(
            *(result for result, task in zip(results, tasks, strict=True) if task[0] is member.grid),
            strict=True,
        )
        scored = f"{validation.accuracy(member.logits):.4f}, plainly {max(scores):.4f}"
        report(member.grid.name, f"best {scored} in {sum(seconds):.1f} core-seconds for {len(scores)} fits")
    report(f"Grid on {train.shape}", f"{ours:.1f} s; plainly {plain:.0f} s; {plain / ours:.1f}x")


def thresholds(root: Path | None, scratch: Path) -> None:
    root = root or phantom_folder(scratch, 3000)
    files = sorted(file for file in root.rglob("*") if file.is_file())[:3000]
    decoding, images = timed(
        lambda: np.stack([image.ravel() for _, image in Reader(files, Preprocessing(250).image, "")])
    )
    cutting, images = timed(Foreground().transform, images)
    report(f"{len(images)} scans", f"decoding {decoding:.1f} s, foreground {cutting:.1f} s")
    spiders, sample = TsallisRegions(solver="spiders"), images[:: len(images) // 8]
    plain = timed(
        lambda: [plain_spiders.thresholds(image, spiders.spiders, spiders.iterations) for image in sample]
    )[0]
    plain *= len(images) / len(sample)
    found = {}
    for solver in (TsallisRegions(), spiders):
        seconds, found[solver.solver] = timed(solver.thresholds, images)
        report(
            solver.solver,
            f"{seconds:.1f} s; {plain / seconds:.0f}x the plain loop, timed on {len(sample)} scans",
        )
    counts = [np.bincount(image, minlength=256) for image in images]
    best, reached = (
        np.array([plain_spiders.entropy(*pair, spiders.q) for pair in zip(counts, levels, strict=True)])
        for levels in found.values()
    )
    gaps = 1 - reached[best > 0] / best[best > 0]
    report(
        "Spiders' gap to the optimum",
        f"none for {(gaps < 1e-12).mean():.1%}; mean {gaps.mean():.4%}; most {gaps.max():.2%}",
    )


def el_apmc(root: Path | None, scratch: Path) -> None:
    bagging = BaggingClassifier(
        LinearDiscriminantAnalysis(), 100, max_samples=0.5, max_features=3, bootstrap=False
    )
    for cases in (275, 2750):
        targets = np.arange(cases) % 5 > 0
        features = np.random.default_rng(0).normal(size=(cases, 8)) + targets[:, None]
        ours, plain = (timed(model.fit, features, targets)[0] for model in (ELAPMC(), bagging))
        report(
            f"EL-APMC on {cases} x 8", f"{ours:.3f} s; {plain / ours:.1f}x bagging the discriminants alone"
        )


def grade(root: Path | None, scratch: Path) -> None:
    """The whole command. The larger table repeats the cases under new names, with noise."""
    generator = np.random.default_rng(0)
    if root:
        given = load_cases(root)
        features, grades = given.features, given.grades
    else:
        is_high = np.arange(369) % 5 > 0
        features = generator.lognormal(is_high[:, None], size=(len(is_high), 8))
        grades = np.where(is_high, "HGG", "LGG").tolist()
    for times in (1, 10):
        names, table = [f"case{row}" for row in range(times * len(grades))], scratch / f"{times}.csv"
        noise = generator.lognormal(0, 0.1, (len(names), 8)) if times > 1 else 1
        Cases(names, np.tile(features, (times, 1)) * noise, grades * times, names).save(table)
        for grader in ("logistic", "el_apmc"):
            where = [f"--data.root={table}", f"--output={scratch}/{grader}-{times}"]
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            measured = python("-m", "fibonet", "grade", f"--grader={grader}", *where)
            used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            report(
                f"grade with {grader} on {len(names):,} cases",
                f"{used:.1f} CPU seconds, {measured.seconds:.0f} s, {measured.peak_gb:.2f} GB",
            )


def gradcam(root: Path | None, scratch: Path) -> None:
    images = np.random.default_rng(0).integers(256, size=(512, 96, 96), dtype=np.uint8)
    network = Fibonacci().build(4).to(DEVICE)
    cam, inputs = LayerCAM(network, [network.blocks[1]]), as_input(torch.from_numpy(images))
    plain = min(
        timed(lambda size=size: [cam(batch, None) for batch in inputs.split(size)])[0] for size in (1, 32)
    )
    keep_freed_memory()
    explainer = Explainer(with_fast_layout(Fibonacci().build(4), DEVICE), 96, layer="blocks.1")
    ours = timed(explainer.explain, images, [0] * len(images))[0]
    report("Heat maps", f"{len(images) / ours:.0f} a second; {plain / ours:.1f}x the package alone")


def memory(root: Path | None, scratch: Path) -> None:
    names = ["test_resnet", "test_byobnet", "test_efficientnet"]
    settings = [
        f"--extractors={[{'name': name, 'pretrained': False} for name in names]}",
        "--search.families=none",
    ]
    settings += ["--data.image_size=32", "--classifiers=[svm_rbf,knn,gaussian_nb]", "--data.split=random"]
    for images in (3000, 30_000):
        where = [f"--data.root={phantom_folder(scratch, images, 64)}", f"--output={scratch}/run-{images}"]
        measured = python("-m", "fibonet", "ensemble", *settings, *where)
        report(f"ensemble on {images:,} images", f"{measured.seconds:.0f} s, {measured.peak_gb:.2f} GB")


JOBS = {job.__name__: job for job in (extraction, grid, thresholds, el_apmc, grade, gradcam, memory)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=JOBS)
    parser.add_argument(
        "--root", type=Path, help="the data for grid, thresholds and grade; by default it is generated"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        for job in options.jobs:
            # The grid may use embeddings that are already cached.
            if job != "grid":
                os.environ["FIBONET_CACHE"] = f"{scratch}/cache-{job}"
            JOBS[job](options.root, Path(scratch))


if __name__ == "__main__":
    main()
