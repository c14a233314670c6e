"""Which pictures have sequences for channels, and how those are read and counted."""

import io
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

import fibonet
from fibonet import ScanDataModule
from fibonet.data.channels import are_sequences, lacks_a_sequence
from fibonet.data.phantoms import CLASSES, draw_phantom
from fibonet.data.preprocessing import Preprocessing
from fibonet.data.sequences import sequence_names
from fibonet.errors import FibonetError
from fibonet.readers.base import UnreadableImage
from fibonet.readers.pictures import as_float_stack, decode_channels

RGB = ("red", "green", "blue")


def grey(patient, label=None):
    return draw_phantom(label or CLASSES[patient % 4], patient, size=96)[0]


def encoded(picture, kind="PNG", **options):
    file = io.BytesIO()
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(file, kind, **options)
    return file.getvalue()


def contrasts(patient):
    """Tissues change their order of brightness, as they do between sequences."""
    scan = grey(patient)
    return np.dstack([scan, np.where(scan > 30, 255 - scan, 0), scan % 110 * 2]).astype(np.uint8)


def lesion_in_one_channel(patient):
    """Around the lesion, it is no more than a tinted scan."""
    healthy = grey(patient, "no_lesion")
    return (np.dstack([healthy, grey(patient, "solid_lesion"), healthy]) * [1, 0.8, 0.6]).astype(np.uint8)


def with_colour_noise(patient):
    noise = np.random.default_rng(patient).normal(0, 6, (96, 96, 3))
    return encoded((grey(patient)[..., None] + noise).clip(0, 255).astype(np.uint8), "JPEG", quality=60)


def tinted(patient):
    return encoded((grey(patient)[..., None] * [0.6, 0.8, 1.0]).astype(np.uint8))


def annotated(patient):
    picture = Image.fromarray(grey(patient)).convert("RGB")
    pen = ImageDraw.Draw(picture)
    pen.ellipse((30, 30, 60, 60), outline="red", width=2)
    pen.text((25, 62), "tumour", "yellow")
    return encoded(picture)


def with_palette(patient):
    return encoded(Image.fromarray(grey(patient)).convert("RGB").quantize(64))


def data_of(contents, **settings):
    for number, content in enumerate(contents):
        file = Path("scans", "ab"[number % 2], f"{number}.png")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return ScanDataModule(root="scans", image_size=48, split="random", **settings)


@pytest.mark.parametrize("draw", [with_colour_noise, tinted, annotated, with_palette])
def test_a_grey_scan_in_colour_stays_grey(draw):
    for patient in range(4):
        assert not are_sequences(np.dstack(decode_channels(draw(patient), 96)))


@pytest.mark.parametrize("draw", [contrasts, lesion_in_one_channel])
def test_true_sequences_are_kept(draw):
    assert data_of(encoded(draw(patient)) for patient in range(8)).preprocessing.sequences == RGB


def test_a_stray_figure_does_not_make_a_set_one_of_sequences():
    data = data_of([encoded(contrasts(0)), *(encoded(grey(patient)) for patient in range(1, 12))])
    assert data.scans.images([0]).shape == (1, 48, 48)
    assert any("differ in 1 of 12" in note for note in data.notes)


def test_missing_sequences_are_counted():
    scans = [contrasts(patient) for patient in range(12)]
    scans[0][..., 0] = 0
    scans[1][..., 2] = scans[1][..., 1]
    scans[2] = grey(2)
    assert any(note.startswith("3 of 12 scans lack") for note in data_of(map(encoded, scans)).notes)


def test_a_lesion_in_one_channel_is_no_missing_sequence():
    scan = contrasts(0)
    scan[..., :2] = lesion_in_one_channel(0)[..., :2]
    assert not lacks_a_sequence(scan)


def test_colours_are_picked_by_name_and_each_is_stretched_by_itself():
    scan = contrasts(0)
    alone = [Preprocessing(48).image(encoded(scan[..., channel])) for channel in (2, 0)]
    image = Preprocessing(48, sequences=("blue", "red")).image(encoded(scan))
    np.testing.assert_array_equal(image, np.dstack(alone))


def test_the_others_stand_in_for_a_blank_sequence():
    stack = as_float_stack([np.zeros((96, 96)), *contrasts(0).transpose(2, 0, 1)])
    image = Preprocessing(48, sequences=("t1", "t1ce", "t2", "flair")).image(stack)
    np.testing.assert_allclose(image[..., 0], image[..., 1:].mean(axis=2), atol=0.51)
    with pytest.raises(UnreadableImage, match="has 4 channels"):
        Preprocessing(48, sequences=("t1", "t2")).image(stack)


def test_deep_colour_keeps_its_levels_and_its_order():
    scan, preprocessing = contrasts(0), Preprocessing(48, sequences=RGB)
    # All in the low byte, which Pillow drops.
    deep = cv2.imencode(".png", scan[..., ::-1].astype(np.uint16))[1].tobytes()
    np.testing.assert_array_equal(preprocessing.image(deep), preprocessing.image(encoded(scan)))


def test_the_setting_is_read_as_users_write_it():
    assert (
        sequence_names("T1, t1CE;flair") == sequence_names(["t1", "t1ce", "FLAIR"]) == ["t1", "t1ce", "flair"]
    )
    assert sequence_names("Gray") == ["grey"]
    for wrong in ("t1,T1", "grey,red"):
        with pytest.raises(FibonetError, match="different names"):
            sequence_names(wrong)


def test_a_released_run_still_mixes_colours_to_grey(repository):
    shutil.copytree(repository / "tests/stored/format-3/run", "run")
    picture = Image.fromarray(contrasts(0))
    picture.save("colour.png")
    picture.convert("L").save("mixed.png")
    colour, mixed = fibonet.predict("run", ["colour.png", "mixed.png"]).probabilities
    np.testing.assert_allclose(colour, mixed, atol=1e-6)
