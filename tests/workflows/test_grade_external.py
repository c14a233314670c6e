import csv

import numpy as np
import pytest

import fibonet
from fibonet.cli.main import main
from fibonet.errors import FibonetError
from fibonet.grading.descriptors import COLUMNS


def table(file, grades, seed, names=None, patients=None):
    """HGG, `high` and G4 lie far from the other grades."""
    generator = np.random.RandomState(seed)
    with file.open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["case", "patient", *COLUMNS, "grade"])
        for row, grade in enumerate(grades):
            features = generator.rand(8) + 5 * (grade in ("HGG", "high", "G4"))
            name = names[row] if names else f"case{seed}-{row}"
            writer.writerow([name, patients[row] if patients else "", *features, grade])
    return file


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grading")
    cases = table(folder / "cases.csv", ["HGG", "LGG"] * 8, 0, patients=[f"p{n}" for n in range(16)])
    data = {"root": cases, "folds": 2, "repeats": 1}
    return fibonet.grade(data=data, rivals=False, output=folder / "run").folder


@pytest.mark.parametrize(("command", "part"), [(fibonet.test, "test"), (fibonet.validate, "val")])
def test_grades_are_mapped_or_left_out(run, tmp_path, command, part):
    other = table(tmp_path / "other.csv", ["G4", "G2", "G3", "LGG", "G4", "G3", ""], 1)
    result = command(run, other, class_map={"g4": "high", "G2": "LGG", "G3": None})
    assert result.predictions.paths == ["case1-0", "case1-1", "case1-3", "case1-4"]
    assert result.predictions.labels == ["HGG", "LGG", "LGG", "HGG"]
    assert result.metrics[part]["accuracy"] == 1
    assert result.metrics["notes"] == [
        "Left out 1 cases without a grade: case1-6.",
        "Scored G2 as LGG, G4 as HGG.",
        "Left out 2 cases of G3.",
    ]


def test_the_map_wins_over_a_shared_name(run, tmp_path):
    other, output = table(tmp_path / "other.csv", ["high", "low"] * 2, 1), tmp_path / "out"
    flags = ["--data.root", str(other), "--data.class_map", "high=LGG,low=HGG", "--output", str(output)]
    assert main(["test", str(run), *flags]) == 0
    assert fibonet.compare(output).table[0]["accuracy"] == 0


@pytest.mark.parametrize(
    ("grades", "options", "message"),
    [
        (["HGG", "G3"], {}, "classes that the model lacks: G3"),
        (["HGG", "LGG"], {"class_map": {"G3": "LGG"}}, "has no class 'G3'"),
        (["HGG", "G3"], {"class_map": {"G3": "G2"}}, "the model has no class 'G2'"),
        (["G3"], {"class_map": {"G3": None}}, "leaves out every grade"),
        ([""], {}, "has no grades"),
        (["HGG"], {"patient_pattern": "(.*)-"}, "`patient` column"),
        (["HGG"], {"patient_folders": False}, "`patient` column"),
        (None, {"class_map": {"HGG": "LGG"}}, "is for other data"),
    ],
)
def test_nothing_is_ignored_in_silence(run, tmp_path, grades, options, message):
    with pytest.raises(FibonetError, match=message):
        fibonet.test(run, grades and table(tmp_path / "other.csv", grades, 1), **options)


def test_only_cases_that_the_run_never_met_are_scored(run, tmp_path):
    # Seed 0 repeats the features of the first training case. The others are of another grade than theirs.
    cases = [
        ("a copy", "q0", "HGG"),
        ("a visit of the copy", "q0", "HGG"),
        ("a visit of a patient", "p5", "LGG"),
        ("case0-7", "", "HGG"),
        ("case0-8", "q1", "LGG"),
        ("new", "q2", "HGG"),
    ]
    names, patients, grades = zip(*cases, strict=True)
    result = fibonet.test(run, table(tmp_path / "other.csv", grades, 0, names, patients))
    assert result.predictions.paths == ["new"]
    assert result.metrics["split"]["left_out"] == {"seen": 5, "unmapped": 0}
