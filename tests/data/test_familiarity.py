import csv
import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fibonet
from fibonet.data.familiarity import VERSION, Familiarity, traits
from fibonet.data.phantoms import CLASSES, draw_phantom
from fibonet.data.preprocessing import Preprocessing
from fibonet.inference.loading import load_predictor
from fibonet.readers.pictures import as_float_image

STORED = Path(__file__).parents[1] / "stored/format-3"


def scans(patients, size=96):
    return [draw_phantom(CLASSES[patient % 4], patient, size=size)[0] for patient in patients]


def with_bright_fluid(image):
    """The ventricles and dark lesions turn bright, as in T2."""
    inside = np.zeros(image.shape, bool)
    third = len(image) // 3
    inside[third:-third, third:-third] = True
    return np.where(inside & (image < 80), 200, image).astype(np.uint8)


def marks(familiarity, images):
    return familiarity.unfamiliar(np.array([*map(traits, images)]))


@pytest.fixture(scope="module")
def fitted():
    return Familiarity.fit(scans(range(120)), scans(range(120, 160)))


@pytest.fixture(scope="module")
def script(repository):
    return runpy.run_path(repository / "scripts/false_alarms.py")


@pytest.mark.parametrize(
    "preprocessing", [Preprocessing(32), Preprocessing(96), Preprocessing(130, crop=True)]
)
def test_it_passes_new_patients_and_marks_another_contrast(preprocessing):
    def prepared(images):
        return [preprocessing.image(as_float_image(image)) for image in images]

    familiarity = Familiarity.fit(prepared(scans(range(120))), prepared(scans(range(120, 160))))
    new = scans(range(160, 260))
    assert marks(familiarity, prepared(new)).mean() <= 0.08
    assert marks(familiarity, prepared(map(with_bright_fluid, new))).mean() >= 0.9


def test_the_contrast_marks_what_the_appearance_passes(fitted):
    other = [*map(with_bright_fluid, scans(range(160, 200)))]
    earlier = replace(fitted, version=1, contrast=None)
    assert marks(fitted, other).mean() - marks(earlier, other).mean() > 0.5


@pytest.mark.filterwarnings("error")
def test_images_without_a_head_are_marked(fitted):
    black = np.zeros((96, 96), np.uint8)
    speck, line, hollow = black.copy(), black.copy(), black + 255
    speck[40, 40], line[0], hollow[3:-3, 3:-3] = 255, 255, 0
    noise = np.random.default_rng(0).integers(256, size=black.shape, dtype=np.uint8)
    images = [black, black + 255, speck, line, hollow, noise]
    assert np.isfinite([*map(traits, images)]).all()
    assert marks(fitted, images).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("training", [scans([0]), scans([0, 1]), [np.zeros((96, 96), np.uint8)] * 3])
def test_it_is_fitted_on_very_little(training):
    familiarity = Familiarity.fit(training, scans([2]))
    json.dumps(vars(familiarity), allow_nan=False)
    assert not marks(familiarity, scans([2])).any()


def test_no_input_gives_no_mark(fitted):
    assert marks(fitted, []).shape == (0,)


def test_it_is_stored_as_small_plain_values(fitted):
    text = json.dumps(vars(fitted))
    assert Familiarity(**json.loads(text)) == fitted
    assert fitted.version == VERSION
    assert len(text) < 80_000


def test_a_newer_version_is_refused(fitted):
    with pytest.raises(fibonet.FibonetError, match="Upgrade fibonet"):
        replace(fitted, version=VERSION + 1)


@pytest.mark.parametrize(("size", "expected"), [(32, 1.4663), (96, 1.3655), (200, 1.9358)])
def test_the_traits_that_stored_models_rest_on_do_not_change(size, expected):
    found = traits(draw_phantom("ring_lesion", 3, size=size)[0])
    assert found @ np.cos(np.arange(len(found))) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("model", ["model.onnx", "ensemble", "regions", "student"])
def test_a_stored_model_repeats_its_marks(model):
    with (STORED / "answers" / model).with_suffix(".csv").open() as file:
        expected = [row["unfamiliar"] == "true" for row in csv.DictReader(file)]
    assert load_predictor(STORED / model).answer([STORED / "data"]).unfamiliar == expected


def test_a_stored_ensembles_statistics_are_judged_by_version_1():
    stored = json.loads((STORED / "ensemble/model/model.json").read_text())
    familiarity = Familiarity(**stored["data"]["familiarity"])
    assert familiarity.version == 1
    # As release 0.3 marks them.
    assert np.flatnonzero(~marks(familiarity, scans(range(40), 32))).tolist() == [3, 4, 5, 7, 19, 39]


def test_development_and_test_trials_share_no_held_out_group(script):
    groups = np.repeat(np.arange(40), 3)
    labels = np.tile(["T1", "T1C+", "T2"], 40)
    found = script["Scans"](groups[:, None], groups, labels)

    def scored_sets(development):
        study = script["Study"](Path(), Preprocessing(96), [0, 1], development)
        return list(study.sequences_of("phantoms", found, found.in_development_half()))

    tested = {
        group
        for scored_set in scored_sets(False)
        for rows in scored_set.tried.values()
        for group in rows.flat
    }
    seen = [
        rows
        for scored_set in scored_sets(True) + scored_sets(False)
        for rows in (scored_set.training, scored_set.validation)
    ]
    seen += [rows for scored_set in scored_sets(True) for rows in scored_set.tried.values()]
    assert len(tested) == 20
    assert tested.isdisjoint(np.concatenate(seen).flat)


def test_a_model_of_one_sequence_marks_the_others(script, real_data):
    study = script["Study"](real_data, Preprocessing(96), [0, 1, 2], development=False)
    others = study.brain_44_kinds()["Other sequences"]
    shares = []
    for training, validation, held_out in study.splits("cheng"):
        familiarity = Familiarity.of_traits(training.traits, validation.traits)
        shares.append([familiarity.unfamiliar(rows).mean() for rows in (held_out.traits, others)])
    false_alarms, marked = np.mean(shares, axis=0)
    assert false_alarms <= 0.05
    assert marked >= 0.9
