"""What `predict` marks as unfamiliar: held-out scans, other sequences, healthy scans and what is no scan.

python scripts/false_alarms.py DATA                  # the test figures
python scripts/false_alarms.py DATA --development    # the rules that were compared, on no test scan

DATA holds brain-4, brain-44, cheng, br35h, brain-2-small and tcga-lgg, or some of them.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from matplotlib import cbook
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_sample_images

from fibonet.data.cohort import Cohort
from fibonet.data.familiarity import (
    CONTRAST_LIMIT,
    ZONE_TRAITS,
    Familiarity,
    Gaussian,
    Limit,
    split_traits,
    spreads,
    traits,
)
from fibonet.data.manifests.source import Source
from fibonet.data.preprocessing import DEFAULT_SIZE, Preprocessing
from fibonet.data.record import _SAMPLED_SCANS
from fibonet.data.splitting.drawing import deal_groups
from fibonet.data.splitting.plan import SplitPlan
from fibonet.evaluation.wording import as_markdown
from fibonet.readers.pictures import as_float_image

SETS = ("cheng", "brain-4", "brain-44", "br35h", "brain-2-small")
HELD_OUT, OTHERS = "Held out", "Other sequences"
# Of the development scans for each seed, as one deal leaves few patients to count false alarms on.
DEALS = 8

type Judge = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Scans:
    traits: np.ndarray
    groups: np.ndarray
    labels: np.ndarray

    def __getitem__(self, rows: np.ndarray | list[int]) -> Scans:
        return Scans(self.traits[rows], self.groups[rows], self.labels[rows])

    def of(self, *sequences: str) -> np.ndarray:
        return np.isin([label.split()[-1] for label in self.labels], sequences)

    def in_development_half(self) -> np.ndarray:
        names = np.unique(self.groups)
        return np.isin(self.groups, np.random.default_rng(0).permutation(names)[: len(names) // 2])

    def dealt(self, shares: dict[str, float], seed: int) -> list[Scans]:
        groups = np.unique(self.groups, return_inverse=True)[1].tolist()
        parts = np.array(deal_groups([""] * len(groups), groups, shares, seed))
        return [self[parts == part] for part in shares]

    def development_deals(self, seed: int) -> Iterator[list[Scans]]:
        for deal in range(DEALS):
            yield self.dealt({"train": 0.6, "val": 0.2, "test": 0.2}, seed * DEALS + deal)


@dataclass(frozen=True)
class Experiment:
    """Rows of traits to fit a rule on, and those to try it on by their column's name."""

    name: str
    training: np.ndarray
    validation: np.ndarray
    tried: dict[str, np.ndarray]


def strangers() -> dict[str, list[np.ndarray]]:
    generator = np.random.default_rng(1)
    photographs = [
        *map(Image.fromarray, load_sample_images().images),
        Image.open(cbook.get_sample_data("grace_hopper.jpg")),
    ]
    crops = []
    for pixels in [np.asarray(photograph.convert("L")) for photograph in photographs] * 50:
        side = generator.integers(200, min(pixels.shape))
        top, left = generator.integers(np.subtract(pixels.shape, side))
        crops.append(pixels[top : top + side, left : left + side])
    noise = [
        draw(size=(side, side))
        for side in (64, 256, 512) * 5
        for draw in (generator.uniform, generator.normal)
    ]
    return {
        "photographs": crops,
        "noise": noise,
        "blanks": [np.full((64, 64), level) for level in (0, 128, 255)],
    }


@cache
def read(root: Path, preprocessing: Preprocessing) -> tuple[Cohort, Scans]:
    cohort = Cohort(Source(str(root)).load(), preprocessing)
    rows = np.stack([traits(cohort.scans.images(row)) for row in range(len(cohort.groups))])
    labels = [scan.label for scan in cohort.manifest.scans]
    return cohort, Scans(rows, np.array(cohort.groups), np.array(labels))


@dataclass(frozen=True)
class Study:
    """The experiments on the sets in `folder`. Those of `development` hold no test scan of their seed."""

    folder: Path
    preprocessing: Preprocessing
    seeds: list[int]
    development: bool

    def traits_of(self, pictures: Iterable[np.ndarray]) -> np.ndarray:
        return np.stack([traits(self.preprocessing.image(as_float_image(pixels))) for pixels in pictures])

    def read_channels(self) -> tuple[Scans, np.ndarray]:
        """The slices of tcga-lgg that show a tumour, once for each channel, and their half."""
        found = []
        for patient in sorted(path for path in (self.folder / "tcga-lgg").iterdir() if path.is_dir()):
            masks = sorted(patient.glob("*_mask.tif"))
            slices = np.stack([Image.open(str(mask).removesuffix("_mask.tif") + ".tif") for mask in masks])
            # FLAIR stands in for a missing sequence, and JPEG leaves the copy a little different.
            complete = np.abs(np.diff(slices.astype(int))).mean(axis=(0, 1, 2)).min() > 4
            for mask, pixels in zip(masks, slices, strict=True):
                usable = complete and np.asarray(Image.open(mask)).any()
                for channel, sequence in enumerate(("T1", "FLAIR", "T1C+")):
                    found.append((pixels[..., channel], patient.name, sequence, usable))
        pictures, patients, sequences, usable = map(np.array, zip(*found, strict=True))
        scans = Scans(self.traits_of(pictures), patients, sequences)
        return scans[usable], scans.in_development_half()[usable]

    def whole_sets(self) -> Iterator[Experiment]:
        others = {name.capitalize(): self.traits_of(pictures) for name, pictures in strangers().items()}
        for name in filter(self.has, SETS):
            tried = (self.brain_44_kinds() if name == "cheng" and self.has("brain-44") else {}) | others
            for training, validation, held_out in self.splits(name):
                sampled = training.traits[:: -(-len(training.traits) // _SAMPLED_SCANS)]
                yield Experiment(name, sampled, validation.traits, {HELD_OUT: held_out.traits} | tried)

    def splits(self, name: str) -> Iterator[list[Scans]]:
        cohort, scans = read(self.folder / name, self.preprocessing)
        rows = np.arange(len(scans.groups))
        usable = rows[scans.in_development_half() == self.development] if name == "brain-44" else rows
        for seed in self.seeds:
            split = SplitPlan(seed=seed).draw(cohort)
            if self.development:
                yield from scans[np.intersect1d(split.rows("train", "val"), usable)].development_deals(seed)
            else:
                tested = np.intersect1d(split.rows("test"), usable)
                yield [scans[split.rows("train")], scans[split.rows("val")], scans[tested]]

    def brain_44_kinds(self) -> dict[str, np.ndarray]:
        scans = read(self.folder / "brain-44", self.preprocessing)[1]
        scans = scans[scans.in_development_half() == self.development]
        kinds = {OTHERS: scans.of("T1", "T2")} | {name: scans.of(name) for name in ("T1", "T2", "T1C+")}
        kinds["Healthy"] = np.char.startswith(scans.labels, "_NORMAL")
        return {name: scans.traits[rows] for name, rows in kinds.items()}

    def single_sequences(self) -> Iterator[Experiment]:
        """Within one source, so that the sequence alone differs."""
        if self.has("brain-44"):
            scans = read(self.folder / "brain-44", self.preprocessing)[1]
            yield from self.sequences_of("brain-44", scans, scans.in_development_half())
        if self.has("tcga-lgg"):
            yield from self.sequences_of("tcga-lgg", *self.read_channels())

    def sequences_of(self, name: str, scans: Scans, half: np.ndarray) -> Iterator[Experiment]:
        sequences = sorted({label.split()[-1] for label in scans.labels})
        if self.development:
            deals = [deal for seed in self.seeds for deal in scans[half].development_deals(seed)]
        else:
            shares = {"train": 0.75, "val": 0.25}
            deals = [[*scans[half].dealt(shares, seed), scans[~half]] for seed in self.seeds]
        for known in sequences:
            for *learnt, held_out in deals:
                kinds = {HELD_OUT: held_out.of(known), OTHERS: ~held_out.of(known)}
                kinds |= {f"{other} scans": held_out.of(other) for other in sequences if other != known}
                yield Experiment(
                    f"{name} {known}",
                    *(part.traits[part.of(known)] for part in learnt),
                    {kind: held_out.traits[rows] for kind, rows in kinds.items()},
                )

    def has(self, name: str) -> bool:
        return (self.folder / name).is_dir()


def version_2(experiment: Experiment) -> Judge:
    return Familiarity.of_traits(experiment.training, experiment.validation).unfamiliar


def by_appearance(experiment: Experiment, limit: Limit | None = None) -> Judge:
    fitted = replace(
        Familiarity.of_traits(experiment.training, experiment.validation), version=1, contrast=None
    )
    if limit:
        parts = (split_traits(rows)[0] for rows in (experiment.training, experiment.validation))
        fitted = replace(fitted, limit=limit.on(Gaussian(fitted.mean, fitted.whitening).distances, *parts))
    return fitted.unfamiliar


def one_gaussian(known: np.ndarray) -> Judge:
    return Gaussian.fit(known, spreads(known)).distances


def nearest_neighbours(known: np.ndarray) -> Judge:
    whitening = np.array(Gaussian.fit(known, spreads(known)).whitening)
    return lambda rows: np.sort(cdist(rows @ whitening, known @ whitening, "sqeuclidean"))[:, :5].mean(axis=1)


def mixture(known: np.ndarray) -> Judge:
    """Up to eight Gaussians of one shape."""
    units = spreads(known)
    clusters = KMeans(min(8, 1 + len(known) // 40), random_state=0).fit(known / units)
    centres = clusters.cluster_centers_ * units
    shape = Gaussian.fit(known - centres[clusters.labels_], units)
    return lambda rows: np.min([shape.distances(rows - centre) for centre in centres], axis=0)


def varied(
    experiment: Experiment,
    score: Callable[[np.ndarray], Judge] = one_gaussian,
    columns: slice = slice(None),
    limit: Limit = CONTRAST_LIMIT,
    appearance: bool = True,
) -> Judge:
    """Version 2, but for the arguments that are given."""
    fitted = score(split_traits(experiment.training)[1][:, columns])

    def distances(rows: np.ndarray) -> np.ndarray:
        return fitted(split_traits(rows)[1][:, columns])

    greatest, looks_odd = (
        limit.on(distances, experiment.training, experiment.validation),
        by_appearance(experiment),
    )
    return lambda rows: (distances(rows) > greatest) | (appearance & looks_odd(rows))


RULES = {"Version 2": version_2, "Version 1": partial(by_appearance, limit=Limit(0.99, 1.25))}
CANDIDATES = {
    "Appearance alone, at its 95th percentile": partial(by_appearance, limit=Limit(0.95, 1)),
    "Contrast alone": partial(varied, appearance=False),
    "Zones without details": partial(varied, columns=slice(ZONE_TRAITS)),
    "Details without zones": partial(varied, columns=slice(ZONE_TRAITS, None)),
    "Nearest neighbours": partial(varied, score=nearest_neighbours),
    "Mixture": partial(varied, score=mixture),
} | {
    f"Contrast limit {limit.margin} times the {limit.quantile} quantile": partial(varied, limit=limit)
    for limit in (Limit(0.95, 1), Limit(0.95, 1.1), Limit(0.9, 1.3), Limit(0.9, 1.4))
}


def marked_shares(
    rule: Callable[[Experiment], Judge], experiments: Iterable[Experiment]
) -> list[dict[str, object]]:
    """A row for each name, with the means over its experiments."""
    shares = defaultdict(lambda: defaultdict(list))
    for experiment in experiments:
        unfamiliar = rule(experiment)
        for kind, rows in experiment.tried.items():
            if len(rows):
                shares[experiment.name][kind].append(unfamiliar(rows).mean())
    blank = dict.fromkeys(kind for kinds in shares.values() for kind in kinds)
    return [
        {"Trained on": name} | blank | {kind: float(np.mean(found)) for kind, found in kinds.items()}
        for name, kinds in shares.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DATA")
    parser.add_argument("--development", action="store_true", help="compare rules, on no test scan")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of the leak-aware split")
    parser.add_argument("--size", type=int, default=DEFAULT_SIZE, help="as data.image_size")
    parser.add_argument("--crop", action="store_true", help="as data.crop")
    options = parser.parse_args()
    preprocessing = Preprocessing(options.size, crop=options.crop)
    study = Study(options.folder, preprocessing, options.seeds, options.development)
    if not any(map(study.has, (*SETS, "tcga-lgg"))):
        parser.error(f"{options.folder} holds none of the sets.")
    tables = [
        experiments
        for experiments in (list(study.whole_sets()), list(study.single_sequences()))
        if experiments
    ]
    for name, rule in (RULES | CANDIDATES if options.development else RULES).items():
        print(
            name,
            *(as_markdown(marked_shares(rule, experiments)) for experiments in tables),
            sep="\n\n",
            end="\n\n",
        )


if __name__ == "__main__":
    main()
