"""The settings of `ensemble`."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from jsonargparse import ArgumentParser, Namespace

from fibonet.config.parser import SettingsParser, make_absolute, make_table_absolute
from fibonet.data.datamodule import ScanDataModule
from fibonet.data.preprocessing import THUMBNAIL_SIZE
from fibonet.data.splitting.plan import SplitPlan
from fibonet.ensembles.extractors import FINDER, ExtractorSpec, RegionSettings
from fibonet.ensembles.search import SearchSettings
from fibonet.errors import FibonetError
from fibonet.features.extractor import VIEWS
from fibonet.models.finder import SHIPPED
from fibonet.runs.predictions import RepeatAndFold
from fibonet.training.finder import load_finder_run
from fibonet.training.series import member_seed, require_single_split

_EXTRACTORS = ["mobilenetv2_100.ra_in1k", "resnet18.a1_in1k", "densenet121.tv_in1k"]
_CLASSIFIERS = {"linear": None, "knn": {"n_neighbors": [1, 2, 3, 4]}, "svm_rbf": {"C": [1, 10, 100]}}


class EnsembleConfig:
    def __init__(self, arguments: Sequence[str] = (), overrides: Mapping[str, Any] | None = None) -> None:
        self._parser = _build_parser()
        values = self.values = self._parser.parse(arguments, overrides)
        make_absolute(values, "data.root", "data.split_file")
        make_table_absolute(values)
        require_single_split(values.data.split_file)
        if not (0 <= values.augment < VIEWS and 0 <= values.seed_everything < 2**32):
            raise FibonetError(
                f"augment must be from 0 to {VIEWS - 1}, and seed_everything from 0 to 4294967295."
            )
        if not values.data.val_fraction:
            raise FibonetError("`ensemble` chooses on validation scans. Set data.val_fraction above 0.")
        if not ((values.extractors or values.finder) and values.classifiers):
            raise FibonetError("Name at least one of `extractors`, and one of `classifiers`.")
        built = self._parser.instantiated(values)
        self.search: SearchSettings = built.search
        self.regions: RegionSettings = built.regions
        self.extractors = [ExtractorSpec.of(given) for given in built.extractors]
        if values.finder:
            is_shipped = values.finder.casefold() == SHIPPED
            if not is_shipped:
                load_finder_run(values.finder)
            self.extractors.append(ExtractorSpec.of(FINDER if is_shipped else {"run": values.finder}))
            values.finder = None
        values.extractors = [spec.to_plain() for spec in self.extractors]

    @property
    def classifiers(self) -> dict[str, dict[str, Any] | None]:
        given = self.values.classifiers
        return given if isinstance(given, dict) else dict.fromkeys(given)

    def data(self) -> ScanDataModule:
        """For the scans and their split. Each extractor reads the files at its own size."""
        small = {"image_size": THUMBNAIL_SIZE, "crop": False, "augmentations": []}
        return ScanDataModule(**vars(self.values.data) | small)

    def for_member(self, place: RepeatAndFold, plan: SplitPlan) -> EnsembleConfig:
        config = copy.copy(self)
        values = config.values = self.values.clone()
        values.data.update(Namespace(split_seed=plan.seed, fold=plan.fold, repeats=1))
        values.seed_everything = member_seed(values.seed_everything, place)
        return config

    def to_yaml(self) -> str:
        return self._parser.to_yaml(self.values)

    @classmethod
    def restate(cls, file: Path) -> str:
        return cls([f"--config={file}"]).to_yaml()


def _build_parser() -> SettingsParser:
    parser = ArgumentParser(
        prog="fibonet ensemble",
        description="Hand features to classifiers, and choose among them.",
        exit_on_error=False,
    )
    settings = SettingsParser(parser)
    add = parser.add_argument
    add(
        "--method",
        type=Literal["deep_features", "sso_svd"],
        default="deep_features",
        help="sso_svd takes `regions`, in place of `extractors`, `classifiers` and `search`.",
    )
    add("--score_test", type=bool, default=True, help="With false, the test set is left alone.")
    add("--seed_everything", type=int, default=0, help="Seed of the classifiers and of SMOTE.")
    add(
        "--accelerator",
        type=Literal["auto", "cpu", "gpu", "cuda", "mps"],
        default="auto",
        help="For extraction.",
    )
    add("--bf16", type=bool | None, help="Extract in bf16. By default where the hardware has it.")
    add("--augment", type=int, default=0, help="Turned and flipped copies of each training image, up to 7.")
    add("--refit", type=bool, default=True, help="Fit the winner again, on the training and validation sets.")
    add(
        "--extractors",
        type=list[str | dict[str, Any]],
        default=_EXTRACTORS,
        help="timm or torchvision names, or run folders; or mappings of `name` or `run`, and options.",
    )
    add(
        "--finder",
        type=str | None,
        help="`shipped` or a run, as one more extractor that pools at the tumour.",
    )
    add(
        "--classifiers",
        type=dict[str, dict[str, Any] | None] | list[str],
        default=_CLASSIFIERS,
        help="Names, or for each name its settings. Those given as lists are searched.",
    )
    training_only = {"batch_size", "augmentations", "num_workers", "on_device"}
    parser.add_class_arguments(ScanDataModule, "data", skip={*training_only}, instantiate=False)
    parser.add_class_arguments(SearchSettings, "search")
    parser.add_class_arguments(RegionSettings, "regions")
    return settings
