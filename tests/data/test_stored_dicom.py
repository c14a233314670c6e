"""A run of fibonet 0.3.1, on phantoms with flipped, padded and shuffled DICOM, scouts and empty masks.

`stored_dicom/answers` has what that release's `predict` and `gradcam` said. Never regenerate the folder.
"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fibonet
from fibonet.data.manifests.source import Source
from fibonet.data.phantoms import write_phantoms
from fibonet.workflows import fit as fitting

EMPTY_MASKS = ("solid_lesion/p3/flipped.dcm", "solid_lesion/p7/flipped.dcm")


@pytest.fixture(autouse=True)
def stored(in_scratch_folder):
    shutil.copytree(Path(__file__).parent / "stored_dicom", Path.cwd(), dirs_exist_ok=True)


@pytest.fixture
def small_fit(quick_fit):
    return lambda **overrides: quick_fit(**{"data.root": "data", "trainer.max_epochs": 1} | overrides)


def rows_of(file):
    with Path(file).open() as opened:
        return list(csv.DictReader(opened))


def parts_of(run):
    return {row["path"]: row["split"] for row in rows_of(Path(run, "split.csv"))}


def assert_same_answers(predictions, file):
    rows = rows_of(file)
    assert predictions.paths == [row["path"] for row in rows]
    expected = [[float(row[f"p_{name}"]) for name in predictions.classes] for row in rows]
    np.testing.assert_allclose(predictions.probabilities, expected, atol=2e-3)


def assert_same_split(result):
    stored = json.loads(Path("run/metrics.json").read_text())
    assert result.metrics["split"]["identity"] == stored["split"]["identity"]


def test_it_repeats_its_test_and_its_predictions():
    assert_same_answers(fibonet.test("run").predictions, "run/predictions.csv")
    assert_same_answers(
        fibonet.predict("run", ["data/no_lesion", "data/solid_lesion"]), "answers/predict.csv"
    )
    Path("data").rename("moved")
    assert_same_answers(fibonet.test("run", root="moved").predictions, "run/predictions.csv")


@pytest.mark.parametrize("inputs", [(), ["data"], ["data/no_lesion/p8", "data/solid_lesion/p9"]])
def test_it_explains_the_slices_that_it_knew(inputs):
    found = {row["path"].removeprefix("data/"): row for row in fibonet.gradcam("run", inputs=inputs).rows}
    for row in rows_of("answers/gradcam.csv"):
        assert found[row["path"]]["confidence"] == pytest.approx(float(row["confidence"]), abs=2e-3)


def test_it_continues_on_its_split():
    result = fibonet.fit(ckpt_path="run", trainer={"max_epochs": 26})
    assert_same_split(result)
    assert fibonet.test(result.folder).predictions.paths == result.predictions.paths


def test_it_cannot_teach_as_it_took_empty_masks_for_tumours(small_fit):
    with pytest.raises(fibonet.FibonetError, match="took 2 slices with empty masks for tumours"):
        small_fit(teacher="run")


def test_an_ensemble_on_it_reads_as_it_did_but_learns_no_empty_mask():
    result = fibonet.ensemble(
        extractors=["run"], classifiers=["linear"], data={"root": "data", "split_file": "run/split.csv"}
    )
    assert {entry["version"] for entry in result.metrics["preprocessing"].values()} == {1}
    assert parts_of(result.folder) == parts_of("run") | dict.fromkeys(EMPTY_MASKS, "excluded")
    np.testing.assert_allclose(
        fibonet.test(result.folder).predictions.probabilities, result.predictions.probabilities, atol=1e-5
    )


@pytest.mark.parametrize("began_with_empty_masks", [False, True])
def test_a_series_of_ensembles_on_it_keeps_its_splits(monkeypatch, began_with_empty_masks):
    rows = write_phantoms(Path("other"), patients_a_class=5, slices=2, size=64)
    Image.new("L", (64, 64)).save("other/masks/solid_lesion/P0019_1.png")
    settings = {"extractors": ["run"], "classifiers": ["linear"], "data": {"root": rows, "repeats": 2}}
    with monkeypatch.context() as patch:
        if began_with_empty_masks:
            patch.setattr(Source, "with_true_labels", lambda self, manifest: manifest)
        whole = fibonet.ensemble(output="series", **settings)
    Path("series/metrics.json").unlink()
    shutil.rmtree(max(Path("series").glob("repeat-*")))
    assert fibonet.ensemble(output="series", **settings).metrics["split"] == whole.metrics["split"]
    assert (parts_of("series")["images/solid_lesion/P0019_1.png"] != "excluded") == began_with_empty_masks


def test_a_series_continues_with_the_version_that_it_began_with(small_fit, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "preprocessing_version", lambda run: 1)
        whole = small_fit(output="series", **{"data.repeats": 2})
    Path("series/metrics.json").unlink()
    shutil.rmtree(max(Path("series").glob("repeat-*")))
    assert fibonet.fit(ckpt_path="series").metrics["split"] == whole.metrics["split"]


def test_its_external_test_has_no_empty_mask():
    rows = write_phantoms(Path("other"), patients_a_class=5, slices=2, size=64)
    Image.new("L", (64, 64)).save("other/masks/solid_lesion/P0019_1.png")
    result = fibonet.test("run", root=rows, class_map={"dark_lesion": None, "ring_lesion": None})
    assert [path for path in result.predictions.paths if "P0019" in path] == [
        "images/solid_lesion/P0019_0.png"
    ]


def test_a_new_run_on_its_split_file_reads_as_today(small_fit):
    result = small_fit(**{"data.split_file": "run/split.csv"})
    old = {row["path"]: row["split"] for row in rows_of("run/split.csv") if "scout" not in row["path"]}
    old |= {f"solid_lesion/p{patient}/flipped.dcm": "excluded" for patient in (3, 7)}
    context = {scan.path: "excluded" for scan in Source("data").load().scans if scan.is_context}
    assert {row["path"]: row["split"] for row in rows_of(result.folder / "split.csv")} == old | context
    assert len(old) == 30 and sum("#" in path for path in context) == 20
    with pytest.raises(fibonet.FibonetError, match="one at a time"):
        fibonet.gradcam(["run", result.folder], inputs="data/no_lesion/p0/flipped.dcm")
