import json
import shutil

import pytest
import torch
from PIL import Image

import fibonet
from fibonet.data.phantoms import draw_phantom
from fibonet.errors import FibonetError


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*.*")}


def test_a_lone_checkpoint_repeats_the_runs_scores(trained, tmp_path):
    checkpoint = shutil.copy(trained.folder / "checkpoints/best.ckpt", tmp_path)
    for part, command in (("val", fibonet.validate), ("test", fibonet.test)):
        assert (
            command(checkpoint).metrics[part]["confusion_matrix"] == trained.metrics[part]["confusion_matrix"]
        )


def test_scoring_leaves_a_finished_run_as_it_is(trained, tmp_path):
    before = snapshot(trained.folder)
    fibonet.test(trained.folder / "checkpoints/last.ckpt")
    fibonet.test(trained.folder, output=tmp_path)
    with pytest.raises(FibonetError, match="finished"):
        fibonet.validate(trained.folder, output=trained.folder)
    assert snapshot(trained.folder) == before
    assert {file.name for file in tmp_path.iterdir()} == {
        "metrics.json",
        "predictions.csv",
        "patients.csv",
        "split.csv",
        "report.html",
        "figures",
    }


def test_a_test_set_left_alone_is_scored_later(quick_fit):
    result = quick_fit(score_test=False)
    assert "test" not in result.metrics
    assert not (result.folder / "predictions.csv").exists()
    scores = fibonet.test(result.folder).metrics["test"]
    assert json.loads((result.folder / "metrics.json").read_text()) == result.metrics | {"test": scores}
    assert (result.folder / "predictions.csv").exists()


def test_moved_data_is_still_the_runs_own_and_changed_data_is_not(quick_fit, phantoms, tmp_path):
    root = shutil.copytree(phantoms.parent, tmp_path / "first")
    result = quick_fit(**{"data.root": root, "trainer.max_epochs": 1})
    moved = root.rename(tmp_path / "second")
    assert fibonet.test(result.folder, root=moved).metrics["split"] == result.metrics["split"]

    moved.rename(root)
    Image.new("L", (64, 64)).save(root / result.predictions.paths[0])
    for given in (None, root):
        with pytest.raises(FibonetError, match="1 of the run's 16 test images"):
            fibonet.test(result.folder, root=given)


def test_other_data_is_matched_by_name_without_the_images_seen(trained, phantoms, tmp_path):
    def save(image, patient, name):
        (tmp_path / "Ring_Lesion" / patient).mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / "Ring_Lesion" / patient / name, quality=90)

    for patient in range(500, 505):
        save(Image.fromarray(draw_phantom("ring_lesion", patient)[0]), f"P{patient}", "0.png")
    for file in (phantoms.parent / "images/ring_lesion").glob("*_0.png"):
        if f"images/ring_lesion/{file.name}" not in trained.predictions.paths:
            # A copy of a seen image gives its patient away, whose other scan must go too.
            save(Image.open(file), file.stem, "copy.jpg")
            save(
                Image.fromarray(draw_phantom("ring_lesion", 700 + int(file.stem[1:5]))[0]),
                file.stem,
                "other.png",
            )
    (tmp_path / "no_lesion/P600").mkdir(parents=True)
    Image.fromarray(draw_phantom("no_lesion", 600)[0]).save(tmp_path / "no_lesion/P600/0.png")
    result = fibonet.test(trained.folder, root=tmp_path)
    assert result.metrics["split"]["images"] == {"test": 6, "excluded": 16}
    assert result.predictions.labels == ["ring_lesion"] * 5 + ["no_lesion"]

    (tmp_path / "Ring_Lesion").rename(tmp_path / "cyst")
    with pytest.raises(FibonetError, match="lacks: cyst"):
        fibonet.test(trained.folder, root=tmp_path)
    mapped = fibonet.test(trained.folder, root=tmp_path, class_map={"cyst": "ring_lesion", "no_lesion": None})
    assert mapped.predictions.labels == ["ring_lesion"] * 5
    assert mapped.metrics["split"]["left_out"] == {"seen": 8, "related": 8, "unmapped": 1}
    assert "pixel_matcher" in mapped.metrics["test"]


def test_a_set_that_shares_files_and_names_with_the_run_is_other_data(quick_fit, phantoms, tmp_path):
    first = shutil.copytree(phantoms.parent / "images", tmp_path / "first")
    run = quick_fit(**{"data.root": first, "data.patient_pattern": r"P\d+", "trainer.max_epochs": 1})
    assert fibonet.test(run.folder).metrics["test"]["intervals"] == run.metrics["test"]["intervals"]
    second = shutil.copytree(first, tmp_path / "second")
    Image.fromarray(draw_phantom("no_lesion", 900)[0]).save(second / "no_lesion/P900_0.png")
    for file in second.glob("*/*_1.png"):
        Image.open(file).rotate(45).save(file)
    result = fibonet.test(run.folder, root=second)
    assert result.predictions.paths == ["no_lesion/P900_0.png"]
    with pytest.raises(FibonetError, match="in the data folder"):
        fibonet.test(run.folder, output=first / "results")

    for patient in (901, 902):
        Image.fromarray(draw_phantom("no_lesion", patient)[0]).save(tmp_path / f"P1_{patient}.png")
    (tmp_path / "ids.csv").write_text("path,label,patient\nP1_901.png,no_lesion,a\nP1_902.png,no_lesion,b\n")
    assert fibonet.test(run.folder, root=tmp_path / "ids.csv").metrics["test"]["patients"]["count"] == 2


class Payload:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return shutil.os.mkdir, (str(self.folder),)


def test_cut_foreign_and_later_checkpoints_are_refused(trained, tmp_path):
    good, file = trained.folder / "checkpoints/best.ckpt", tmp_path / "x.ckpt"
    for write in (
        lambda: file.write_bytes(good.read_bytes()[:9999]),
        lambda: torch.save({"state_dict": {}}, file),
        lambda: torch.save({"fibonet": Payload(tmp_path / "ran")}, file),
    ):
        write()
        with pytest.raises(FibonetError, match=r"x\.ckpt is damaged"):
            fibonet.test(file)
    assert not (tmp_path / "ran").exists()

    later = torch.load(good, weights_only=True)
    later["fibonet"]["format_version"] += 1
    torch.save(later, file)
    with pytest.raises(FibonetError, match="Upgrade"):
        fibonet.test(file)
