import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

import fibonet
from fibonet.config.fit import FitConfig
from fibonet.errors import FibonetError
from fibonet.inference.checkpoint import read_checkpoint
from fibonet.runs.folder import RunFolder
from fibonet.training.teacher import Teacher

SMALL = {"data.image_size": 32, "model.network.init_args.blocks": 6, "model.network.init_args.light": True}


def student(teacher, epochs=2, **settings):
    brief = {"gradcam.scans": 0, "trainer.max_epochs": epochs, "trainer.accelerator": "cpu"}
    return fibonet.fit(teacher=teacher, **SMALL | brief | settings)


def weights(result):
    return read_checkpoint(result.folder / "checkpoints/last.ckpt").weights


def taught(teacher):
    data = FitConfig([f"--teacher={teacher}"]).instantiate().data
    Teacher(teacher, "cpu").teach(data, resumed=False)
    return data


@pytest.fixture(scope="module")
def teacher(quick_fit, tmp_path_factory):
    own = {"data.split_seed": 5, "data.image_size": 48, "model.flip_average": False, "trainer.max_epochs": 8}
    return quick_fit(output=tmp_path_factory.mktemp("teacher"), **own)


@pytest.fixture(scope="module")
def ensemble(phantoms, tmp_path_factory):
    return fibonet.ensemble(
        extractors=[{"name": "test_resnet", "pretrained": False, "image_size": 32}],
        classifiers=["knn"],
        data={"root": phantoms, "split": "random"},
        output=tmp_path_factory.mktemp("ensemble"),
        refit=False,
    )


def test_a_student_takes_the_data_and_the_split_and_then_stands_alone(teacher, tmp_path):
    copy = shutil.copytree(teacher.folder, tmp_path / "teacher")
    result = student(copy)
    shutil.rmtree(copy)
    assert (result.folder / "split.csv").read_bytes() == (teacher.folder / "split.csv").read_bytes()
    assert result.metrics["training"]["parameters"] == teacher.metrics["training"]["parameters"]
    again = fibonet.test(result.folder).predictions.probabilities
    np.testing.assert_allclose(again, result.predictions.probabilities, atol=1e-5)


@pytest.mark.parametrize("kind", ["teacher", "ensemble"])
def test_the_teacher_answers_for_each_training_scan(kind, request):
    folder = request.getfixturevalue(kind).folder
    data = taught(folder)
    rows = data.split.rows("train")
    expected = fibonet.load_predictor(folder).predict_files([data.manifest.files[row] for row in rows])
    assert data.teacher_outputs.rows.tolist() == rows
    np.testing.assert_allclose(data.teacher_outputs.answers, expected, atol=0.05)
    assert np.square(data.teacher_outputs.features).mean() == pytest.approx(1, abs=1e-3)


def test_each_image_of_a_batch_comes_with_its_own_teacher_outputs(teacher):
    data = taught(teacher.folder)
    data.augmentations = []
    places = {data.scans.images(row).tobytes(): place for place, row in enumerate(data.teacher_outputs.rows)}
    images, _, further = next(iter(data.train_dataloader()))
    features, answers = further["teacher_features"], further["teacher_answers"]
    own = [places[image.numpy().tobytes()] for image in images]
    np.testing.assert_array_equal(answers, data.teacher_outputs.answers[own])
    np.testing.assert_array_equal(features, data.teacher_outputs.features[own])


def test_a_refitted_ensemble_passes_on_nothing_of_the_validation_set(ensemble):
    refitted = fibonet.ensemble(ensemble.folder / "config.yaml", refit=True)
    result = student(refitted.folder)
    assert result.metrics["split"]["identity"] == ensemble.metrics["split"]["identity"]
    assert result.metrics["split"]["kind"] == "random"
    assert any("features alone" in note for note in result.metrics["notes"])
    without_answers = student(ensemble.folder, **{"model.teacher_answers": 0})
    torch.testing.assert_close(weights(result), weights(without_answers))


def test_a_student_knows_the_other_data_that_its_teachers_extractor_saw(teacher, tmp_path):
    for number, pixels in enumerate(
        np.random.default_rng(0).integers(256, size=(16, 32, 32), dtype=np.uint8)
    ):
        (tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "ab"[number % 2] / f"{number}.png")
    data = {"root": tmp_path, "split": "random"}
    between = fibonet.ensemble(extractors=[teacher.folder], classifiers=["knn"], data=data)
    first, last = (fibonet.load_predictor(own.folder).data for own in (teacher, student(between.folder)))
    assert set(first.sketches["train"]) < set(last.sketches["train"])


def test_a_teacher_of_no_weight_changes_nothing_and_each_term_changes_something(teacher, phantoms):
    alone = weights(student(None, **{"data.root": phantoms, "data.split_seed": 5}))["head.weight"]
    for answers, features in ((0, 0), (0.5, 0), (0, 1)):
        result = student(
            teacher.folder, **{"model.teacher_answers": answers, "model.teacher_features": features}
        )
        assert torch.allclose(weights(result)["head.weight"], alone, atol=1e-6) == (answers + features == 0)


def test_a_student_continues_only_with_a_teacher(teacher):
    first = student(teacher.folder).folder
    assert fibonet.fit(ckpt_path=first, trainer={"max_epochs": 3}).metrics["training"]["epochs"] == 3
    with pytest.raises(FibonetError, match="different teacher"):
        fibonet.fit(ckpt_path=first, teacher=None, trainer={"max_epochs": 3})


def test_each_run_of_a_series_teaches_its_own_fold(quick_fit):
    series = quick_fit(**{"data.folds": 2, "trainer.max_epochs": 1})
    result = student(series.folder, epochs=1)
    assert result.metrics["split"]["identity"] == series.metrics["split"]["identity"]
    for place, member in RunFolder(result.folder).members.items():
        assert member.split.read_bytes() == RunFolder(series.folder).member(place).split.read_bytes()


def test_scans_that_the_teacher_never_had_stay_out(quick_fit, phantoms, tmp_path):
    manifest = shutil.copytree(phantoms.parent, tmp_path / "data") / phantoms.name
    lines = manifest.read_text().splitlines()
    manifest.write_text("\n".join(lines[:-4]))
    earlier = quick_fit(**{"data.root": manifest, "trainer.max_epochs": 1})
    manifest.write_text("\n".join(lines))
    split = student(earlier.folder, epochs=1).metrics["split"]
    assert (split["identity"], split["images"]["excluded"]) == (earlier.metrics["split"]["identity"], 4)
    plan = {"method": "grid", "parameters": {"model.teacher_features": {"values": [1]}}}
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(plan | {"metric": {"name": "val/accuracy"}}))
    swept = fibonet.sweep(
        tmp_path / "sweep.yaml", teacher=earlier.folder, **SMALL | {"trainer.max_epochs": 1}
    )
    assert RunFolder(swept.best_run).read_metrics()["split"]["identity"] == split["identity"]
    manifest.write_text("\n".join(lines[:-6]))
    with pytest.raises(FibonetError, match=r"The teacher .* missing"):
        student(earlier.folder)


def test_a_leak_aware_split_that_is_asked_for_never_becomes_the_teachers_random_one(ensemble):
    with pytest.raises(FibonetError, match=r"data\.split is random"):
        student(ensemble.folder, data={"split": "grouped"})
    with pytest.raises(FibonetError, match=r"data\.split is random"):
        FitConfig(["--data.split=grouped", f"--teacher={ensemble.folder}"])


@pytest.mark.parametrize("flags", [[], ["--data.root=null", "--data.patient_pattern=null"]])
def test_a_student_inherits_text_as_it_was_written(teacher, flags):
    config = shutil.copytree(teacher.folder, Path("teacher")) / "config.yaml"
    written = {"root": str(Path("2024: é 🧠 #1").absolute()), "patient_pattern": r"[A-Z](\d+)"}
    settings = yaml.safe_load(config.read_text())
    settings["data"] |= written
    header = config.read_text().splitlines(keepends=True)[0]
    config.write_text(header + yaml.safe_dump(settings))
    inherited = FitConfig(["--teacher=teacher", *flags]).values.data
    assert {name: inherited[name] for name in written} == written


def test_what_cannot_teach_is_refused(teacher, repository, tmp_path):
    with pytest.raises(FibonetError, match=r"data\.split_seed is 5"):
        student(teacher.folder, **{"data.split_seed": 1})
    stored = repository / "tests/stored/format-3"
    for path in (tmp_path / "nothing", tmp_path, stored / "grades", stored / "model.onnx"):
        with pytest.raises(FibonetError, match="cannot teach"):
            student(path)
