"""From a config's extractors to loaded ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

import torch
from matplotlib import colormaps
from PIL import Image

from fibonet.data.cohort import Cohort
from fibonet.data.grouping.groups import varied
from fibonet.data.manifests.catalogue import english_names
from fibonet.data.preprocessing import Preprocessing
from fibonet.ensembles.search import FamilyRule, family_of
from fibonet.errors import FibonetError, some
from fibonet.evaluation.figures import Panel, house_style, save_figure, sheet
from fibonet.features.embedding import NetworkExtractor
from fibonet.features.extractor import Extractor
from fibonet.features.regions import RegionExtractor, TsallisRegions
from fibonet.inference.loading import load_network
from fibonet.models import Backbone
from fibonet.readers.reading import read_slice
from fibonet.runs.folder import RunFolder, short_names

MAX_EXTRACTORS = 100
_KEPT_IN_MEMORY = 4
_REGION_IMAGE_SIZE = 250
_SCANS = 6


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
            path = Path(given).expanduser()
            is_run = (path / "config.yaml").exists() or path.suffix == ".ckpt"
            is_run |= "/" in given and not given.casefold().startswith("torchvision/")
            given = {"run" if is_run else "name": given}
        types: dict[str, Any] = {own.name: own.type for own in fields(cls)}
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
        return {own.name: value for own in fields(self) if (value := getattr(self, own.name)) != own.default}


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

    def rest(self, extractor: Extractor) -> None:
        """Many would not fit in memory together, and loading one again is quick beside using it."""
        if len(self.by_name) > _KEPT_IN_MEMORY:
            extractor.release()


def region_extractors(settings: RegionSettings, size: int | None, crop: bool) -> Extractors:
    extractor = RegionExtractor(settings.transformer, Preprocessing(size or _REGION_IMAGE_SIZE, crop=crop))
    return Extractors({extractor.name: extractor})


def network_extractors(
    specs: Sequence[ExtractorSpec],
    size: int | None,
    crop: bool,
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
            if spec.run:
                checkpoint = load_network(spec.run, "cpu").checkpoint
                name, preprocessing = run_names[Path(spec.run).resolve()], checkpoint.data.preprocessing
                extractor = NetworkExtractor(
                    name, checkpoint.architecture, preprocessing, device, bf16, checkpoint.weights
                )
                for part, sketches in checkpoint.data.sketches.items():
                    loaded.seen.setdefault(part, []).extend(sketches)
            else:
                backbone = Backbone(str(spec.name), spec.pretrained, weights_file=spec.weights_file)
                preprocessing = Preprocessing(spec.image_size or size or backbone.default_size, crop=crop)
                name = backbone.name + " (random)" * (not spec.pretrained)
                extractor = NetworkExtractor(name, backbone, preprocessing, device, bf16)
        except FibonetError as error:
            problems.append(str(error))
            continue
        if name in loaded.by_name:
            extractor.name = f"{name} #{len(loaded.by_name) + 1}"
        loaded.by_name[extractor.name] = extractor
        by_rule = extractor.name if spec.run or rule == "none" else family_of(name, rule)
        loaded.families[extractor.name] = spec.family or by_rule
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
        regions = extractor.embed(image[None]).reshape(len(image) // 2, -1)
        colours = Image.fromarray(colormaps["viridis"]((regions - 1) / (regions.max() - 1 or 1), bytes=True))
        enlarged = colours.resize(image.shape, Image.Resampling.NEAREST)
        sets.append(
            [Panel(Image.fromarray(image), english_names([scan.label])), Panel(enlarged, ["Regions"])]
        )
    with house_style():
        for run in runs:
            save_figure(sheet(sets, "Training scans and their regions"), run.figures / "regions")
