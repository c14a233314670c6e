"""Time every command from outside, on a small input and on one ten times as large.

python scripts/benchmark_commands.py
"""

import argparse
import os
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import pydicom
from measuring import phantom_folder, python

from fibonet.data.phantoms import CLASSES, draw_phantom
from fibonet.evaluation.wording import as_markdown

SIZE, SLICES = 256, 30


def hospital(root: Path, patients: int) -> None:
    """Each patient as a DICOM series, and as a label volume of BraTS's size."""
    for number in range(patients):
        label, generator = CLASSES[number % 2 * 2], np.random.default_rng(number)
        pixels, mask = draw_phantom(label, number, size=SIZE)
        (folder := root / "dicom" / label / f"P{number}").mkdir(parents=True)
        for place in range(SLICES):
            data = pydicom.Dataset()
            data.update(
                {"PatientID": f"P{number}", "SeriesInstanceUID": f"1.2.{number}", "InstanceNumber": place}
            )
            data.SOPClassUID = pydicom.uid.MRImageStorage
            data.set_pixel_data(
                pixels + generator.integers(9, size=pixels.shape, dtype=np.uint16), "MONOCHROME2", 16
            )
            data.save_as(folder / f"IM{place}", enforce_file_format=True)
        labels = np.zeros((SIZE, SIZE, 155), np.uint8)
        labels[mask > 0, 60:90] = generator.choice(
            [1, 2, 4], (np.count_nonzero(mask), 30), p=generator.dirichlet([2] * 3)
        )
        (folder := root / "brats" / ("HGG", "LGG")[number % 2]).mkdir(parents=True, exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(labels, np.eye(4)), folder / f"P{number}_seg.nii.gz")


def commands(scans: Path, work: Path) -> dict[str, list[object]]:
    run, briefly = work / "run", ["--data.root", scans, "--trainer.max_epochs", 1]
    small = "--extractors=[mobilenetv2_100.ra_in1k]"
    return {
        "audit": ["audit", scans, "--output", work / "audit"],
        "audit, DICOM": ["audit", work / "dicom"],
        "fit, one epoch": ["fit", *briefly, "--output", run],
        "test": ["test", run],
        "predict": ["predict", run, scans, "--output", work / "a.csv"],
        "predict, DICOM": ["predict", run, work / "dicom", "--output", work / "a.csv"],
        "export": ["export", run],
        "predict, ONNX": ["predict", run / "model.onnx", scans, "--output", work / "a.csv"],
        "predict, ONNX, one scan": ["predict", run / "model.onnx", next(scans.glob("*/*"))],
        "gradcam": ["gradcam", run, "--output", work / "heat"],
        "sweep, one such trial": [
            "sweep",
            "sweeps/fibonacci",
            "--count",
            1,
            "--output",
            work / "sweep",
            *briefly,
        ],
        "ensemble, one extractor": ["ensemble", "--data.root", scans, small, "--output", work / "deep"],
        "ensemble, SSO and SVD": [
            "ensemble",
            "--data.root",
            scans,
            "--method=sso_svd",
            "--output",
            work / "sso",
        ],
        "compare": ["compare", run, work / "deep", work / "sso", "--output", work / "compared"],
        "descriptors": ["descriptors", work / "brats", "--labels", 2017, "--output", work / "cases.csv"],
        "grade": ["grade", "--data.root", work / "cases.csv", "--output", work / "grades"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=300, help="of the small input")
    images, rows = parser.parse_args().images, {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FIBONET_CACHE"] = f"{scratch}/cache"
        for count in (images, 10 * images):
            hospital(work := Path(scratch, str(count)), count // SLICES)
            for name, arguments in commands(phantom_folder(Path(scratch), count, SIZE), work).items():
                measured = python("-m", "fibonet", *arguments)
                row = rows.setdefault(name, {"command": name})
                row[f"{count:,} images"] = f"{measured.seconds:.1f} s, {measured.peak_gb:.1f} GB"
    print(as_markdown(list(rows.values())))


if __name__ == "__main__":
    main()
