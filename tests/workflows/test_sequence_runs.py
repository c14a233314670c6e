"""Every command on pictures whose channels are sequences."""

import csv
import shutil
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
from PIL import Image

import fibonet
from fibonet import Classifier, FeatureExtractor, ScanDataModule
from fibonet.data.cohort import Cohort
from fibonet.data.context import context_of
from fibonet.data.phantoms import draw_phantom
from fibonet.inference.loading import load_predictor
from fibonet.tables import write_table
from fibonet.training.finder import outline_training_scans
from fibonet.training.starting_point import read_starting_point
from fibonet.training.teacher import Teacher

CPU = torch.device("cpu")
BACKBONE = {"name": "test_resnet", "pretrained": False}


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Each patient has a slice whose lesion shows in blue alone, and one beside the lesion."""
    folder, rows = tmp_path_factory.mktemp("sequences"), []
    for patient in range(12):
        label = ("dark_lesion", "solid_lesion")[patient % 2]
        for level, shown in enumerate((label, "no_lesion")):
            red, (blue, mask) = (
                draw_phantom("no_lesion", patient, level, 48)[0],
                draw_phantom(shown, patient, level, 48),
            )
            green = np.where(red > 30, 255 - red, 0).astype(np.uint8)
            names = f"{patient}-{level}.png", f"{patient}-{level}_mask.png"
            for name, pixels in zip(names, (np.dstack([red, green, blue]), mask), strict=True):
                Image.fromarray(pixels).save(folder / name)
            rows.append((*names, label, f"P{patient}"))
    write_table(folder / "manifest.csv", ("path", "mask", "label", "patient"), rows)
    return folder / "manifest.csv"


@pytest.fixture(scope="module")
def files(scans):
    return sorted(scans.parent.glob("*-0.png"))


@pytest.fixture(scope="module")
def run(quick_fit, scans, tmp_path_factory):
    settings = {"data.root": scans, "trainer.max_epochs": 1, "gradcam.scans": 2}
    return quick_fit(output=tmp_path_factory.mktemp("run"), **settings).folder


@pytest.fixture(scope="module")
def ensemble(scans, tmp_path_factory):
    # Its nearest neighbour tells at once whether it has learnt a patient.
    settings = {"extractors": [BACKBONE], "classifiers": {"knn": {"n_neighbors": 1}}, "accelerator": "cpu"}
    data = {"root": scans, "image_size": 32}
    return fibonet.ensemble(data=data, output=tmp_path_factory.mktemp("ensemble"), bf16=False, **settings)


def test_training_draws_each_sequence_above_the_heat(run):
    sizes = [Image.open(run / "gradcam" / f"{name}.png").size for name in ("scans", "epoch-0001", "outlines")]
    assert sizes == [(256, 3 * 128), (256, 128), (256, 128)]


def test_a_grey_run_is_explained_beside_one_with_sequences_as_it_is_alone(run, trained, files):
    both = fibonet.gradcam([trained.folder, run], "both", files[:1], arrays=True, accelerator="cpu")
    (alone,) = fibonet.gradcam(trained.folder, inputs=files[:1], accelerator="cpu").rows
    assert all(both.rows[0][name] == alone[name] for name in ("confidence", "fall_hottest", "fall_random"))
    assert both.rows[1]["confidence"] == pytest.approx(fibonet.predict(run, files[:1]).probabilities.max())
    assert np.load(Path("both", both.rows[1]["arrays"]))["heat"].shape == (48, 48)
    # Three sequences, and each run's outline and heat map.
    assert Image.open("both/overview.png").width == 7 * 340


def test_a_stored_ensemble_keeps_the_sequences(ensemble, scans, files, monkeypatch, tmp_path):
    assert any("kept as sequences" in note for note in ensemble.metrics["notes"])
    monkeypatch.setenv("FIBONET_CACHE", str(tmp_path))
    answers = fibonet.predict(ensemble.folder, [scans.parent / path for path in ensemble.predictions.paths])
    np.testing.assert_allclose(answers.probabilities, ensemble.predictions.probabilities, atol=1e-5)

    def extractor(**options):
        return FeatureExtractor("test_resnet", pretrained=False, image_size=32, bf16=False, **options)

    vectors = fibonet.embed(ensemble.folder, files).vectors
    apart = np.hstack([extractor(sequences=name).transform(files) for name in ("red", "green", "blue")])
    np.testing.assert_allclose(vectors, apart, atol=1e-4)
    np.testing.assert_allclose(extractor().fit_transform(iter(files)), apart, atol=1e-4)


def test_validation_patients_are_answered_from_before_the_refit(ensemble):
    predictor = load_predictor(ensemble.folder, "cpu")
    cohort = Cohort(predictor.data.source.load(), predictor.preprocessing)
    train, val = (predictor.data.rows(part, cohort) for part in ("train", "val"))
    context = context_of(cohort, val)
    learnt, asked = (
        fibonet.embed(ensemble.folder, [cohort.manifest.files[row] for row in rows]).vectors
        for rows in (train, context)
    )
    nearest = np.linalg.norm(asked[:, None] - learnt, axis=2).argmin(axis=1)
    answers = [predictor.classes[number] for number in predictor.predict_rows(cohort, context).argmax(axis=1)]
    assert answers == [cohort.manifest.scans[train[index]].label for index in nearest]
    assert answers != [cohort.manifest.scans[row].label for row in context]


def test_a_run_teaches_a_grey_student_with_all_its_sequences(run, scans):
    data = ScanDataModule(root=scans, image_size=32, sequences="grey")
    Teacher(run, CPU).teach(data, resumed=False)
    rows, _, answers = data.teacher_outputs
    teacher = load_predictor(run, "cpu")
    teacher.model = teacher.network
    expected = teacher.predict_files([data.manifest.files[row] for row in rows])
    np.testing.assert_allclose(answers, expected, atol=0.02)


def test_a_finder_reads_its_own_sequences(run, scans, monkeypatch):
    shutil.copytree(scans.parent, "bare")
    with scans.open() as table:
        rows = [(row["path"], row["label"]) for row in csv.DictReader(table)]
    write_table(Path("bare/manifest.csv"), ("path", "label"), rows)
    for mask in Path("bare").glob("*_mask.png"):
        mask.unlink()
    maps = []
    monkeypatch.setattr("fibonet.training.finder.placed", lambda found, *_: maps.append(found) or found)
    data = ScanDataModule(root="bare/manifest.csv", image_size=32, sequences="grey")
    outline_training_scans(str(run), data, CPU)
    finder = load_predictor(run, "cpu")
    finder.model = finder.network
    first = data.manifest.files[data.split.rows("train")[0]]
    ((_, expected),) = finder.locate_images([finder.preprocessing.image(first.read_bytes())])
    np.testing.assert_allclose(maps[0], expected.reshape(8, 4, 8, 4).mean((1, 3)), rtol=0.05)


def test_a_grey_run_starts_one_with_sequences(trained, scans):
    start = read_starting_point(str(trained.folder))
    model = Classifier(network=start.architecture.without_locator)
    model.prepare_training(ScanDataModule(root=scans, image_size=32, sequences="red,blue"), start=start)
    grey, images = load_predictor(trained.folder, "cpu").network, torch.rand(2, 1, 32, 32)
    outlines = model.network.eval().locate(images.repeat(1, 2, 1, 1))[1]
    torch.testing.assert_close(outlines, grey.locate(images)[1], atol=1e-3, rtol=1e-3)


def test_a_checkpoint_brings_its_sequences_to_ones_own_trainer(run, scans):
    checkpoint, data = run / "checkpoints/best.ckpt", ScanDataModule(root=scans, sequences="grey")
    trainer = lightning.Trainer(accelerator="cpu", enable_progress_bar=False, logger=False)
    answers = torch.cat(trainer.predict(Classifier.load_from_checkpoint(checkpoint), datamodule=data))
    command = fibonet.predict(checkpoint, [scans.parent / path for path in data.predict_paths])
    np.testing.assert_allclose(answers, command.probabilities, atol=1e-5)
