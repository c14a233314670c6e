"""`fit --init` and `embed`."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import fibonet
from fibonet.cli.main import main
from fibonet.data.phantoms import CLASSES, draw_phantom
from fibonet.inference.loading import load_network

BRIEFLY = {"trainer": {"max_epochs": 1, "accelerator": "cpu"}, "gradcam.scans": 0}


def rows_of(file):
    with Path(file).open() as text:
        return list(csv.DictReader(text))


def test_a_run_goes_on_with_new_classes_and_tests_nothing_that_it_has_learnt(trained, phantoms):
    learnt = [row["path"] for row in rows_of(trained.folder / "split.csv") if row["split"] == "train"][::2]
    for number in range(48):
        (folder := Path("next", "ab"[number % 2], f"P{number}")).mkdir(parents=True)
        if number < 16:
            Image.open(phantoms.parent / learnt[number]).transpose(0).save(folder / "old.png")
        else:
            Image.fromarray(draw_phantom(CLASSES[number % 2], 500 + number)[0]).save(folder / "new.png")
    # At a rate of 0 the weights stay as they began.
    result = fibonet.fit(init=trained.folder, data={"root": "next"}, model={"lr": 0}, output="run", **BRIEFLY)

    old, new = load_network(trained.folder), load_network("run")
    assert (new.classes, new.preprocessing.size, old.locates, new.locates) == (["a", "b"], 32, True, False)
    theirs = dict(old.network.body.named_parameters())
    assert len(theirs) == len(list(new.network.parameters())) - 2
    for name, weights in theirs.items():
        torch.testing.assert_close(new.network.get_parameter(name), weights)
    assert {row["split"] for row in rows_of("run/split.csv") if "old" in row["path"]} == {"train"}
    assert "an earlier run has seen them" in " ".join(result.metrics["notes"])

    shutil.copytree(phantoms.parent / "images", "first")
    names = dict.fromkeys(CLASSES, "a")
    with pytest.raises(fibonet.FibonetError, match="no image that the run has not met"):
        fibonet.test("run", "first", class_map=names)


def test_another_network_cannot_take_the_weights(trained, phantoms):
    with pytest.raises(fibonet.FibonetError, match="do not fit this network"):
        fibonet.fit(init=trained.folder, data={"root": phantoms}, **{"model.network.init_args.blocks": 7})


def test_the_vectors_are_what_the_head_reads(trained, phantoms):
    folder = phantoms.parent / "images" / CLASSES[0]
    for name in ("v.csv", "v.npz", "v.npy"):
        assert main(["embed", str(trained.folder), str(folder), "--output", name]) == 0
    stored, rows = np.load("v.npz"), rows_of("v.csv")
    assert [row.pop("path") for row in rows] == stored["paths"].tolist() == sorted(map(str, folder.iterdir()))
    np.testing.assert_array_equal(np.array([[*row.values()] for row in rows], np.float32), stored["vectors"])
    np.testing.assert_array_equal(np.load("v.npy"), stored["vectors"])

    predictor = load_network(trained.folder)
    images = np.stack([predictor.preprocessing.image(Path(path).read_bytes()) for path in stored["paths"]])
    logits = predictor.network(torch.from_numpy(images)[:, None] / 255)
    torch.testing.assert_close(predictor.network.head(torch.from_numpy(stored["vectors"])), logits)


def test_embed_writes_nothing_for_bad_input_and_replaces_nothing(trained, phantoms):
    Path("cut.png").write_bytes(b"\x89PNG")
    with pytest.raises(fibonet.FibonetError, match=r"cut\.png"):
        fibonet.embed(trained.folder, [phantoms.parent / "images" / CLASSES[0], "cut.png"], "v.npy")
    assert not Path("v.npy").exists()
    with pytest.raises(fibonet.FibonetError, match="a new file"):
        fibonet.embed(trained.folder, "cut.png", phantoms)
