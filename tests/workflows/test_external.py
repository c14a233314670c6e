"""An external score is of scans that the run has never met, and a user's test folder stays one."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import fibonet
from fibonet.data.cohort import Cohort
from fibonet.data.manifests.source import Source
from fibonet.data.phantoms import CLASSES, draw_phantom
from fibonet.data.preprocessing import Preprocessing
from fibonet.data.splitting.plan import SplitPlan, is_public_four_class_set

FOUR_CLASS_SIZES = {
    "no_tumor": (395, 105),
    "meningioma_tumor": (822, 115),
    "glioma_tumor": (826, 100),
    "pituitary_tumor": (827, 74),
}


def save(image, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    image.save(file)


def cohort_of(root):
    return Cohort(Source(str(root)).load(), Preprocessing(32))


@pytest.mark.parametrize("kind", ["network", "series", "ensemble"])
def test_copies_from_every_part_are_left_out_when_the_runs_data_is_gone(kind, quick_fit, phantoms, tmp_path):
    home = shutil.copytree(phantoms.parent, tmp_path / "home")
    if kind == "ensemble":
        run = fibonet.ensemble(method="sso_svd", data={"root": home, "image_size": 32})
    else:
        folds = 2 if kind == "series" else None
        run = quick_fit(**{"data.root": home, "data.folds": folds, "trainer.max_epochs": 1})
    for number, file in enumerate(sorted(home.glob("images/*/*.png"))):
        copy = ImageOps.mirror(Image.open(file)).rotate(17 * (number % 2), Image.Resampling.BICUBIC)
        save(copy, Path("other", file.parent.name, f"P{number}", "copy.png"))
    for patient, label in enumerate(CLASSES, start=700):
        save(Image.fromarray(draw_phantom(label, patient)[0]), Path("other", label, f"P{patient}", "new.png"))
    shutil.rmtree(home)

    for command in (fibonet.test, fibonet.validate):
        result = command(run.folder, root="other")
        assert [Path(path).name for path in result.predictions.paths] == ["new.png"] * 4
        assert result.metrics["split"]["left_out"] == {"seen": 80, "related": 0, "unmapped": 0}


def test_an_excluded_scan_counts_as_met_only_if_its_patient_was_used(quick_fit, tmp_path):
    rows = [(CLASSES[patient % 2], patient, "train") for patient in range(16)]
    rows += [(CLASSES[0], 100, "excluded"), (CLASSES[0], 101, "excluded")]
    lines = ["path,label,patient,split"]
    for label, number, split in rows:
        save(Image.fromarray(draw_phantom(label, number)[0]), tmp_path / f"{number}.png")
        lines.append(f"{number}.png,{label},{number % 100 if number == 100 else number},{split}")
    (tmp_path / "all.csv").write_text("\n".join(lines))
    (tmp_path / "rest.csv").write_text("\n".join([lines[0], *lines[-2:]]).replace("excluded", "test"))
    run = quick_fit(**{"data.root": tmp_path / "all.csv", "trainer.max_epochs": 1})
    assert fibonet.test(run.folder, root=tmp_path / "rest.csv").predictions.paths == ["101.png"]


@pytest.mark.parametrize("sizes", [dict.fromkeys(FOUR_CLASS_SIZES, (12, 7)), FOUR_CLASS_SIZES])
def test_own_pictures_under_the_four_class_sets_names_keep_their_test_folder(sizes):
    generator = np.random.default_rng(0)
    for label, counts in sizes.items():
        for folder, count in zip(("Training", "Testing"), counts, strict=True):
            for number in range(count):
                noise = Image.fromarray(generator.integers(256, size=(32, 32), dtype=np.uint8))
                save(noise, Path("scans", folder, label, f"{number}.png"))
    cohort = cohort_of("scans")
    # Seeking copies among 3,000 pictures of noise would only take time.
    vars(cohort)["groups"] = list(range(len(cohort.keys)))
    tested = [cohort.manifest.scans[row].path for row in SplitPlan().draw(cohort).rows("test")]
    assert tested == sorted(
        file.relative_to("scans").as_posix() for file in Path("scans").glob("Testing/*/*")
    )


def test_the_public_set_is_known_under_other_names_but_not_with_another_test_folder(real_data):
    for number, label in enumerate(FOUR_CLASS_SIZES):
        for old, new in (("Training", "train"), ("Testing", "test")):
            Path("scans", new).mkdir(parents=True, exist_ok=True)
            Path("scans", new, f"class {number}").symlink_to(real_data / "brain-4" / old / label)
    assert is_public_four_class_set(cohort_of("scans"))

    Path("scans/test/class 0").unlink()
    for number in range(105):
        save(
            Image.fromarray(draw_phantom("no_lesion", number, size=32)[0]),
            Path(f"scans/test/class 0/{number}.png"),
        )
    assert not is_public_four_class_set(cohort_of("scans"))
