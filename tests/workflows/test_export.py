import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

import fibonet
from fibonet.errors import FibonetError


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    return fibonet.export(trained.folder, tmp_path_factory.mktemp("onnx") / "model.onnx")


def test_it_answers_as_the_run_does(trained, exported, phantoms, repository):
    ours, theirs = (fibonet.predict(run, phantoms.parent / "images") for run in (exported, trained.folder))
    np.testing.assert_allclose(ours.probabilities, theirs.probabilities, atol=1e-4)
    assert (ours.classes, ours.unfamiliar) == (theirs.classes, theirs.unfamiliar)
    assert not any(str(path).encode() in exported.read_bytes() for path in (repository, phantoms.parent))


@pytest.mark.parametrize("module", ["torch", "fibonet.data.cohort"])
def test_predicting_with_it_imports_nothing_slow(exported, phantoms, module):
    code = f"import sys; from fibonet.cli.main import main; sys.exit(main() or {module!r} in sys.modules)"
    scan = next(phantoms.parent.glob("images/*/*.png"))
    done = subprocess.run(
        [sys.executable, "-c", code, "predict", exported, scan], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.count("_lesion\t")) == (0, 1)


def test_what_is_no_scan_is_marked(trained, exported, phantoms, tmp_path):
    noise = np.random.RandomState(0).randint(256, size=(200, 200), dtype=np.uint8)
    for name, pixels in {
        "photo": load_sample_image("flower.jpg"),
        "blank": 0 * noise,
        "noise": noise,
    }.items():
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    for run in (trained.folder, exported):
        assert fibonet.predict(run, tmp_path, "out.csv").unfamiliar == [True] * 3
    held_out = [phantoms.parent / path for path in trained.predictions.paths]
    assert np.mean(fibonet.predict(exported, held_out).unfamiliar) < 0.15


def test_errors(trained, exported, tmp_path):
    with pytest.raises(FibonetError, match="a new file"):
        fibonet.export(trained.folder, exported)
    with pytest.raises(FibonetError, match="Score the run"):
        fibonet.test(exported)
    (tmp_path / "cut.onnx").write_bytes(exported.read_bytes()[:9999])
    with pytest.raises(FibonetError, match=r"cut\.onnx is damaged"):
        fibonet.load_predictor(tmp_path / "cut.onnx")
