import csv
import shutil
import statistics

import numpy as np
import pytest

import fibonet
from fibonet.errors import FibonetError
from fibonet.training.classifier import Classifier

SERIES = {"data.folds": 2, "data.repeats": 2, "trainer.max_epochs": 2}


def rows(file):
    with file.open() as opened:
        return list(csv.DictReader(opened))


@pytest.fixture(scope="module")
def series(quick_fit, tmp_path_factory):
    return quick_fit(output=tmp_path_factory.mktemp("series"), **SERIES)


def test_each_repeat_tests_every_scan_once_on_other_folds(series, phantoms):
    pooled = rows(series.folder / "predictions.csv")
    repeats = [{row["path"]: row["fold"] for row in pooled if row["repeat"] == repeat} for repeat in "12"]
    assert len(pooled) == 160
    assert set(repeats[0]) == set(repeats[1]) == {row["path"] for row in rows(phantoms)}
    assert repeats[0] != repeats[1]
    for name in series.metrics["series"]["runs"]:
        split = rows(series.folder / name / "split.csv")
        assert len({(row["group"], row["split"]) for row in split}) == 40


def test_pooled_scores_mean_and_spread(series):
    accuracies = [
        statistics.mean(row["label"] == row["prediction"] for row in rows(file))
        for file in series.folder.glob("*/predictions.csv")
    ]
    test, spread = series.metrics["test"], series.metrics["series"]["test"]
    assert test["accuracy"] == spread["mean"]["accuracy"] == pytest.approx(statistics.mean(accuracies))
    assert spread["std"]["accuracy"] == pytest.approx(statistics.stdev(accuracies))
    assert (test["groups"], test["patients"]["count"]) == (40, 40)
    assert (test["images"], test["predictions"]) == (80, 160)


def test_predict_averages_the_runs_and_test_repeats_the_pooled_scores(series, phantoms):
    files = sorted(phantoms.parent.glob("images/*/*0_0.png"))
    each = [fibonet.predict(run, files).probabilities for run in series.folder.glob("repeat-*")]
    np.testing.assert_allclose(
        fibonet.predict(series.folder, files).probabilities, np.mean(each, 0), atol=1e-6
    )
    again = fibonet.test(series.folder).metrics["test"]
    assert all(again[key] == series.metrics["test"][key] for key in ("confusion_matrix", "pixel_matcher"))


def test_a_series_has_seen_what_any_of_its_runs_saw(series, phantoms, tmp_path):
    shutil.copytree(phantoms.parent / "images", tmp_path / "renamed")
    with pytest.raises(FibonetError, match="no image that the run has not met"):
        fibonet.test(series.folder, root=tmp_path / "renamed")


@pytest.mark.parametrize("how", ["same command", "folder", "checkpoint"])
def test_an_interrupted_series_continues_to_the_same_result(series, quick_fit, tmp_path, monkeypatch, how):
    def interrupt(self):
        if self.current_epoch == 1 and self.trainer.default_root_dir.endswith("fold-2"):
            raise KeyboardInterrupt

    settings = SERIES | {"data.repeats": 1}
    with monkeypatch.context() as patch, pytest.raises((SystemExit, KeyboardInterrupt)):
        patch.setattr(Classifier, "on_validation_start", interrupt)
        quick_fit(output=tmp_path, **settings)
    first = (tmp_path / "repeat-1-fold-1/metrics.json").stat().st_mtime_ns
    with pytest.raises(FibonetError, match="unfinished series with other settings"):
        quick_fit(output=tmp_path, **settings | {"model.lr": 0.1})
    with pytest.raises(FibonetError, match="unfinished"):
        fibonet.test(tmp_path)

    if how == "same command":
        quick_fit(output=tmp_path, **settings)
    else:
        fibonet.fit(ckpt_path=tmp_path / ("" if how == "folder" else "repeat-1-fold-2/checkpoints/last.ckpt"))
    assert rows(tmp_path / "predictions.csv") == rows(series.folder / "predictions.csv")[:80]
    assert (tmp_path / "repeat-1-fold-1/metrics.json").stat().st_mtime_ns == first


def test_a_members_config_repeats_that_member(series):
    member = series.folder / "repeat-2-fold-1"
    assert rows(fibonet.fit(member / "config.yaml").folder / "predictions.csv") == rows(
        member / "predictions.csv"
    )


def test_a_finished_series_is_not_overwritten(series, quick_fit):
    with pytest.raises(FibonetError, match="finished run"):
        quick_fit(output=series.folder, **SERIES)


def test_repeated_splits_can_leave_the_test_sets_for_later(quick_fit):
    result = quick_fit(score_test=False, **{"data.repeats": 2, "trainer.max_epochs": 1})
    assert "test" not in result.metrics
    assert not list(result.folder.rglob("predictions.csv"))
    assert set(fibonet.test(result.folder).metrics["series"]) == {"runs", "val", "test"}
    assert len(rows(result.folder / "predictions.csv")) == 32


def test_a_series_that_never_trained_can_be_corrected(quick_fit, tmp_path):
    settings = {"output": tmp_path, "data.folds": 2, "trainer.max_epochs": 1}
    with pytest.raises(FibonetError, match="trainer settings"):
        quick_fit(**settings, **{"trainer.devices": 0})
    assert quick_fit(**settings).metrics["test"]["images"] == 80


def test_the_split_of_a_series_is_no_split_file(series, quick_fit):
    with pytest.raises(FibonetError, match="belongs to a series"):
        quick_fit(**{"data.split_file": series.folder / "split.csv"})
