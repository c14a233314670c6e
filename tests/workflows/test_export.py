import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_sample_image

import fibonet
from fibonet.data.phantoms import draw_phantom
from fibonet.data.preprocessing import Preprocessing
from fibonet.errors import FibonetError
from fibonet.inference.exported import OnnxPredictor
from fibonet.inference.preparation import prepared
from fibonet.models import Backbone
from fibonet.readers.pictures import as_float_stack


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


@pytest.fixture
def run_example(repository):
    """Runs the example of the manual on a model and a picture, and gives its probabilities."""
    (code,) = re.findall(r"```python\n(.*?)```", (repository / "docs/deploying.md").read_text(), re.DOTALL)
    assert len(list(filter(None, code.splitlines()))) <= 10
    imports = re.findall(r"^(?:import (\w+)(?:, (\w+))?|from (\w+))", code, re.MULTILINE)
    assert {name for names in imports for name in names if name} == {"json", "numpy", "onnxruntime", "PIL"}

    def run(model, pixels):
        Path("model.onnx").write_bytes(model.read_bytes())
        Image.fromarray(pixels).save("scan.png")
        exec(code, names := {})
        return names["probabilities"]

    return run


def picture(shape, patient=100):
    """A dim phantom, with another in each channel."""
    height, width, *channels = shape
    phantoms = [
        draw_phantom("ring_lesion", patient + n)[0] // (n + 2) for n in range(max(channels, default=1))
    ]
    return np.dstack([Image.fromarray(plane).resize((width, height)) for plane in phantoms]).reshape(shape)


@pytest.mark.parametrize("shape", [(32, 32), (20, 57), (701, 530)])
def test_the_manuals_example_answers_as_predict_does(trained, exported, run_example, shape):
    found = run_example(exported, picture(shape))
    np.testing.assert_allclose(found, fibonet.predict(trained.folder, "scan.png").probabilities, atol=1e-3)


def test_the_example_refuses_a_picture_that_it_would_clip(exported, run_example):
    with pytest.raises(AssertionError):
        run_example(exported, picture((40, 40)).astype(np.uint16) * 16)


@pytest.mark.parametrize("shape", [(64, 64), (30, 99), (411, 300), (90, 75, 3), (64, 64, 4)])
@pytest.mark.parametrize("blank", [None, 0, 77])
def test_the_files_preparation_is_the_runs(shape, blank):
    pixels = picture(shape)
    planes = np.atleast_3d(pixels).transpose(2, 0, 1)
    if blank is not None:
        planes[-1] = blank
    expected = Preprocessing(64, sequences=tuple("abcd"[: len(planes)])).image(as_float_stack(planes))
    differences = np.abs(prepared(torch.from_numpy(pixels)[None], 64)[0].numpy() - expected)
    assert differences.max() <= 1 and differences.mean() < 0.005


def test_an_image_that_is_prepared_already_stays_as_it_is():
    images = torch.from_numpy(Preprocessing(96).image(as_float_stack([picture((200, 170))])))[None]
    assert torch.equal(prepared(images, 96), images.float())


@pytest.fixture(scope="module")
def series(quick_fit, tmp_path_factory):
    """With sequences and flip averaging."""
    settings = {"data.repeats": 2, "data.sequences": "red,green,blue", "model.flip_average": True}
    run = quick_fit(output=tmp_path_factory.mktemp("series"), **settings, **{"trainer.max_epochs": 1}).folder
    return run, fibonet.export(run)


def test_sequences_are_exported_with_their_stand_ins(series, run_example):
    (run, file), pixels = series, picture((80, 70, 3))
    for present in ([1, 1, 1], [1, 0, 1]):
        found = run_example(file, pixels * np.array(present, np.uint8))
        ours, theirs = (fibonet.predict(model, "scan.png") for model in (file, run))
        np.testing.assert_allclose(found, theirs.probabilities, atol=1e-3)
        np.testing.assert_allclose(ours.probabilities, theirs.probabilities, atol=1e-5)
        assert ours.tumour_found == theirs.tumour_found


def maps_of(run, size):
    phantoms = [draw_phantom("solid_lesion", patient, size=size)[0] for patient in range(100, 103)]
    predictor = fibonet.load_predictor(run, "cpu")
    images = [predictor.preprocessing.image(as_float_stack([phantom])) for phantom in phantoms]
    return np.concatenate([maps for _, maps in predictor.locate_images(images)])


def test_its_second_output_is_the_runs_tumour_map(trained, exported):
    assert [output.name for output in onnx.load(exported).graph.output] == ["probabilities", "outlines"]
    assert maps_of(exported, 32).shape == (3, 32, 32)
    np.testing.assert_allclose(maps_of(exported, 32), maps_of(trained.folder, 32), atol=1e-4)


def test_a_series_with_flip_averaging_gives_its_mean_map(series):
    folder, file = series
    each = [maps_of(run, 32) for run in folder.glob("repeat-*")]
    np.testing.assert_allclose(maps_of(file, 32), np.mean(each, axis=0), atol=1e-4)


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


@pytest.fixture(scope="module")
def cropped_without_locator(quick_fit, tmp_path_factory):
    settings = {"model.locate": False, "data.crop": True, "trainer.max_epochs": 1}
    run = quick_fit(output=tmp_path_factory.mktemp("cropped"), **settings).folder
    return run, fibonet.export(run)


def test_the_file_of_a_run_that_crops_takes_no_raw_picture(cropped_without_locator, run_example):
    run, file = cropped_without_locator
    with pytest.raises(AssertionError):
        run_example(file, picture((32, 32)))
    (images,) = onnx.load(file).graph.input
    assert [axis.dim_value for axis in images.type.tensor_type.shape.dim[1:]] == [32, 32]
    ours, theirs = (fibonet.predict(model, "scan.png").probabilities for model in (file, run))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_without_a_locator_there_is_one_output_and_no_outline(cropped_without_locator, phantoms, tmp_path):
    (run, file), scan = cropped_without_locator, next(phantoms.parent.glob("images/*/*.png"))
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
