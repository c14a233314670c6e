import csv

import numpy as np
import pytest

import fibonet
from fibonet.cli.main import main
from fibonet.errors import FibonetError
from fibonet.grading.cases import Cases


def table(file, count, seed, signal=3.0):
    generator, names = np.random.RandomState(seed), [f"case{seed}-{n}" for n in range(count)]
    is_high = np.arange(count) % 3 > 0
    features = generator.rand(count, 8) + signal * is_high[:, None] * generator.rand(8)
    Cases(names, features, np.where(is_high, "HGG", "LGG").tolist(), names).save(file)
    return file


def test_grading_from_a_table(repository, tmp_path):
    cases, run = table(tmp_path / "cases.csv", 30, 0), tmp_path / "run"
    options = ["--data.root", str(cases), "--data.repeats=1", "--data.folds=2", "--output", str(run)]
    assert main(["grade", "--config", str(repository / "configs/grade.yaml"), *options]) == 0
    ranking = {row["classifier"]: row for row in csv.DictReader((run / "ranking.csv").open())}
    assert len(ranking) == 23
    guess = ranking["Always the larger class"]
    assert (float(guess["accuracy"]), float(guess["recall"])) == (pytest.approx(2 / 3), 1)
    assert float(ranking["EL-APMC"]["accuracy"]) > 0.9
    assert float(guess["p"]) == pytest.approx(2 * 0.5**10, abs=0.01)
    assert (run / "figures/ranking.pdf").exists()

    assert fibonet.predict(run, cases).predicted == ["LGG", "HGG", "HGG"] * 10
    assert fibonet.test(run).metrics["test"]["accuracy"] == fibonet.compare(run).table[0]["accuracy"]
    assert (
        fibonet.test(run, table(tmp_path / "new.csv", 9, 1), tmp_path / "new").metrics["test"]["images"] == 9
    )
    with pytest.raises(FibonetError, match="no new case"):
        fibonet.test(run, table(tmp_path / "remeasured.csv", 30, 0, signal=2.9))


def test_noise_is_graded_at_chance(tmp_path):
    result = fibonet.grade(data={"root": table(tmp_path / "noise.csv", 120, 0, signal=0)}, rivals=False)
    assert result.metrics["test"]["balanced_accuracy"] < 0.62
    assert sorted(set(result.predictions.places)) == [(r, f) for r in range(1, 6) for f in range(1, 6)]


def test_too_few_of_a_grade(tmp_path):
    with pytest.raises(FibonetError, match="LGG has too few patients"):
        fibonet.grade(data={"root": table(tmp_path / "few.csv", 3, 0), "folds": 2})


def test_the_real_cases(real_data):
    result = fibonet.grade(data={"root": real_data / "brats-2018"}, rivals=False)
    assert [scores["support"] for scores in result.metrics["test"]["per_class"].values()] == [5 * 18, 5 * 4]
    assert result.metrics["test"]["balanced_accuracy"] > 0.7
    assert len(fibonet.predict(result.folder, real_data / "brats-2015").predicted) == 2
