import csv
import shutil
import signal

import numpy as np
import pytest
import torch
from PIL import Image

import fibonet
from fibonet.cli.main import main
from fibonet.data.preprocessing import Preprocessing
from fibonet.errors import FibonetError
from fibonet.features import embedding
from fibonet.features.extractor import OrientedScan, VectorStore, extract, with_copies
from fibonet.models import Backbone

TINY = [{"name": name, "pretrained": False} for name in ("test_resnet", "test_efficientnet", "test_byobnet")]


@pytest.fixture(scope="module")
def quick(phantoms):
    def ensemble(**overrides):
        small = {
            "data.root": phantoms,
            "data.image_size": 32,
            "accelerator": "cpu",
            "extractors": TINY,
            "search.families": "none",
            "classifiers": {"svm_rbf": {"C": [1, 100]}, "knn": {"n_neighbors": [1, 3]}, "gaussian_nb": None},
        }
        return fibonet.ensemble(**small | overrides)

    return ensemble


@pytest.fixture
def embedded(monkeypatch):
    """The size of each batch that goes through a network."""
    sizes, embed = [], embedding.NetworkExtractor.embed
    monkeypatch.setattr(
        embedding.NetworkExtractor,
        "embed",
        lambda extractor, images: sizes.append(len(images)) or embed(extractor, images),
    )
    return sizes


def rows_of(file):
    return list(csv.DictReader(file.open()))


def test_a_run_repeats_its_predictions_anywhere(quick, phantoms, embedded, tmp_path, monkeypatch):
    settings = {"augment": 1, "data.crop": True, "search.treatments": ["none", "all"], "search.vote_on": 1}
    result = quick(**settings)
    assert len(rows_of(result.folder / "search.csv")) == 3 * (3 + 2 * 4 + 1) + 8
    assert all(
        title in (result.folder / "report.html").read_text()
        for title in ("Joined features", "Votes", "Inference time")
    )
    assert not list(result.folder.rglob("*.pkl"))

    embedded.clear()
    assert fibonet.ensemble(result.folder / "config.yaml").metrics["test"] == result.metrics["test"]
    assert not embedded

    monkeypatch.setenv("FIBONET_CACHE", str(tmp_path / "empty"))
    moved = shutil.copytree(result.folder, tmp_path / "moved")
    again = fibonet.predict(moved, [phantoms.parent / path for path in result.predictions.paths])
    assert embedded and not list((tmp_path / "empty").rglob("*.npy"))
    np.testing.assert_allclose(again.probabilities, result.predictions.probabilities, atol=1e-3)
    # The final model has learnt the validation scans, so these must be the earlier model's answers.
    assert (
        fibonet.validate(moved).metrics["val"]["accuracy"] == result.metrics["search"]["winner"]["accuracy"]
    )


def test_the_test_labels_change_no_choice(quick, phantoms, tmp_path):
    first = quick(**{"search.vote_on": 1})
    data = shutil.copytree(phantoms.parent, tmp_path / "data")
    rows, tested = rows_of(phantoms), set(first.predictions.paths)
    classes = first.metrics["classes"]
    with (data / "manifest.csv").open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(
            row | {"label": classes[classes.index(row["label"]) - (row["path"] in tested)]} for row in rows
        )
    # Tumours are now labelled no_lesion, so that class's empty masks would otherwise leave its scans out.
    relabelled = {"data.root": data, "data.split_file": first.folder / "split.csv", "data.slices": "all"}
    second = quick(**{"search.vote_on": 1} | relabelled)
    assert all(a != b for a, b in zip(first.predictions.labels, second.predictions.labels, strict=True))
    assert second.metrics["search"]["candidates"] == first.metrics["search"]["candidates"]
    np.testing.assert_array_equal(second.predictions.probabilities, first.predictions.probabilities)


def test_a_checkpoints_own_images_stay_out_of_the_held_out_sets(quick, trained):
    before = {row["path"]: row["split"] for row in rows_of(trained.folder / "split.csv")}
    same = quick(extractors=[str(trained.folder)])
    assert {row["path"]: row["split"] for row in rows_of(same.folder / "split.csv")} == before
    other = quick(extractors=[{"run": trained.folder}], **{"data.split_seed": 3, "data.split": "random"})
    pairs = {(before[row["path"]], row["split"]) for row in rows_of(other.folder / "split.csv")}
    assert not pairs & {("train", "val"), ("train", "test"), ("val", "test")}
    assert "Moved" in other.metrics["notes"][0]


def test_all_missing_weights_are_named_before_any_work(quick, embedded, tmp_path):
    absent = [{"name": "test_resnet", "weights_file": "absent.pth"}, "resnet_18"]
    with pytest.raises(FibonetError, match=r"(?s)2 of 3 extractors.*absent\.pth.*resnet_18"):
        quick(extractors=[TINY[0], *absent], output=tmp_path / "run")
    assert not embedded and not (tmp_path / "run").exists()


def test_extraction_continues_after_an_interruption_or_damage(phantoms, tmp_path, monkeypatch, embedded):
    monkeypatch.setenv("FIBONET_CACHE", str(tmp_path))
    network = Backbone("test_resnet", pretrained=False)
    extractor = embedding.NetworkExtractor("a", network, Preprocessing(32), torch.device("cpu"), False)
    extractor.batch_size = 4
    files = sorted(phantoms.parent.glob("images/*/*.png"))[:10]
    scans = [OrientedScan(file, bytes([number] * 15 + [0])) for number, file in enumerate(files)]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        add = VectorStore.add
        patch.setattr(VectorStore, "add", lambda *given: 1 / (2 - len(embedded)) and add(*given))
        extract(extractor, scans)
    vectors = extract(extractor, scans)
    assert embedded == [4, 4, 4, 2]
    for file in tmp_path.rglob("*.npy"):
        file.write_bytes(file.read_bytes()[:-4] + b"oops")
    np.testing.assert_allclose(extract(extractor, scans), vectors, atol=1e-6)


@pytest.mark.parametrize(
    ("number", "handler", "stop"),
    [
        (signal.SIGINT, signal.default_int_handler, KeyboardInterrupt),
        (signal.SIGTERM, signal.SIG_DFL, SystemExit),
    ],
)
def test_a_signal_stops_extraction_and_loses_nothing(
    number, handler, stop, phantoms, tmp_path, monkeypatch, embedded, caplog, request
):
    monkeypatch.setenv("FIBONET_CACHE", str(tmp_path))
    before = signal.signal(number, handler)
    request.addfinalizer(lambda: signal.signal(number, before))
    network = Backbone("test_resnet", pretrained=False)
    extractor = embedding.NetworkExtractor("a", network, Preprocessing(32), torch.device("cpu"), False)
    extractor.batch_size = 4
    files = sorted(phantoms.parent.glob("images/*/*.png"))[:10]
    scans = [OrientedScan(file, bytes([index] * 16)) for index, file in enumerate(files)]
    add = VectorStore.add

    def add_and_signal(*given):
        add(*given)
        signal.raise_signal(number)

    with monkeypatch.context() as patch, pytest.raises(stop) as stopped:
        patch.setattr(VectorStore, "add", add_and_signal)
        extract(extractor, scans)
    assert getattr(stopped.value, "code", 143) == 143 and signal.getsignal(number) == handler
    assert "Repeat the command" in caplog.text
    extract(extractor, scans)
    assert embedded == [4, 4, 2]


def test_the_copies_are_the_turns_and_flips(phantoms, tmp_path):
    file = next(phantoms.parent.glob("images/*/*.png"))
    image = np.asarray(Image.open(file))
    views = [np.rot90(side, turns) for side in (image, image[:, ::-1]) for turns in range(4)]
    extractor = embedding.NetworkExtractor(
        "a", Backbone("test_resnet", False), Preprocessing(64), torch.device("cpu"), False
    )
    scans = with_copies([OrientedScan(file, bytes(range(16)))], 7)
    for number, view in enumerate(views):
        Image.fromarray(view).save(tmp_path / f"{number}.png")
    expected = extract(
        extractor, [OrientedScan(tmp_path / f"{n}.png", bytes([200 + n] * 16)) for n in range(8)]
    )
    np.testing.assert_allclose(extract(extractor, scans), expected, atol=1e-5)


def test_the_region_system_under_folds(repository, phantoms, tmp_path, capsys):
    options = [
        "--data.folds=2",
        "--data.image_size=48",
        "--regions.iterations=10",
        f"--output={tmp_path}/run",
    ]
    assert (
        main(
            [
                "ensemble",
                f"--config={repository}/configs/ensemble/sso_svd.yaml",
                f"--data.root={phantoms}",
                *options,
            ]
        )
        == 0
    )
    assert "members alone: svm_linear" in capsys.readouterr().out
    scores = fibonet.test(tmp_path / "run").metrics["test"]
    assert list(scores["voters"]["scores"]) == ["svm_linear", "gaussian_nb", "knn", "vote"]
    assert scores["voters"]["scores"]["vote"]["sensitivity"] == scores["balanced_accuracy"]
    assert (tmp_path / "run/figures/regions.pdf").exists()

    (tmp_path / "broken.png").write_text("no image")
    with pytest.raises(FibonetError, match=r"(?s)broken\.png.*The other 20"):
        fibonet.predict(
            tmp_path / "run", [phantoms.parent / "images/no_lesion", tmp_path / "broken.png"], "out.csv"
        )


def test_real_scans_by_their_regions(real_data):
    scores = fibonet.ensemble(method="sso_svd", data={"root": real_data / "brain-2-small"}).metrics["test"]
    assert scores["voters"]["positive"] == "yes"
    assert scores["voters"]["scores"]["vote"]["sensitivity"] == scores["per_class"]["yes"]["recall"]
    assert scores["auc_macro"] > 0.6
