"""Copies that were augmented: by their pixels, by their names, and under false patients."""

import base64
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

import fibonet
from fibonet.data.cohort import Cohort
from fibonet.data.grouping import previews
from fibonet.data.grouping.copies import copies_across, find_copies
from fibonet.data.grouping.copy_names import source_names
from fibonet.data.grouping.false_patients import with_believable_patients
from fibonet.data.grouping.fingerprints import are_copies, plain_part, sketches
from fibonet.data.grouping.previews import Previews
from fibonet.data.grouping.registration import LANDMARKS
from fibonet.data.manifests.manifest import Manifest, Scan
from fibonet.data.manifests.source import Source
from fibonet.data.phantoms import CLASSES, draw_phantom
from fibonet.data.preprocessing import Preprocessing, preview
from fibonet.data.splitting.plan import SplitPlan

SMOOTH = Image.Resampling.BICUBIC


def noisy(image):
    noise = np.random.default_rng(0).normal(0, 5, image.size[::-1])
    return Image.fromarray((image + noise).clip(0, 255).astype(np.uint8))


ALTERATIONS = {
    "turned": lambda image: image.rotate(137, SMOOTH),
    "mirrored and turned": lambda image: ImageOps.mirror(image).rotate(-12, SMOOTH),
    "cropped": lambda image: image.crop((8, 20, 108, 120)).resize((200, 200)),
    "shifted": lambda image: image.rotate(0, translate=(14, -9)),
    "sheared": lambda image: image.transform(
        image.size, Image.Transform.AFFINE, (1, 0.2, -12, 0, 1, 0), SMOOTH
    ),
    "padded": lambda image: ImageOps.expand(image, (40, 10, 5, 30), fill=255),
    "all at once": lambda image: noisy(ImageEnhance.Brightness(image.rotate(25, SMOOTH)).enhance(0.8)).crop(
        (10, 5, 122, 117)
    ),
}


def phantom(patient):
    return Image.fromarray(draw_phantom(CLASSES[patient % 4], patient)[0])


def previews_of(images):
    files = [io.BytesIO() for _ in images]
    for image, file in zip(images, files, strict=True):
        image.save(file, "JPEG", quality=85)
    return Previews([preview(file.getvalue()) for file in files])


@pytest.fixture(scope="module")
def sources():
    return [phantom(patient) for patient in range(4 * len(ALTERATIONS))]


@pytest.fixture(scope="module")
def altered(sources):
    return [[*ALTERATIONS.values()][number // 4](image) for number, image in enumerate(sources)]


def test_each_copy_joins_its_source_and_no_stranger(sources, altered):
    copies, count = find_copies(previews_of(sources + altered)), len(sources)
    assert len(set(copies.plain_sets)) == 2 * count
    np.testing.assert_array_equal(copies.sets[:count], copies.sets[count:])
    assert len(set(copies.sets)) == count


def test_another_set_and_a_checkpoint_know_the_same_copies(sources, altered):
    met, new = previews_of(sources[::2]), previews_of(altered)
    expected = [-1 if number % 2 else number // 2 for number in range(len(sources))]
    of_new, of_met = copies_across(new, met)
    assert (of_new.tolist(), of_met.tolist()) == (expected, list(range(0, len(sources), 2)))
    known = are_copies(new, sketches(met, range(len(met.heads))))
    assert known.tolist() == [source >= 0 for source in expected]


def test_white_padding_makes_no_copies_of_strangers(sources):
    padded = [ImageOps.expand(image, 60, fill=255) for image in sources[:12]]
    sets = find_copies(previews_of([*padded, padded[0].resize((200, 200))])).sets
    assert (len(set(sets)), sets[0]) == (12, sets[-1])


def test_stored_landmarks_keep_their_meaning():
    """The file has the sketches of phantoms 0 to 3, as checkpoint format 4 stores them."""
    stored = (Path(__file__).parent / "stored_sketches.txt").read_text().split()
    turned = previews_of([ALTERATIONS["mirrored and turned"](phantom(patient)) for patient in range(6)])
    assert are_copies(turned, stored).tolist() == [True] * 4 + [False] * 2
    assert not are_copies(turned, list(map(plain_part, stored))).any()


def test_a_sketch_is_the_same_for_detail_and_its_negative():
    """So no point's brightness can be read from the grid."""
    noise = np.random.default_rng(0).integers(256, size=(96, 96), dtype=np.uint8)
    both = sketches(previews_of([Image.fromarray(noise), Image.fromarray(255 - noise)]), [0, 1])
    first, second = (np.frombuffer(base64.b64decode(s.removeprefix(plain_part(s))), LANDMARKS) for s in both)
    assert np.unpackbits(first["unlike"] ^ second["unlike"]).mean() < 0.1


@pytest.mark.parametrize("size", [(1, 1), (300, 2), (40, 40)])
def test_blank_and_odd_images_are_no_copy_of_a_scan(size):
    ramp = Image.linear_gradient("L").resize(size)
    sets = find_copies(previews_of([Image.new("L", size), ramp, phantom(0)])).sets
    assert sets[2] not in sets[:2]


@pytest.mark.parametrize(
    ("first", "second", "are_one"),
    [
        (f"a/y1_jpg.rf.{'0a' * 16}.jpg", f"a/y1_jpg.rf.{'1b' * 16}.jpg", True),
        (f"a/Y1_JPG_jpg.rf.{'0a' * 16}.jpg", "a/Y1.JPG", True),
        (f"a/y1_jpg.rf.{'0a' * 16}.jpg", f"a/y11_jpg.rf.{'0a' * 16}.jpg", False),
        (f"a/1_jpg.rf.{'0a' * 16}.jpg", f"b/1_jpg.rf.{'1b' * 16}.jpg", False),
        ("a/a_original_7.png_123e4567-e89b-12d3-a456-426614174000.png", "a/7.png", True),
        ("a/s12_aug3.png", "a/s12_rot_-90_flip.png", True),
        ("a/s12 - Copy (2).png", "a/s12.png", True),
        ("a/flipped_s12.png", "a/s12.png", True),
        ("a/glioma_aug_1.png", "a/glioma_aug_2.png", False),
        ("a/aug_0001.png", "a/0001.png", False),
        ("a/glioma (1).png", "a/glioma (2).png", False),
        ("a/one/1.png", "a/two/1.png", False),
    ],
)
def test_names_that_give_the_source_away(first, second, are_one):
    names = source_names([Scan(path, label=path[0]) for path in (first, second)])
    assert (bool(names[0]) and names[0] == names[1]) == are_one


def test_a_name_that_a_whole_class_shares_is_no_source():
    assert set(source_names([Scan(f"t1_aug_{number}.png", "a") for number in range(100)])) == {""}


def guessed(patients):
    scans = [Scan(f"{row}.png", "a", patient) for row, patient in enumerate(patients)]
    return Manifest(Path(), scans, patients_from="the folder names", patients_guessed=True)


def test_patients_who_share_many_copies_are_one_or_none():
    def believed(patients, sets):
        return [scan.patient for scan in with_believable_patients(guessed(patients), np.array(sets)).scans]

    assert believed("aAbBcC", [0, 0, 1, 1, 2, 2]) == list("aabbcc")
    assert believed("aabbcc", [0, 1, 1, 2, 2, 0]) == [""] * 6
    assert believed("abcdefghijkl", [0, *range(11)]) == list("abcdefghijkl")


def test_batches_of_copies_are_no_patients_and_no_copy_crosses_the_split(tmp_path):
    for patient in range(20):
        for copy in range(3):
            file = (
                tmp_path
                / "ab"[patient % 2]
                / f"{patient % 2}-{(patient // 2 + copy) % 10}"
                / f"{patient}.png"
            )
            file.parent.mkdir(parents=True, exist_ok=True)
            phantom(patient).rotate(13 * copy, SMOOTH).save(file)
    cohort = Cohort(Source(str(tmp_path)).load(), Preprocessing(32))
    assert "are not believed: 60 of their 60 scans" in cohort.manifest.notes[-1]
    parts = SplitPlan().draw(cohort).parts
    names = [Path(scan.path).name for scan in cohort.manifest.scans]
    assert len(set(zip(names, parts, strict=True))) == 20
    found = fibonet.audit(tmp_path)
    assert (found["patients"], found["copies"]["distinct_images"], found["copies"]["altered"]) == (
        None,
        20,
        40,
    )


@pytest.mark.parametrize("kind", ["series", "sweep"])
def test_what_began_under_the_earlier_rule_goes_on_with_its_splits(kind, tmp_path, monkeypatch):
    for patient in range(16):
        (folder := tmp_path / "scans" / "ab"[patient % 2]).mkdir(parents=True, exist_ok=True)
        for copy in range(2):
            phantom(patient).rotate(70 * copy, SMOOTH).save(folder / f"{copy}{patient}.png")
    Path("grid.yaml").write_text("method: grid\nparameters: {model.lr: {values: [0.001, 0.002]}}")
    settings = {
        "data": {"root": tmp_path / "scans", "image_size": 32, "folds": 2 if kind == "series" else None},
        "model.network.init_args": {"blocks": 6, "light": True},
        "trainer": {"max_epochs": 1, "accelerator": "cpu"},
        "gradcam.scans": 0,
        "output": "run",
    }
    with monkeypatch.context() as earlier:
        earlier.setattr(previews, "VERSION", previews.EARLIER_VERSION)
        begun = fibonet.fit(**settings) if kind == "series" else fibonet.sweep("grid.yaml", 1, **settings)

    if kind == "series":
        Path("run/metrics.json").unlink()
        split = fibonet.fit(**settings).metrics["split"]
        assert (split["identity"], split["grouping_version"]) == (begun.metrics["split"]["identity"], 2)
        assert "misses cropped or rotated copies" in " ".join(split["caveats"])
    else:
        assert [trial["error"] for trial in fibonet.sweep("grid.yaml", 2, **settings).table] == [None, None]
