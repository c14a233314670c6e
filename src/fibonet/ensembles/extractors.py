"""From options to loaded extractors: one for a user's pipeline, or all those of a config."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from matplotlib import colormaps
from PIL import Image
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags

from fibonet.data.cohort import Cohort
from fibonet.data.grouping.groups import varied
from fibonet.data.grouping.similarity import Vectors
from fibonet.data.manifests.catalogue import english_names
from fibonet.data.manifests.manifest import Manifest, Scan
from fibonet.data.preprocessing import DEFAULT_SIZE, Preprocessing
from fibonet.data.record import BY_FINDER
from fibonet.data.sequences import kept_sequences, sequence_names
from fibonet.ensembles.search import FamilyRule, family_of
from fibonet.errors import FibonetError, some
from fibonet.evaluation.figures import Panel, house_style, save_figure, sheet
from fibonet.explain.pictures import ScanPicture
from fibonet.features.embedding import NetworkExtractor
from fibonet.features.extractor import Extractor, extract, read_scans, sequence_notes_for
from fibonet.features.regions import RegionExtractor, TsallisRegions
from fibonet.inference.loading import load_network
from fibonet.models import Backbone
from fibonet.models.architecture import Architecture
from fibonet.models.finder import Finder, learnt_sketches
from fibonet.models.hardware import has_native_bf16, pick_device
from fibonet.readers.base import VERSION
from fibonet.readers.reading import read_slice
from fibonet.runs.folder import RunFolder, short_names
from fibonet.storage import PathLike

__all__ = ["FeatureExtractor"]

FINDER = "finder"
MAX_EXTRACTORS = 100
_KEPT_IN_MEMORY = 4
_REGION_IMAGE_SIZE = 250
_SCANS = 6


class FeatureExtractor(TransformerMixin, BaseEstimator):
    """Scan files to the features of a frozen network, one vector a file. Vectors are cached on disk.

    Args:
        network: A timm or torchvision name, an `Architecture`, or a run folder or checkpoint of `fit`.
            `finder` is DINOv2-small, pooled where the shipped finder sees the tumour. It always crops.
        image_size: By default the network's own. A run brings its own preprocessing.
        crop: Keep only the box around the head.
        pretrained: For a name. With false, the weights are random.
        weights_file: For a name, its pretrained weights as a local file.
        accelerator: auto, cpu, gpu, cuda:N or mps.
        bf16: Extract in bf16. By default where the hardware has it.
        sequences: The channels to keep, as in `data.sequences`. Each gets a vector, and these are joined. By
            default, red, green and blue where they differ in the scans that `fit` is given.

    Attributes:
        extractor_: The loaded network with its preprocessing.
        seen_: The sketches of the images that a run has met, by part, or that the finder has learnt.
    """

    def __init__(
        self,
        network: PathLike | Architecture = Backbone.name,
        *,
        image_size: int | None = None,
        crop: bool = False,
        pretrained: bool = True,
        weights_file: PathLike | None = None,
        accelerator: str = "auto",
        bf16: bool | None = None,
        sequences: Sequence[str] | str | None = None,
    ) -> None:
        self.network = network
        self.image_size = image_size
        self.crop = crop
        self.pretrained = pretrained
        self.weights_file = weights_file
        self.accelerator = accelerator
        self.bf16 = bf16
        self.sequences = sequences

    def fit(self, X: Any = None, y: Any = None) -> FeatureExtractor:
        """Loads the network. The scans tell only whether their channels are sequences."""
        device = pick_device(self.accelerator)
        bf16 = has_native_bf16(device) if self.bf16 is None else self.bf16
        if isinstance(self.network, os.PathLike) or (isinstance(self.network, str) and _is_run(self.network)):
            self._load_run(Path(self.network), device, bf16)
        else:
            self._load_architecture(self._architecture(), self._sequences_of(X), device, bf16)
        return self

    def transform(self, X: Iterable[PathLike]) -> Vectors:
        """`X` is a list or a column of files. Without `fit`, each call loads the network."""
        files = _as_files(X)
        extractor = (self if hasattr(self, "extractor_") else clone(self).fit(files)).extractor_
        return extract(extractor, read_scans(files, extractor.preprocessing.version))

    def fit_transform(self, X: Iterable[PathLike], y: Any = None) -> Vectors:
        # Both steps read `X`, which may be an iterator.
        files = _as_files(X)
        return self.fit(files).transform(files)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.transformer_tags.preserves_dtype = False, []
        tags.input_tags.one_d_array = tags.input_tags.string = True
        return tags

    def _load_run(self, run: Path, device: torch.device, bf16: bool) -> None:
        if self.image_size or self.crop or self.sequences or self.weights_file or not self.pretrained:
            raise FibonetError(
                f"The run {run} brings its own weights and preprocessing. "
                "Leave out image_size, crop, sequences, pretrained and weights_file."
            )
        checkpoint = load_network(run, "cpu").checkpoint
        self.extractor_ = NetworkExtractor(
            run.name, checkpoint.architecture, checkpoint.data.preprocessing, device, bf16, checkpoint.weights
        )
        self.seen_ = dict(checkpoint.data.sketches)

    def _load_architecture(
        self, architecture: Architecture, sequences: tuple[str, ...], device: torch.device, bf16: bool
    ) -> None:
        name, crop = type(architecture).__name__, self.crop
        if isinstance(architecture, Finder):
            name, crop = FINDER, True
        if isinstance(architecture, Backbone):
            name = architecture.name if architecture.pretrained else f"{architecture.name} (random)"
        size = self.image_size or architecture.default_size or DEFAULT_SIZE
        preprocessing = Preprocessing(size, crop=crop, sequences=sequences)
        self.extractor_ = NetworkExtractor(name, architecture, preprocessing, device, bf16, is_grey=True)
        self.seen_ = {BY_FINDER: learnt_sketches()} if isinstance(architecture, Finder) else {}

    def _sequences_of(self, X: Iterable[PathLike] | None) -> tuple[str, ...]:
        wanted = sequence_names(self.sequences)
        if X is None and not wanted:
            return ()
        scans = [] if wanted else [Scan(str(file), "") for file in _as_files(X)]
        return kept_sequences(Manifest(Path(), scans), wanted, VERSION).names

    def _architecture(self) -> Architecture:
        network = Finder() if self.network == FINDER else self.network
        if isinstance(network, str):
            weights_file = str(Path(self.weights_file).expanduser()) if self.weights_file else None
            return Backbone(network, self.pretrained, weights_file=weights_file)
        if not isinstance(network, Architecture):
            raise FibonetError(
                f"A {type(self.network).__name__} cannot be the network. "
                "Give a timm or torchvision name, an Architecture, or a run of `fit`."
            )
        if self.weights_file or not self.pretrained:
            raise FibonetError(
                "An Architecture brings its own weights. Leave out pretrained and weights_file."
            )
        return network


@dataclass(frozen=True)
class ExtractorSpec:
    """A backbone's `name` and options, or a `run` of `fit`, which brings its own preprocessing."""

    name: str | None = None
    run: str | None = None
    image_size: int | None = None
    pretrained: bool = True
    weights_file: str | None = None
    family: str | None = None

    @classmethod
    def of(cls, given: str | dict[str, Any]) -> ExtractorSpec:
        if isinstance(given, str):
            given = {"run" if _is_run(given) else "name": given}
        types: dict[str, Any] = {option.name: option.type for option in fields(cls)}
        if wrong := [key for key, value in given.items() if not isinstance(value, types.get(key, ()))]:
            raise FibonetError(
                f"Correct {wrong[0]} in the extractor {given}. Its options are {some(types, 9)}."
            )
        paths: dict[str, Any] = {
            key: str(Path(given[key]).expanduser().absolute())
            for key in ("run", "weights_file")
            if given.get(key)
        }
        spec = cls(**given | paths)
        if not (spec.name or spec.run) or (spec.run and spec != cls(run=spec.run, family=spec.family)):
            raise FibonetError(
                f"Give the extractor {given} a `name`, or else a `run` with no option but `family`."
            )
        return spec

    def to_plain(self) -> dict[str, Any]:
        defaults = ExtractorSpec()
        return {key: value for key, value in vars(self).items() if value != getattr(defaults, key)}

    def transformer(self, size: int | None, crop: bool, sequences: Sequence[str]) -> FeatureExtractor:
        """`size`, `crop` and `sequences` are those of the config's `data`, which a run ignores."""
        if self.run:
            return FeatureExtractor(Path(self.run))
        if self.name == FINDER:
            options: dict[str, Any] = {"pretrained": self.pretrained, "weights_file": self.weights_file}
            return FeatureExtractor(Finder(), image_size=self.image_size, sequences=sequences, **options)
        # Not as a string, which could be taken for a run.
        backbone = Backbone(str(self.name), self.pretrained, weights_file=self.weights_file)
        return FeatureExtractor(backbone, image_size=self.image_size or size, crop=crop, sequences=sequences)


@dataclass
class RegionSettings:
    """For `method: sso_svd`.

    Args:
        count: Regions of an image, so one more than its thresholds.
        q: Of Tsallis entropy. At 1 it is Shannon's.
        solver: `spiders` is the paper's search. `exact` finds the optimum, and sooner.
        spiders: Size of the colony.
        iterations: Moves of each spider.
        energy: Share of the energy that the kept singular vectors hold.
    """

    count: int = 5
    q: float = 0.8
    solver: Literal["exact", "spiders"] = "exact"
    spiders: int = 40
    iterations: int = 200
    energy: float = 0.99

    def __post_init__(self) -> None:
        self.transformer.check()
        if not 0 < self.energy <= 1:
            raise FibonetError("regions.energy must be above 0, and at most 1.")

    @property
    def transformer(self) -> TsallisRegions:
        return TsallisRegions(self.count, self.q, self.solver, self.spiders, self.iterations)


@dataclass
class Extractors:
    """`seen` has the sketches of the images that their runs have met, by part."""

    by_name: dict[str, Extractor] = field(default_factory=dict)
    families: dict[str, str] = field(default_factory=dict)
    seen: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def rest(self, extractor: Extractor) -> None:
        """Many would not fit in memory together, and loading one again is quick beside using it."""
        if len(self.by_name) > _KEPT_IN_MEMORY:
            extractor.release()


def region_extractors(
    settings: RegionSettings, size: int | None, crop: bool, sequences: tuple[str, ...]
) -> Extractors:
    preprocessing = Preprocessing(size or _REGION_IMAGE_SIZE, crop=crop, sequences=sequences)
    extractor = RegionExtractor(settings.transformer, preprocessing)
    return Extractors({extractor.name: extractor})


def network_extractors(
    specs: Sequence[ExtractorSpec],
    size: int | None,
    crop: bool,
    sequences: tuple[str, ...],
    rule: FamilyRule,
    device: torch.device,
    bf16: bool,
) -> Extractors:
    """Loads every one, so that all missing weights are reported together and before any long work."""
    if len(specs) > MAX_EXTRACTORS:
        raise FibonetError(f"Name at most {MAX_EXTRACTORS} extractors.")
    runs = [Path(spec.run) for spec in specs if spec.run]
    run_names = {path: name for name, path in short_names(runs, MAX_EXTRACTORS).items()} if runs else {}
    loaded, problems = Extractors(), []
    for spec in dict.fromkeys(specs):
        try:
            fitted = (
                spec.transformer(size, crop, sequences).set_params(accelerator=str(device), bf16=bf16).fit()
            )
            if spec.run:
                own = fitted.extractor_.preprocessing.sequences
                loaded.notes += sequence_notes_for(f"The run {Path(spec.run).name}", own, sequences)
        except FibonetError as error:
            problems.append(str(error))
            continue
        extractor = fitted.extractor_
        name = run_names[Path(spec.run).resolve()] if spec.run else extractor.name
        extractor.name = f"{name} #{len(loaded.by_name) + 1}" if name in loaded.by_name else name
        loaded.by_name[extractor.name] = extractor
        by_rule = extractor.name if spec.run or rule == "none" else family_of(name, rule)
        loaded.families[extractor.name] = spec.family or by_rule
        for part, sketches in fitted.seen_.items():
            loaded.seen.setdefault(part, []).extend(sketches)
        loaded.rest(extractor)
    if problems:
        raise FibonetError(
            "\n  ".join([f"{len(problems)} of {len(specs)} extractors cannot be used:", *problems])
        )
    return loaded


def draw_regions(
    runs: Iterable[RunFolder], cohort: Cohort, rows: Sequence[int], extractor: Extractor
) -> None:
    scans = [cohort.manifest.scans[row] for row in rows]
    sets = []
    for scan in (scans[index] for index in varied([scan.label for scan in scans], _SCANS)):
        content = read_slice(cohort.manifest.folder / scan.path, cohort.preprocessing.version)
        image = extractor.preprocessing.image(content)
        picture = ScanPicture.of_image(image, extractor.preprocessing.sequences)
        maps = extractor.embed(image[None]).reshape(len(picture.planes), len(image) // 2, -1)
        panels = []
        for (plane, caption), regions in zip(
            picture.captioned(english_names([scan.label])), maps, strict=True
        ):
            colours = colormaps["viridis"]((regions - 1) / (regions.max() - 1 or 1), bytes=True)
            enlarged = Image.fromarray(colours).resize(plane.shape, Image.Resampling.NEAREST)
            panels += [Panel(Image.fromarray(plane), caption), Panel(enlarged, ["Regions"])]
        sets.append(panels)
    with house_style():
        for run in runs:
            save_figure(sheet(sets, "Training scans and their regions"), run.figures / "regions")


def _is_run(network: str) -> bool:
    path = Path(network).expanduser()
    if (path / "config.yaml").exists() or path.suffix == ".ckpt":
        return True
    return "/" in network and not network.casefold().startswith("torchvision/")


def _as_files(given: Iterable[PathLike] | None) -> list[Path]:
    # An array, so that a table gives its rows and not its header.
    cells = np.asarray(list(given) if isinstance(given, Iterator) else given, dtype=object)
    is_column = cells.ndim > 0 and 0 < len(cells) == cells.size
    if not is_column or not all(isinstance(cell, str | os.PathLike) for cell in cells.flat):
        raise FibonetError("FeatureExtractor takes the paths of scan files. Give a list of one or more.")
    return [Path(cell).expanduser() for cell in cells.flat]
