"""A user's network: its head, and classes that share a name."""

import importlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import fibonet
from fibonet.data.preprocessing import Preprocessing
from fibonet.errors import FibonetError
from fibonet.features.embedding import NetworkExtractor
from fibonet.models import Abiwinanda, Architecture, Backbone, BrainMRNet, Fibonacci
from fibonet.models.probing import head_of

SOURCE = """
from dataclasses import dataclass
from torch import nn
from fibonet.models import Architecture

@dataclass
class Twin(Architecture):
    def build(self, num_classes):
        return nn.Sequential(nn.Flatten(), nn.Linear(1024, 8), nn.{}(), nn.Linear(8, num_classes))
"""


class HeadFirst(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.classifier, self.hidden, self.unused = nn.Linear(6, classes), nn.Linear(1024, 6), nn.Linear(6, 6)

    def forward(self, images):
        return self.classifier(self.hidden(images.flatten(1)).relu())


class HeadFirstArchitecture(Architecture):
    def build(self, num_classes):
        return HeadFirst(num_classes)


class WronglyDeclared(HeadFirst):
    def get_classifier(self):
        return self.hidden


@pytest.fixture
def define_twin(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def define(module, activation):
        (tmp_path / f"{module}.py").write_text(SOURCE.format(activation))
        importlib.invalidate_caches()
        monkeypatch.delitem(sys.modules, module, raising=False)
        return importlib.import_module(module).Twin

    yield define
    Architecture._known["Twin"].clear()


def fit(network, phantoms):
    data = {"root": phantoms, "image_size": 32}
    return fibonet.fit(model={"network": network}, data=data, trainer={"max_epochs": 1}, gradcam={"scans": 0})


@pytest.mark.parametrize(
    "architecture", [Fibonacci(), Abiwinanda(), BrainMRNet(), Backbone("resnet10t", False)]
)
def test_our_networks_declare_their_head(architecture):
    network = architecture.assemble(3, 32)
    assert network.get_submodule(head_of(network, 32)) is network.get_classifier()
    assert all(layer.training for layer in network.modules())


def test_the_features_are_those_that_give_the_logits():
    network = HeadFirst(2)
    images = np.random.default_rng(0).integers(256, size=(3, 32, 32), dtype=np.uint8)
    extractor = NetworkExtractor(
        "mine", HeadFirstArchitecture(), Preprocessing(32), torch.device("cpu"), False, network.state_dict()
    )
    expected = network.hidden(torch.from_numpy(images).flatten(1) / 255).relu().detach()
    np.testing.assert_allclose(extractor.embed(images), expected, atol=1e-5)


def test_a_stored_extractor_keeps_the_layer_that_its_classifier_learnt_from(tmp_path):
    network = HeadFirst(2)
    network.unused = nn.Identity()
    torch.save(network.state_dict(), tmp_path / "key.pt")
    plain = {"name": "mine", "key": "key", "bf16": False, "preprocessing": {"size": 32}}
    plain["network"] = {"name": "HeadFirstArchitecture", "options": {}}
    extractor = NetworkExtractor.load(plain, tmp_path, torch.device("cpu"), False)
    expected = network(torch.zeros(1, 1, 32, 32)).detach()
    np.testing.assert_allclose(extractor.embed(np.zeros((1, 32, 32), np.uint8)), expected, atol=1e-6)


@pytest.mark.parametrize(
    "network",
    [
        WronglyDeclared(2),
        nn.Sequential(nn.Flatten(), nn.Linear(1024, 3), nn.LogSoftmax(1)),
        nn.Sequential(nn.Conv2d(1, 3, 32), nn.Flatten()),
    ],
)
def test_a_network_without_a_linear_head_has_no_features(network):
    with pytest.raises(FibonetError, match="get_classifier"):
        head_of(network, 32)


def test_each_namesake_loads_its_own_runs(define_twin, phantoms):
    twins = define_twin("first", "ReLU"), define_twin("second", "Tanh")
    for twin, result in [(twin, fit(twin(), phantoms)) for twin in twins]:
        assert type(fibonet.load_predictor(result.folder).checkpoint.architecture) is twin
    with pytest.raises(FibonetError, match=r"any of first\.Twin, second\.Twin"):
        Architecture.from_plain({"name": "Twin", "options": {}})


def test_a_moved_class_opens_its_runs_and_a_changed_one_does_not(define_twin, phantoms):
    result = fit(define_twin("first", "ReLU")(), phantoms)
    ensemble = fibonet.ensemble(extractors=[str(result.folder)], classifiers=["knn"], data={"root": phantoms})
    assert json.loads(Path(ensemble.folder, "model/model.json").read_text())["extractors"][0]["probe"]
    new_scan = phantoms.parent / "masks/ring_lesion/P0002_0.png"

    Architecture._known["Twin"].clear()
    define_twin("moved", "ReLU")
    np.testing.assert_allclose(
        fibonet.test(result.folder).predictions.probabilities, result.predictions.probabilities, atol=1e-6
    )
    define_twin("moved", "Sigmoid")
    for run in (result, ensemble):
        with pytest.raises(FibonetError, match="trained with another Twin"):
            fibonet.predict(run.folder, new_scan)
