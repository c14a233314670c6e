import csv
import json
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import ModelPruning
from PIL import Image
from scipy.special import softmax
from sklearn.neighbors import KNeighborsClassifier

import fibonet
from fibonet.data.preprocessing import preview
from fibonet.errors import FibonetError
from fibonet.models import Architecture
from fibonet.training.classifier import Classifier


def rows(file):
    with file.open() as opened:
        return list(csv.DictReader(opened))


def stored(run, which="last"):
    return torch.load(run / "checkpoints" / f"{which}.ckpt", weights_only=True)


def same_weights(first, second):
    first, second = stored(first)["state_dict"], stored(second)["state_dict"]
    return all(torch.equal(first[name], second[name]) for name in first)


def test_the_run_folder(trained):
    run = trained.folder
    assert {file.relative_to(run).as_posix() for file in run.rglob("*.*")} == {
        *("config.yaml", "split.csv", "history.csv", "predictions.csv", "metrics.json", "report.html"),
        *("patients.csv", "checkpoints/best.ckpt", "checkpoints/last.ckpt"),
        *(
            f"figures/{name}.{kind}"
            for name in ("curves", "confusion", "roc", "reliability")
            for kind in ("png", "pdf")
        ),
    }
    split, predictions = rows(run / "split.csv"), rows(run / "predictions.csv")
    metrics = json.loads((run / "metrics.json").read_text())
    assert list(split[0]) == ["path", "label", "group", "split"]
    assert list(predictions[0]) == ["path", "label", "prediction", "confidence"] + [
        f"p_{name}" for name in metrics["classes"]
    ]
    assert [row["path"] for row in predictions] == [row["path"] for row in split if row["split"] == "test"]
    correct = sum(row["label"] == row["prediction"] for row in predictions)
    assert metrics["test"]["accuracy"] == correct / len(predictions)
    assert metrics == trained.metrics


def test_the_best_epoch_is_kept_and_the_last_is_saved(quick_fit):
    result = quick_fit(
        **{"trainer.max_epochs": 6, "trainer.precision": "32-true", "model.flip_average": False}
    )
    history = rows(result.folder / "history.csv")
    best = max(history, key=lambda row: (float(row["val/accuracy"]), -float(row["val/loss"])))
    assert result.metrics["training"]["epoch"] == int(best["epoch"])
    assert result.metrics["val"]["accuracy"] == pytest.approx(float(best["val/accuracy"]))
    assert stored(result.folder)["epoch"] == 5


def test_patient_scores_and_the_pixel_matcher(trained, phantoms):
    by_patient = defaultdict(list)
    for path, row in zip(trained.predictions.paths, trained.predictions.probabilities, strict=True):
        by_patient[path.rpartition("_")[0]].append(row)
    right = [
        trained.predictions.classes[np.mean(own, 0).argmax()] in name for name, own in by_patient.items()
    ]
    assert trained.metrics["test"]["patients"]["accuracy"] == np.mean(right)

    def part(name):
        chosen = [row for row in rows(trained.folder / "split.csv") if row["split"] == name]
        pixels = [preview((phantoms.parent / row["path"]).read_bytes()).thumbnail.ravel() for row in chosen]
        return pixels, [row["label"] for row in chosen]

    matcher = KNeighborsClassifier(1, metric="correlation").fit(*part("train"))
    assert trained.metrics["test"]["pixel_matcher"]["accuracy"] == matcher.score(*part("test"))


def test_predict_uses_the_temperature_and_the_test_set_does_not_set_it(trained, quick_fit, phantoms):
    files = [phantoms.parent / path for path in trained.predictions.paths]
    predictor = fibonet.load_predictor(trained.folder)
    logits = predictor.logits(predictor.data.preprocessing.image(file.read_bytes()) for file in files)
    expected = softmax(logits / trained.metrics["temperature"], axis=1)
    np.testing.assert_allclose(fibonet.predict(trained.folder, files).probabilities, expected, atol=1e-5)
    assert all(stored(trained.folder, which)["fibonet"]["temperature"] for which in ("best", "last"))
    unscored = quick_fit(score_test=False, **{"trainer.max_epochs": 8})
    assert unscored.metrics["temperature"] == trained.metrics["temperature"] != 1


def test_scans_added_since_do_not_change_a_resumed_split(quick_fit, phantoms, tmp_path):
    root = shutil.copytree(phantoms.parent / "images", tmp_path / "scans")
    first = quick_fit(**{"data.root": root, "trainer.max_epochs": 1})
    Image.linear_gradient("L").save(root / "no_lesion/0.png")
    second = fibonet.fit(ckpt_path=first.folder, trainer={"max_epochs": 2})
    assert second.predictions.paths == first.predictions.paths
    assert second.metrics["notes"] == ["Excluded 1 images that were added since the run began."]


def test_a_few_steps_leave_usable_batch_norm_statistics(quick_fit):
    weights = stored(quick_fit(**{"trainer.max_epochs": 1}).folder)["state_dict"]
    # Three steps of plain momentum would leave 0.73 of the initial 1, where the truth is near 0.01.
    assert weights["network.body.blocks.0.0.2.running_var"].max() < 0.2


def test_keep_last(quick_fit):
    result = quick_fit(keep="last")
    assert result.metrics["training"]["epoch"] == 3
    assert fibonet.load_predictor(result.folder).checkpoint.file.name == "last.ckpt"


def test_a_checkpoint_names_no_file(trained):
    assert "P00" not in repr(stored(trained.folder)["fibonet"])


def test_the_stored_config_repeats_the_run_and_the_seed_leaves_the_split(trained):
    again = fibonet.fit(trained.folder / "config.yaml")
    other = fibonet.fit(trained.folder / "config.yaml", seed_everything=1)
    assert same_weights(again.folder, trained.folder)
    assert not same_weights(other.folder, trained.folder)
    assert other.metrics["split"] == trained.metrics["split"]


def test_nothing_is_written_into_the_data_folder(quick_fit, phantoms):
    before = set(phantoms.parent.rglob("*"))
    quick_fit(**{"trainer.max_epochs": 1})
    with pytest.raises(FibonetError, match="in the data folder"):
        quick_fit(output=phantoms.parent / "run", **{"data.root": phantoms.parent})
    assert set(phantoms.parent.rglob("*")) == before


def test_nothing_is_overwritten(quick_fit, trained, tmp_path):
    with pytest.raises(FibonetError, match="finished run"):
        quick_fit(output=trained.folder)
    with pytest.raises(FibonetError, match="finished run"):
        fibonet.fit(ckpt_path=trained.folder / "checkpoints/last.ckpt", output=trained.folder)
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(FibonetError, match=r"already has config\.yaml"):
        quick_fit(output=tmp_path)


@pytest.mark.parametrize(
    "more", [{}, {"data.num_workers": 1}, {"data.on_device": True}, {"model.schedule": "paper"}]
)
def test_an_interrupted_run_resumes_to_the_same_weights(quick_fit, tmp_path, monkeypatch, more):
    def interrupt(self, *_):
        if self.global_step == 7:
            raise KeyboardInterrupt

    settings = {"trainer.max_epochs": 4, "model.network.init_args.dropout": 0.3} | more
    monkeypatch.setattr("fibonet.training.optimizers._PAPER_FLAT_EPOCHS", 1)
    unbroken = quick_fit(**settings).folder
    with monkeypatch.context() as patch, pytest.raises((SystemExit, KeyboardInterrupt)):
        patch.setattr(Classifier, "on_train_batch_end", interrupt)
        quick_fit(output=tmp_path, **settings)
    with pytest.raises(FibonetError, match="Resume it with"):
        quick_fit(output=tmp_path)

    assert fibonet.fit(ckpt_path=tmp_path / "checkpoints/last.ckpt").folder == tmp_path
    assert same_weights(tmp_path, unbroken)
    for name in ("history.csv", "predictions.csv"):
        assert rows(tmp_path / name) == rows(unbroken / name)


def test_a_moved_run_keeps_its_best_epoch(trained, tmp_path):
    run = shutil.copytree(trained.folder, tmp_path / "moved")
    (run / "metrics.json").unlink()
    last = stored(run)
    last["callbacks"]["CheckpointKeeper"]["best"] = [2.0, 0.0]
    torch.save(last, run / "checkpoints/last.ckpt")
    result = fibonet.fit(ckpt_path=run / "checkpoints/last.ckpt", trainer={"max_epochs": 9})
    assert result.metrics["training"]["epoch"] == trained.metrics["training"]["epoch"]
    assert stored(run)["epoch"] == 8


def test_a_run_that_stopped_while_scoring_is_finished(trained, tmp_path):
    run = shutil.copytree(trained.folder, tmp_path / "run")
    (run / "metrics.json").unlink()
    assert fibonet.fit(ckpt_path=run / "checkpoints/last.ckpt").metrics["test"] == trained.metrics["test"]


def test_a_finished_run_continues_in_a_new_folder(trained):
    result = fibonet.fit(ckpt_path=trained.folder / "checkpoints/last.ckpt", trainer={"max_epochs": 10})
    assert result.folder.parent == Path("runs")
    assert stored(trained.folder)["epoch"] == 7
    history = rows(result.folder / "history.csv")
    assert len(history) == 10
    assert float(history[9]["lr"]) > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data.split_seed": 5}, "split"),
        ({"model.network.init_args.blocks": 7}, "network"),
        ({"model.lr": 0.5}, "model.lr"),
        ({}, "Raise --trainer.max_epochs"),
    ],
)
def test_resuming_refuses_what_it_cannot_honour(trained, change, message):
    with pytest.raises(FibonetError, match=message):
        fibonet.fit(ckpt_path=trained.folder / "checkpoints/last.ckpt", **change)


def test_a_diverged_loss_is_an_error(quick_fit):
    with pytest.raises(FibonetError, match="diverged"):
        quick_fit(**{"model.lr": 1e30})


@pytest.mark.parametrize(
    "settings",
    [
        {"model.loss": "focal", "model.schedule": "constant"},
        {"model.optimizer": "adamw"},
        {"trainer.precision": "bf16-mixed"},
        {"trainer.precision": "bf16-mixed", "trainer.gradient_clip_val": 1.0},
        {"trainer.accumulate_grad_batches": 2, "trainer.check_val_every_n_epoch": 2},
    ],
)
def test_other_recipes_lower_the_loss(quick_fit, settings):
    history = rows(quick_fit(**settings).folder / "history.csv")
    assert float(history[-1]["train/loss"]) < float(history[0]["train/loss"])


class Watch(Callback):
    seen = None

    def on_train_start(self, trainer, module):
        weight = next(p for p in module.parameters() if p.ndim == 4 and p.shape[1] > 1)
        Watch.seen = trainer.optimizers[0].defaults["fused"], weight.stride(1), trainer.loggers


def test_the_default_path_is_fused_channels_last_and_local(quick_fit):
    quick_fit(**{"trainer.callbacks": [Watch()], "trainer.max_epochs": 1})
    assert Watch.seen == (True, 1, [])


def test_a_pruned_run_is_drawn_and_stored_pruned(quick_fit):
    pruning = ModelPruning("l1_unstructured", parameter_names=["weight"], amount=0.5)
    result = quick_fit(
        keep="last", **{"trainer.callbacks": [pruning], "trainer.max_epochs": 2, "gradcam.scans": 2}
    )
    network = fibonet.load_predictor(result.folder).network
    weights = torch.cat(
        [own.flatten() for name, own in network.named_parameters() if name.endswith("weight")]
    )
    assert float((weights == 0).float().mean()) == pytest.approx(0.75, abs=0.01)
    assert list((result.folder / "gradcam").glob("*.*g"))


@dataclass
class Perceptron(Architecture):
    hidden: int = 8

    def build(self, num_classes):
        linear = torch.nn.Linear
        return torch.nn.Sequential(
            torch.nn.Flatten(), linear(1024, self.hidden), linear(self.hidden, num_classes)
        )


def test_any_network_trains_and_loads(phantoms):
    result = fibonet.fit(
        data={"root": phantoms, "image_size": 32}, model={"network": Perceptron(5)}, trainer={"max_epochs": 1}
    )
    assert result.metrics["training"]["parameters"] == 1025 * 5 + 6 * 4
    assert fibonet.test(result.folder).metrics["test"]["accuracy"] == result.metrics["test"]["accuracy"]
    assert "hidden: 5" in (result.folder / "config.yaml").read_text()


def test_each_run_gets_its_own_wandb_run_when_asked(quick_fit, tmp_path, monkeypatch):
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    logger = {"class_path": "WandbLogger", "init_args": {"offline": True, "save_dir": str(tmp_path)}}
    for _ in range(2):
        quick_fit(**{"trainer.logger": logger, "trainer.max_epochs": 1})
    logs = list(tmp_path.glob("wandb/offline-run-*/*.wandb"))
    assert len(logs) == 2
    assert all(b"final/test/accuracy" in log.read_bytes() for log in logs)
