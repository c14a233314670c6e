import csv
import json
import shutil

import lightning
import numpy as np
import pytest
import torch
from PIL import Image

import fibonet
from fibonet.cli.main import main
from fibonet.data.splitting.splits import Split
from fibonet.errors import FibonetError


def rows_of(file):
    return list(csv.DictReader(file.open(encoding="utf-8")))


def coloured(file):
    """Where a picture is bluish, and where it is reddish."""
    red, _, blue = np.moveaxis(np.asarray(Image.open(file)).astype(int), 2, 0)
    return blue > red + 50, red > blue + 50


@pytest.fixture(scope="module")
def without_locator(quick_fit, tmp_path_factory):
    settings = {"data.crop": True, "data.image_size": 48, "trainer.max_epochs": 1, "gradcam.scans": 2}
    return quick_fit(**settings, **{"model.locate": False}, output=tmp_path_factory.mktemp("plain"))


def test_following_scans_changes_no_weight_and_reaches_the_report(quick_fit):
    settings = {"model.network.init_args.dropout": 0.3}
    plain, followed = quick_fit(**settings), quick_fit(**settings, **{"gradcam.scans": 5, "gradcam.every": 2})
    first, second = (
        torch.load(run.folder / "checkpoints/last.ckpt")["state_dict"] for run in (plain, followed)
    )
    assert all(first[name].equal(second[name]) for name in first)
    pictures = sorted((followed.folder / "gradcam").glob("*.png"))
    assert [file.stem for file in pictures] == ["epoch-0001", "epoch-0002", "epoch-0003", "outlines", "scans"]
    assert len({file.read_bytes() for file in pictures}) == 5
    assert set(json.loads((followed.folder / "gradcam/legend.json").read_text())["labels"]) == set(
        plain.metrics["classes"]
    )
    report = (followed.folder / "report.html").read_text()
    assert report.index("<th>Epoch 3") < report.index("<th>Outlines")
    labels = json.loads((followed.folder / "gradcam/legend.json").read_text())["labels"]
    true_outlines = np.hsplit(coloured(followed.folder / "gradcam/outlines.png")[0], 5)
    assert [tile.any() for tile in true_outlines] == [label != "no_lesion" for label in labels]
    assert not (plain.folder / "gradcam").exists()


def test_without_a_locator_there_is_no_found_outline(without_locator, tmp_path):
    assert {file.stem for file in without_locator.folder.glob("gradcam/*.png")} == {"epoch-0001", "scans"}
    explanation = fibonet.gradcam(without_locator.folder, tmp_path, count=1, arrays=True)
    assert explanation.summary["outlines"] is None
    assert np.load(tmp_path / explanation.rows[0]["arrays"]).files == ["heat"]


def test_without_validation_scans_nothing_is_followed(phantoms, tmp_path, monkeypatch):
    data, rows = fibonet.ScanDataModule(root=phantoms, image_size=32), Split.rows
    assert data.record.keys["train"]
    monkeypatch.setattr(Split, "rows", lambda self, *parts: [] if parts == ("val",) else rows(self, *parts))
    callback = fibonet.GradCAMCallback(layer="blocks.1", dirpath=tmp_path)
    quiet = {"logger": False, "enable_checkpointing": False, "limit_val_batches": 0}
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=1, callbacks=[callback], **quiet)
    trainer.fit(fibonet.Classifier(), datamodule=data)
    assert trainer.current_epoch == 1
    assert not (tmp_path / "gradcam").exists()


def test_a_wrong_layer_stops_the_run_before_training(quick_fit, tmp_path):
    with pytest.raises(FibonetError, match=r"'block\.1'.*blocks\.1"):
        quick_fit(output=tmp_path, gradcam={"scans": 2, "layer": "block.1"})
    assert not (tmp_path / "checkpoints").exists()


def test_runs_side_by_side_on_their_test_scans(trained, without_locator, tmp_path, capsys):
    assert main(["gradcam", str(trained.folder), str(without_locator.folder), "--output", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("Centre of the image", "Dice (95%", "Difference (95%"))
    for kind in ("png", "pdf"):
        names = {file.stem for file in tmp_path.glob(f"*.{kind}")}
        assert {"overview", "mistakes", "avg2max", "gallery-03-ring_lesion"} < names
    rows = [row for row in rows_of(tmp_path / "scans.csv") if row["run"] == trained.folder.name]
    assert [row["path"] for row in rows] == trained.predictions.paths
    assert [row["prediction"] for row in rows] == trained.predictions.predicted
    np.testing.assert_allclose(
        [float(row["confidence"]) for row in rows], trained.predictions.probabilities.max(axis=1), atol=1e-4
    )
    found = json.loads((tmp_path / "gradcam.json").read_text())["localisation"]
    peaks = [row["peak_in_tumour"] == "True" for row in rows if row["label"] != "no_lesion"]
    assert found["images"] == len(peaks)
    assert found["runs"][trained.folder.name]["peak_in_tumour"] == np.mean(peaks)
    with pytest.raises(FibonetError, match="already has"):
        fibonet.gradcam(trained.folder, tmp_path)


def test_scores_are_those_of_the_saved_arrays(trained, phantoms, tmp_path):
    summary = fibonet.gradcam(trained.folder, tmp_path, count=1, arrays=True).summary
    rows, dices = rows_of(tmp_path / "scans.csv"), []
    for row in (row for row in rows if row["label"] != "no_lesion"):
        true = np.asarray(Image.open(phantoms.parent / row["path"].replace("images", "masks"))) > 0
        with np.load(tmp_path / row["arrays"], allow_pickle=False) as saved:
            heat, found = saved["heat"], saved["tumour_probability"] > 0.3
        dices.append(2 * found[true].sum() / (found.sum() + true.sum()))
        assert float(row["dice"]) == pytest.approx(dices[-1])
        assert float(row["heat_share"]) == pytest.approx(heat[true].sum() / heat.sum())
    assert max(dices) > 0
    assert summary["outlines"]["runs"][trained.folder.name]["dice"] == pytest.approx(np.mean(dices))

    scores = summary["faithfulness"]["runs"][trained.folder.name]
    differences = [float(row["fall_hottest"]) - float(row["fall_random"]) for row in rows]
    low, high = scores["intervals"]["fall_difference"]
    assert scores["fall_difference"] == pytest.approx(np.mean(differences))
    assert low < scores["fall_difference"] < high


def test_sheets_name_the_outline_and_the_heat_map_apart(trained, tmp_path, monkeypatch):
    figures = {}
    monkeypatch.setattr(
        "fibonet.explain.figures.save_figure", lambda drawn, stem: figures.update({stem.name: drawn})
    )
    fibonet.gradcam(trained.folder, tmp_path, target="ring_lesion", method="hirescam", count=1)
    sheet = figures["gallery-04-solid_lesion"]
    scan, outline, heat = (text.get_text() for text in sheet.axes[0].texts)
    assert scan == "solid_lesion"
    assert outline in ("Found outline", "No tumour found")
    assert heat.startswith("HiResCAM heat map\nring_lesion")
    assert [text.get_text() for text in sheet.legends[0].texts] == ["True outline", "Found outline"]


def test_a_training_scan_shows_its_true_outline_but_is_not_scored(trained, phantoms, tmp_path):
    split = rows_of(trained.folder / "split.csv")
    path = next(row["path"] for row in split if (row["split"], row["label"]) == ("train", "dark_lesion"))
    (tmp_path / "in").mkdir()
    shutil.copy(phantoms.parent / path, tmp_path / "in/scan.png")
    shutil.copy(phantoms.parent / path.replace("images", "masks"), tmp_path / "in/drawn.png")
    (tmp_path / "in/one.csv").write_text("path,label,mask\nscan.png,dark_lesion,drawn.png\n")
    explanation = fibonet.gradcam(trained.folder, tmp_path / "out", tmp_path / "in/one.csv", colormap="Gray")
    (row,) = explanation.rows
    assert explanation.summary["localisation"] is None and "dice" not in row
    below_legend = coloured(tmp_path / "out" / row["outline_overlay"])[0][40:]
    assert below_legend.any()
    assert not np.any(coloured(tmp_path / "out" / row["overlay"]))


def test_arrays_need_a_folder(trained):
    with pytest.raises(FibonetError, match="Give --output"):
        fibonet.gradcam(trained.folder, arrays=True)


def test_an_unscored_test_set_is_left_alone(quick_fit):
    run = quick_fit(score_test=False, **{"trainer.max_epochs": 1}).folder
    held_out = {row["path"] for row in rows_of(run / "split.csv") if row["split"] == "val"}
    assert {row["path"] for row in fibonet.gradcam(run).rows} == held_out


def test_any_scan_for_a_chosen_class_in_its_own_proportions(trained, phantoms, tmp_path):
    scans = tmp_path / "scans"
    scans.mkdir()
    Image.open(next(phantoms.parent.glob("images/*/*.png"))).resize((150, 90)).save(scans / "=a.b.jpg")
    (scans / "broken.png").write_text("no image")
    with pytest.raises(FibonetError, match=r"(?s)broken\.png.*The other 1"):
        fibonet.gradcam(trained.folder, tmp_path / "out", scans, target="Ring lesion", arrays=True)
    (row,) = rows_of(tmp_path / "out/scans.csv")
    assert row["explained"] == "ring_lesion"
    assert Image.open(tmp_path / "out" / row["overlay"]).size == (150, 90)
    assert Image.open(tmp_path / "out" / row["outline_overlay"]).size == (330, 198)
    assert {array.shape for array in np.load(tmp_path / "out" / row["arrays"]).values()} == {(90, 150)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "glioma"}, "has no class 'glioma'"),
        ({"method": "cam"}, "Choose from gradcam"),
        ({"colormap": "virdis"}, "such as viridis"),
        ({"layer": "head"}, "gives no heat map"),
        ({"inputs": "nowhere"}, "nowhere: No such file"),
    ],
)
def test_errors_write_nothing(trained, tmp_path, options, message):
    with pytest.raises(FibonetError, match=message):
        fibonet.gradcam(trained.folder, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_only_unseen_scans_are_scored_and_a_mask_of_another_shape_is_named(trained, phantoms, tmp_path):
    data = shutil.copytree(phantoms.parent, tmp_path / "data")
    scored = fibonet.gradcam(trained.folder, inputs=data).summary["localisation"]["images"]
    assert scored == sum(
        row["split"] != "train" and row["label"] != "no_lesion"
        for row in rows_of(trained.folder / "split.csv")
    )
    Image.new("L", (64, 32), 255).save(data / trained.predictions.paths[0].replace("images", "masks"))
    with pytest.raises(FibonetError, match=r"masks/.*other proportions"):
        fibonet.gradcam(trained.folder, inputs=data / "manifest.csv")
