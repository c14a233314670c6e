import csv
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.base import clone

import fibonet
from fibonet.ensembles.extractors import FeatureExtractor
from fibonet.errors import FibonetError
from fibonet.features.embedding import NetworkExtractor
from fibonet.models import Backbone, Fibonacci


def tiny(**options):
    return FeatureExtractor("test_resnet", pretrained=False, image_size=32, accelerator="cpu", **options)


@pytest.fixture
def files(phantoms):
    return sorted(phantoms.parent.glob("images/*/*.png"))[:6]


@pytest.fixture
def embedded(monkeypatch, tmp_path):
    """The size of each batch that goes through a network, from an empty cache."""
    monkeypatch.setenv("FIBONET_CACHE", str(tmp_path / "cache"))
    sizes, embed = [], NetworkExtractor.embed
    monkeypatch.setattr(
        NetworkExtractor,
        "embed",
        lambda extractor, images: sizes.append(len(images)) or embed(extractor, images),
    )
    return sizes


def test_the_documented_example_embeds_each_scan_once(repository, phantoms, embedded):
    shutil.copytree(phantoms.parent / "images", "my_scans")
    (example,) = re.findall(r"```python\n(.*?)```", (repository / "docs/ensembles.md").read_text(), re.DOTALL)
    names = {"tiny": tiny}
    exec(example.replace('fibonet.FeatureExtractor("resnet18.a1_in1k")', "tiny()"), names)
    assert len(names["scores"]) == 5 and np.isfinite(names["scores"]).all()
    assert sum(embedded) == len(names["files"]) == 80


def test_it_gives_the_vectors_of_an_ensemble(phantoms, trained, embedded):
    extractors = [{"name": "test_resnet", "pretrained": False}, str(trained.folder)]
    data = {"root": phantoms, "image_size": 32, "crop": True}
    fibonet.ensemble(data=data, extractors=extractors, classifiers=["knn"], accelerator="cpu")
    with (trained.folder / "split.csv").open() as table:
        files = [phantoms.parent / row["path"] for row in csv.DictReader(table) if row["split"] == "train"]
    embedded.clear()
    checkpoint = next(trained.folder.rglob("*.ckpt"))
    runs = [FeatureExtractor(run, accelerator="cpu") for run in (trained.folder, str(trained.folder))]
    for transformer in (tiny(crop=True), *runs):
        assert len(transformer.transform(files)) == len(files)
    assert not embedded
    assert FeatureExtractor(checkpoint).fit().seen_["train"]


@pytest.mark.parametrize(
    "transformer",
    [
        tiny(),
        FeatureExtractor(Backbone("torchvision/squeezenet1_1", pretrained=False), image_size=32),
        FeatureExtractor(Fibonacci(blocks=6, light=True), image_size=32),
    ],
    ids=["name", "backbone", "fibonacci"],
)
def test_clones_and_pickles_compute_the_same(transformer, files, monkeypatch, tmp_path):
    fitted, state = clone(transformer), torch.get_rng_state()
    vectors = fitted.fit_transform(files)
    assert vectors.shape[0] == len(files) and vectors.dtype == np.float32
    assert torch.equal(state, torch.get_rng_state())
    for number, other in enumerate([clone(fitted), pickle.loads(pickle.dumps(fitted))]):
        monkeypatch.setenv("FIBONET_CACHE", str(tmp_path / str(number)))
        np.testing.assert_allclose(other.transform(files), vectors, atol=1e-6)


def test_rows_follow_the_files_however_they_are_given(files):
    transformer = tiny().fit()
    vectors, names = transformer.transform(files), np.array(files, str)
    np.testing.assert_array_equal(transformer.transform(names[[3, 0, 3]]), vectors[[3, 0, 3]])
    np.testing.assert_array_equal(transformer.transform(names[:, None]), vectors)
    np.testing.assert_array_equal(transformer.transform(iter(files)), vectors)


@pytest.mark.parametrize("given", ["scan.png", [], np.zeros((2, 8, 8)), [None], [["a.png", "b.png"]]])
def test_only_a_list_of_files_is_taken(given):
    with pytest.raises(FibonetError, match="paths of scan files"):
        tiny().transform(given)


@pytest.mark.parametrize("name", ["broken.png", "absent.png"])
def test_an_unreadable_file_is_named(name, files):
    Path("broken.png").write_text("no image")
    with pytest.raises(FibonetError, match=rf"(?s)Cannot read 1 image.*{name}"):
        tiny().transform([*files, name])


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        ("resnet_18", {}, "resnet_18"),
        ("runs/absent", {}, "does not exist"),
        ("runs/absent", {"image_size": 32}, "its own weights and preprocessing"),
        (Fibonacci(), {"pretrained": False}, "its own weights"),
        (torch.nn.Identity(), {}, "cannot be the network"),
    ],
)
def test_wrong_arguments_show_in_fit(network, options, message):
    transformer = FeatureExtractor(network, **options)
    with pytest.raises(FibonetError, match=message):
        transformer.fit()
