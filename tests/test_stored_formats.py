"""Runs that released versions wrote, on the phantoms stored beside them."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import fibonet
from fibonet.data.phantoms import draw_phantom


@pytest.fixture(params=sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda path: path.name)
def run(request):
    shutil.copytree(request.param, Path.cwd(), dirs_exist_ok=True)
    return Path("run")


def test_it_repeats_its_predictions(run):
    result = fibonet.test(run)
    with (run / "predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert result.predictions.paths == [row["path"] for row in rows]
    stored = [[float(row[f"p_{name}"]) for name in result.predictions.classes] for row in rows]
    np.testing.assert_allclose(result.predictions.probabilities, stored, atol=2e-3)


def test_it_is_compared_with_its_own_rescoring(run):
    comparison = fibonet.compare([run, fibonet.test(run, output="again").folder], output="out")
    assert comparison.differences[0]["accuracy"] == 0


def test_it_gets_test_scores_and_a_report_later(run):
    stored = json.loads((run / "metrics.json").read_text())
    accuracy = stored.pop("test")["accuracy"]
    (run / "metrics.json").write_text(json.dumps(stored))
    fibonet.test(run)
    assert f"Test accuracy {accuracy:.3f} (95%" in (run / "report.html").read_text()


def test_an_external_test_leaves_out_every_scan_that_it_has_met(run):
    for number, file in enumerate(Path("data").glob("*/**/*.png")):
        copy = Path("other", file.parts[1], f"{number}.png")
        copy.parent.mkdir(parents=True, exist_ok=True)
        ImageOps.mirror(Image.open(file)).save(copy)
    Image.fromarray(draw_phantom("no_lesion", 900)[0]).save("other/no_lesion/new.png")
    assert fibonet.test(run, root="other").predictions.paths == ["no_lesion/new.png"]


def test_without_its_data_it_still_knows_its_own_test_files(run):
    Path("data").rename("other")
    Image.fromarray(draw_phantom("no_lesion", 900)[0]).save("other/no_lesion/new.png")
    assert fibonet.test(run, root="other").predictions.paths == ["no_lesion/new.png"]


@pytest.mark.parametrize("data", [{}, {"split_file": "run/split.csv"}])
def test_it_continues_on_its_stored_split(run, data):
    stored = json.loads((run / "metrics.json").read_text())
    epochs = stored["training"]["epochs"] + 1
    result = fibonet.fit(ckpt_path=run / "checkpoints/last.ckpt", data=data, trainer={"max_epochs": epochs})
    assert result.metrics["split"]["identity"] == stored["split"]["identity"]
    assert result.metrics["training"]["epochs"] == epochs
    assert ("optimizer: adamw" in (result.folder / "config.yaml").read_text()) == (
        stored["format_version"] == 1
    )


def test_its_checkpoint_continues_alone_with_a_config_of_the_users(run):
    lines = (run / "config.yaml").read_text().splitlines()
    Path("mine.yaml").write_text(
        "\n".join(line for line in lines[1:] if not re.search("optimizer|image_size", line))
    )
    lone = shutil.copy(run / "checkpoints/last.ckpt", "lone.ckpt")
    assert (
        fibonet.fit("mine.yaml", ckpt_path=lone, trainer={"max_epochs": 41}).metrics["training"]["epochs"]
        == 41
    )


def test_it_refuses_to_continue_on_another_split(run):
    with pytest.raises(fibonet.FibonetError, match="different set of scans or split"):
        fibonet.fit(ckpt_path=run, data={"split": "random", "split_seed": 7}, trainer={"max_epochs": 99})


@pytest.mark.parametrize(
    ("model", "given"),
    [
        *((model, "data") for model in ("model.onnx", "ensemble", "regions", "student")),
        ("grades", "cases.csv"),
    ],
)
def test_the_other_kinds_of_model_repeat_their_answers(model, given):
    shutil.copytree(Path(__file__).parent / "stored/format-3", Path.cwd(), dirs_exist_ok=True)
    answers = fibonet.predict(model, given)
    with Path("answers", model).with_suffix(".csv").open() as file:
        stored = [[float(row[f"p_{name}"]) for name in answers.classes] for row in csv.DictReader(file)]
    np.testing.assert_allclose(answers.probabilities, stored, atol=2e-3)


def test_a_student_continues_with_its_teacher():
    shutil.copytree(Path(__file__).parent / "stored/format-3", Path.cwd(), dirs_exist_ok=True)
    result = fibonet.fit(ckpt_path="student", trainer={"max_epochs": 21})
    assert result.metrics["training"]["epochs"] == 21
    assert (result.folder / "split.csv").read_bytes() == Path("run/split.csv").read_bytes()


def test_a_locator_repeats_its_areas():
    shutil.copytree(Path(__file__).parent / "stored/format-4", Path.cwd(), dirs_exist_ok=True)
    with Path("areas.csv").open() as file:
        stored = {row["path"]: int(row["tumour_pixels"]) for row in csv.DictReader(file)}
    assert max(stored.values()) > 0
    np.testing.assert_allclose(fibonet.predict("run", list(stored)).tumour_pixels, [*stored.values()], atol=2)
