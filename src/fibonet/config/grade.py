"""The settings of `grade`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from jsonargparse import ArgumentParser

from fibonet.config.parser import SettingsParser, make_absolute
from fibonet.data.splitting.plan import SplitPlan
from fibonet.ensembles.el_apmc import ELAPMC
from fibonet.ensembles.logistic import TunedLogistic
from fibonet.errors import FibonetError

# Each value of `grader`, and its name in the ranking.
GRADERS = {
    "logistic": "Tuned logistic regression",
    "balanced_logistic": "Balanced logistic regression",
    "el_apmc": "EL-APMC",
}


@dataclass
class GradeData:
    """The cases and their folds.

    Args:
        root: A folder of BraTS cases, or a table that `descriptors` wrote.
        grades: A table of case and grade. It wins over HGG/ and LGG/ folders, and name_mapping.csv.
        labels: The volumes' label numbers: a BraTS year, ped2024 or decathlon. By default they are found.
        folds: Stratified folds. A patient's visits share one.
        repeats: Repeats of the folds, with the following seeds.
        split_seed: Seed of the folds.
        split: With `sites`, each site is one fold, in place of `folds` and `repeats`.
        site_pattern: A regular expression that finds the site in a case's name, in place of a `site` column.
    """

    root: str | None = None
    grades: str | None = None
    labels: int | str | None = None
    folds: int = 5
    repeats: int = 5
    split_seed: int = 0
    split: Literal["grouped", "sites"] = "grouped"
    site_pattern: str | None = None

    def __post_init__(self) -> None:
        if not self.root:
            raise FibonetError("No data. Give --data.root a folder of BraTS cases, or a table of features.")
        # The defaults pass, as stored and shipped configs spell them out.
        are_chosen = self.folds != GradeData.folds or self.repeats not in (1, GradeData.repeats)
        if self.split == "sites" and are_chosen:
            raise FibonetError(
                "`data.split sites` tests each site once. Leave out data.folds and data.repeats."
            )
        # For its limits.
        SplitPlan(seed=self.split_seed, folds=self.folds, repeats=self.repeats)


class GradeConfig:
    """`graders` are the scored ones by name: the chosen `grader` and, among the rivals, EL-APMC."""

    def __init__(self, arguments: Sequence[str] = (), overrides: Mapping[str, Any] | None = None) -> None:
        parser = ArgumentParser(
            prog="fibonet grade",
            description="Train a glioma grader, and compare it with other classifiers.",
            exit_on_error=False,
        )
        self._parser = SettingsParser(parser)
        parser.add_argument("--seed_everything", type=int, default=0, help="Seed of the classifiers.")
        parser.add_argument(
            "--grader",
            choices=list(GRADERS),
            default="logistic",
            help="The model to score and store. balanced_logistic favours the rarer grade, and el_apmc is "
            "the paper's ensemble, which model.* sets.",
        )
        parser.add_argument(
            "--rivals", type=bool, default=True, help="With false, only the grader is scored."
        )
        parser.add_class_arguments(GradeData, "data")
        parser.add_class_arguments(ELAPMC, "model", skip={"random_state"})
        self.values = self._parser.parse(arguments, overrides)
        make_absolute(self.values, "data.root", "data.grades")
        built = self._parser.instantiated(self.values)
        self.data: GradeData = built.data
        self.grader = GRADERS[self.values.grader]
        self.graders = self._graders(built.model)

    def _graders(self, el_apmc: ELAPMC) -> dict[str, Any]:
        choice, seed = self.values.grader, self.values.seed_everything
        is_changed = el_apmc.get_params() != ELAPMC().get_params()
        try:
            el_apmc.set_params(random_state=seed).check()
        except ValueError as error:
            raise FibonetError(f"Correct the model: {error}") from error
        graders: dict[str, Any] = {}
        if choice != "el_apmc":
            graders[self.grader] = TunedLogistic(balanced=choice == "balanced_logistic", random_state=seed)
        if choice == "el_apmc" or self.values.rivals:
            graders[GRADERS["el_apmc"]] = el_apmc
        elif is_changed:
            raise FibonetError(
                "The model.* settings are EL-APMC's, which this run would not use. "
                "Add --grader el_apmc, or leave them out."
            )
        return graders

    def to_yaml(self) -> str:
        return self._parser.to_yaml(self.values)
