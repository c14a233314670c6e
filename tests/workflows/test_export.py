import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

import fibonet
from fibonet.data.phantoms import draw_phantom
from fibonet.errors import FibonetError
from fibonet.inference.exported import OnnxPredictor
from fibonet.models import Backbone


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
        [sys.executable, "-c", code, "predict", exported, scan, "--outlines", "out"],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.count("_lesion\t")) == (0, 1)
    assert Image.open(f"out/{scan.name}").size == Image.open(scan).size


def maps_of(run, size):
    images = [draw_phantom("solid_lesion", patient, size=size)[0] for patient in range(100, 103)]
    return np.concatenate([maps for _, maps in fibonet.load_predictor(run, "cpu").locate_images(images)])


def test_its_second_output_is_the_runs_tumour_map(trained, exported):
    assert [output.name for output in onnx.load(exported).graph.output] == ["probabilities", "outlines"]
    assert maps_of(exported, 32).shape == (3, 32, 32)
    np.testing.assert_allclose(maps_of(exported, 32), maps_of(trained.folder, 32), atol=1e-4)


def test_a_series_with_flip_averaging_gives_its_mean_map(quick_fit):
    settings = {"data.repeats": 2, "model.flip_average": True, "trainer.max_epochs": 1}
    series = quick_fit(**settings).folder
    each = [maps_of(run, 32) for run in series.glob("repeat-*")]
    np.testing.assert_allclose(maps_of(fibonet.export(series), 32), np.mean(each, axis=0), atol=1e-4)


@pytest.mark.parametrize(("name", "size"), [("resnet18", 64), ("test_vit", 160)])
def test_a_backbone_with_a_locator_is_exported(phantoms, name, size):
    run = fibonet.fit(
        model={"network": Backbone(name, pretrained=False)},
        data={"root": phantoms, "image_size": size},
        trainer={"max_epochs": 1, "limit_train_batches": 1, "accelerator": "cpu"},
        gradcam={"scans": 0},
        score_test=False,
    ).folder
    np.testing.assert_allclose(maps_of(fibonet.export(run), size), maps_of(run, size), atol=1e-3)


def test_a_file_whose_outlines_differ_is_not_kept(trained, tmp_path, monkeypatch):
    locate = OnnxPredictor.locate_images

    def shifted(self, images):
        return ((probabilities, maps + 0.01) for probabilities, maps in locate(self, images))

    monkeypatch.setattr(OnnxPredictor, "locate_images", shifted)
    with pytest.raises(FibonetError, match="differs from torch"):
        fibonet.export(trained.folder, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_without_a_locator_there_is_one_output_and_no_outline(quick_fit, phantoms, tmp_path):
    run = quick_fit(**{"model.locate": False, "trainer.max_epochs": 1}).folder
    file, scan = fibonet.export(run), next(phantoms.parent.glob("images/*/*.png"))
    assert [output.name for output in onnx.load(file).graph.output] == ["probabilities"]
    for model in (run, file):
        assert fibonet.predict(model, scan, tmp_path / "out.csv").tumour_found is None
        assert (tmp_path / "out.csv").read_text().splitlines()[0].endswith(",unfamiliar")
        with pytest.raises(FibonetError, match=r"no locator.*--finder shipped"):
            fibonet.predict(model, scan, outlines=tmp_path / "masks")
    assert not (tmp_path / "masks").exists()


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
