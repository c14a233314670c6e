import csv
import json
from pathlib import Path

import numpy as np
import pytest

import fibonet
from fibonet.cli.main import main
from fibonet.errors import FibonetError
from fibonet.grading import contest
from fibonet.grading.cases import Cases, load_cases


def rows_of(file):
    return list(csv.DictReader(Path(file).read_text().splitlines()))


@pytest.fixture
def features(tmp_path):
    """30 cases. The last has no site, and the first of Ulm is a copy of the first of York."""
    names = [f"Case_{'ABC'[n // 10]}_{n}" for n in range(30)]
    is_high = np.arange(30) % 2 > 0
    values = np.random.RandomState(0).rand(30, 8) + 3 * is_high[:, None]
    values[10] = values[0]
    sites = dict(zip(names, ["York"] * 10 + ["Ulm"] * 10 + ["<b>Pau"] * 9, strict=False))
    (tmp_path / "cases").mkdir()
    grades = np.where(is_high, "HGG", "LGG").tolist()
    Cases(names, values, grades, names, None, sites).save(tmp_path / "cases/features.csv")
    return tmp_path / "cases"


def test_a_series_of_sites_and_other_data(quick_fit, make_tree):
    root = make_tree(*(f"{label}/H{n % 2}_{n}.png" for label in "ab" for n in range(10)))
    settings = {"data.split": "sites", "data.site_pattern": r"/(H\d)_", "trainer.max_epochs": 1}
    result = quick_fit(output="run", **settings | {"data.root": root})
    assert result.metrics["series"]["sites"] == ["H0", "H1"]
    assert {(Path(row["path"]).name[:2], row["fold"]) for row in rows_of("run/predictions.csv")} == {
        ("H0", "1"),
        ("H1", "2"),
    }
    runs = [run["accuracy"] for run in result.metrics["series"]["test"]["by_run"]]
    assert [site["accuracy"] for site in result.metrics["test"]["sites"].values()] == pytest.approx(runs)
    assert "fold 1: H0, fold 2: H1" in Path("run/report.html").read_text()

    other = make_tree(*(f"../other/{label}/K{n}.png" for label in "ab" for n in range(2))).parent / "other"
    assert "sites" not in fibonet.test("run", other).metrics["test"]
    assert list(fibonet.test("run", other, site_pattern="K").metrics["test"]["sites"]) == ["K"]


def test_grading_learns_nothing_of_the_held_out_site(features, monkeypatch):
    learnt, fold_answers = [], contest._fold

    def watched(model, values, targets, fold, with_rivals):
        learnt.append(fold.train.tolist())
        return fold_answers(model, values, targets, fold, with_rivals)

    monkeypatch.setattr(contest, "_fold", watched)
    result = fibonet.grade(data={"root": features, "split": "sites"}, rivals=False, output="run")
    assert learnt == [list(range(20)), [*range(1, 10), *range(20, 29)], list(range(11, 29))]
    sites = result.metrics["test"]["sites"]
    assert {site: scores["patients"] for site, scores in sites.items()} == {
        "<b>Pau": 9,
        "Ulm": 10,
        "York": 10,
    }
    assert [row["split"] for row in rows_of("run/split.csv")] == ["test"] * 29 + ["excluded"]
    assert {row["patient"] for row in rows_of("run/patients.csv")} == set(load_cases(features).names[:29])
    assert "patients" not in result.metrics["test"]
    assert "<b>Pau" not in Path("run/report.html").read_text()
    with pytest.raises(FibonetError, match="tests each site once"):
        fibonet.grade(data={"root": features, "split": "sites", "folds": 3})


def test_auditing_a_table_of_features(features, capsys):
    assert main(["audit", str(features), "--output", "out"]) == 0
    assert "The site alone predicts the label" in capsys.readouterr().out
    found = json.loads(Path("out/audit.json").read_text())
    assert found == fibonet.audit(features / "features.csv")
    assert found["sites"]["classes"]["York"] == {"HGG": 5, "LGG": 5}
    assert found["same_features"] == [{"Case_A_0": "LGG", "Case_B_10": "LGG"}]
    assert "<th>&lt;b&gt;Pau</th>" in Path("out/report.html").read_text()
    assert list(fibonet.audit(features, site_pattern="_(.)_")["sites"]["classes"]) == ["A", "B", "C"]
    with pytest.raises(FibonetError, match="is a table of features"):
        fibonet.audit(features, against=features)


def test_auditing_the_sites_of_scans(make_tree):
    root = make_tree(*(f"{label}/{site}_{n}.png" for label, site in ("aU", "bV") for n in range(6)))
    found = fibonet.audit(root, "out", site_pattern="/(.)_")["sites"]
    assert (found["with_one_class"], found["shortcut"]["site"]["accuracy"]) == (2, 1)
    assert "<h2>Sites</h2>" in Path("out/report.html").read_text()


def test_the_site_nearly_gives_away_the_real_grades(real_data):
    scores = fibonet.audit(real_data / "brats-2020")["sites"]["shortcut"]
    assert scores["largest_class"]["accuracy"] == pytest.approx(293 / 369)
    assert scores["site"]["accuracy"] > 0.95
