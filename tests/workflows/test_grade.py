import csv
from pathlib import Path

import numpy as np
import pytest

import fibonet
from fibonet.cli.main import main
from fibonet.config.grade import GradeConfig
from fibonet.errors import FibonetError
from fibonet.grading.cases import Cases
from fibonet.runs.predictions import Predictions

STORED = Path(__file__).parents[1] / "stored/format-3"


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
    assert len(ranking) == 24
    guess = ranking["Always the larger class"]
    assert (float(guess["accuracy"]), float(guess["recall"])) == (pytest.approx(2 / 3), 1)
    assert all(float(ranking[name]["accuracy"]) > 0.9 for name in ("Tuned logistic regression", "EL-APMC"))
    assert float(guess["p"]) == pytest.approx(2 * 0.5**10, abs=0.01)
    assert (run / "figures/ranking.pdf").exists()
    report = (run / "report.html").read_text()
    assert "against Tuned logistic regression" in report and "graded by ridge logistic regression" in report
    assert "compared with 23 other classifiers" in report and "equally common" not in report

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


def test_an_earlier_run_repeats_with_the_papers_grader():
    result = fibonet.grade(STORED / "grades/config.yaml", data={"root": STORED / "cases.csv"})
    stored = Predictions.load(STORED / "grades/predictions.csv")
    assert result.predictions.paths == stored.paths
    np.testing.assert_allclose(result.predictions.probabilities, stored.probabilities, atol=1e-5)
    report = (result.folder / "report.html").read_text()
    assert "against EL-APMC" in report and "ensemble of 10 linear discriminants" in report


def test_a_stored_config_keeps_its_own_grader(tmp_path):
    text = GradeConfig(["--data.root=cases.csv", "--grader=balanced_logistic"]).to_yaml()
    (file := tmp_path / "config.yaml").write_text(f"# fibonet run, format 4\n{text}")
    config = GradeConfig([f"--config={file}"])
    assert config.graders[config.grader].balanced


def test_settings_that_no_classifier_would_use_are_refused():
    with pytest.raises(FibonetError, match="--grader el_apmc"):
        GradeConfig(["--data.root=cases.csv", "--rivals=false", "--model.exponent=2"])


def test_too_few_of_a_grade(tmp_path):
    with pytest.raises(FibonetError, match="LGG has too few patients"):
        fibonet.grade(data={"root": table(tmp_path / "few.csv", 3, 0), "folds": 2})


def test_the_real_cases(real_data):
    result = fibonet.grade(data={"root": real_data / "brats-2018"}, rivals=False)
    assert [scores["support"] for scores in result.metrics["test"]["per_class"].values()] == [5 * 18, 5 * 4]
    assert result.metrics["test"]["balanced_accuracy"] > 0.7
    assert len(fibonet.predict(result.folder, real_data / "brats-2015").predicted) == 2
