"""The module and the data module under a user's own Trainer."""

import csv
import shutil
from dataclasses import dataclass
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
import yaml
from lightning.pytorch.callbacks import ModelPruning
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.tuner import Tuner
from PIL import Image

import fibonet
from fibonet import Classifier, FibonetError, GradCAMCallback, ScanDataModule
from fibonet.config.fit import FitConfig
from fibonet.data.phantoms import draw_phantom, write_phantoms
from fibonet.models import Abiwinanda, Architecture, Backbone, BrainMRNet, Fibonacci

pytestmark = pytest.mark.filterwarnings("ignore::lightning.fabric.utilities.warnings.PossibleUserWarning")

STORED = Path(__file__).parents[1] / "stored"
SMALL = Fibonacci(blocks=6, light=True)


@dataclass
class Linear(Architecture):
    def build(self, num_classes):
        return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(32 * 32, num_classes))


NETWORKS = [
    SMALL,
    Fibonacci(blocks=6, in_channels=3, stem="pooled"),
    Abiwinanda(),
    BrainMRNet(),
    Backbone("test_resnet", pretrained=False),
    Backbone("test_vit", pretrained=False, frozen=True),
    Backbone("torchvision/shufflenet_v2_x0_5", pretrained=False),
    Linear(),
]


def trainer_for(epochs=1, **settings):
    return lightning.Trainer(max_epochs=epochs, accelerator="cpu", enable_progress_bar=False, **settings)


def small_data(root, **settings):
    return ScanDataModule(root=root, image_size=32, batch_size=16, **settings)


def weights(checkpoint):
    return torch.load(checkpoint, weights_only=True)["state_dict"]


@pytest.mark.parametrize("network", NETWORKS, ids=repr)
def test_every_network_goes_through_every_stage(network, phantoms):
    data, trainer = small_data(phantoms), trainer_for()
    fitted = Classifier(network=network, lr=np.float64(3e-3))
    trainer.fit(fitted, datamodule=data)
    shown = float(trainer.callback_metrics["val/loss"])
    checkpoint = trainer.checkpoint_callback.best_model_path

    model = Classifier.load_from_checkpoint(checkpoint)
    assert (model.architecture, dict(model.hparams)) == (network, dict(fitted.hparams))
    assert trainer.validate(model, datamodule=data)[0]["val/loss"] == pytest.approx(shown, abs=1e-5)
    probabilities = torch.cat(trainer.predict(model, datamodule=data)).numpy()
    command = fibonet.predict(checkpoint, [phantoms.parent / path for path in data.predict_paths])
    np.testing.assert_allclose(probabilities, command.probabilities, atol=1e-5)
    truth = [path.split("/")[1] for path in data.predict_paths]
    right = np.array(model.classes)[probabilities.argmax(axis=1)] == truth
    assert trainer.test(model, datamodule=data)[0]["test/accuracy"] == pytest.approx(right.mean())


# timm's own ViT does not trace.
@pytest.mark.parametrize("network", [network for network in NETWORKS if "vit" not in repr(network)], ids=repr)
def test_every_network_traces(network):
    module = network.assemble(3, 32).eval()
    images = torch.rand(2, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(torch.fx.symbolic_trace(module)(images), module(images), atol=1e-4, rtol=1e-4)


def test_a_users_trainer_learns_the_weights_that_fit_does(make_tree):
    pairs = [f"{kind}_{sequence}" for kind in "ab" for sequence in ("T1", "T2")]
    root = make_tree(*(f"{label}/{number}.png" for label in pairs for number in range(8)))
    network = Fibonacci(blocks=6, light=True, dropout=0.2)
    run = fibonet.fit(
        seed_everything=3,
        data={"root": root, "image_size": 32, "batch_size": 16, "split": "random"},
        model={"network": network, "factors": True},
        trainer={"max_epochs": 3, "precision": "32-true", "accelerator": "cpu"},
    )
    lightning.seed_everything(3)
    trainer = trainer_for(3, callbacks=[GradCAMCallback(scans=2)])
    trainer.fit(Classifier(network, factors=True), datamodule=small_data(root, split="random"))
    theirs = weights(trainer.checkpoint_callback.best_model_path)
    torch.testing.assert_close(theirs, weights(run.folder / "checkpoints/last.ckpt"), rtol=0, atol=0)
    assert Image.open(Path(trainer.log_dir, "gradcam/epoch-0003.png")).size == (256, 128)


@pytest.mark.parametrize("run", ["format-1/run", "format-2/run", "format-3/run", "format-3/student"])
@pytest.mark.parametrize("by_trainer", [False, True])
def test_a_stored_run_brings_its_own_pixels_split_and_calibration(run, by_trainer):
    folder = STORED / run
    checkpoint = folder / "checkpoints/last.ckpt"
    data = ScanDataModule(root=folder.parent / "data", split_seed=5, crop=True)
    if by_trainer:
        answers = trainer_for().predict(Classifier(), datamodule=data, ckpt_path=checkpoint)
    else:
        answers = trainer_for().predict(Classifier.load_from_checkpoint(checkpoint), datamodule=data)
    with (folder / "predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert data.predict_paths == [row["path"] for row in rows]
    stored = [[float(cell) for name, cell in row.items() if name.startswith("p_")] for row in rows]
    np.testing.assert_allclose(torch.cat(answers), stored, atol=2e-3)


def test_other_data_is_scored_in_the_models_classes_and_without_the_scans_that_it_met(trained, phantoms):
    shutil.copytree(phantoms.parent / "images/solid_lesion", "other/solid_lesion/P1")
    for patient in range(500, 505):
        Path(f"other/solid_lesion/P{patient}").mkdir()
        Image.fromarray(draw_phantom("solid_lesion", patient)[0]).save(f"other/solid_lesion/P{patient}/0.png")
    shutil.copytree(phantoms.parent / "images/no_lesion", "other/no_lesion/P2")
    model = Classifier.load_from_checkpoint(trained.folder / "checkpoints/best.ckpt")
    data = ScanDataModule("other")
    expected = fibonet.test(trained.folder, root="other").predictions
    loss = -np.log(expected.probabilities[:, expected.classes.index("solid_lesion")]).mean()
    assert len(expected.paths) == 5
    assert trainer_for().test(model, datamodule=data)[0]["test/loss"] == pytest.approx(loss, abs=1e-4)
    assert len(torch.cat(trainer_for().predict(model, datamodule=data))) == 45


def test_a_trained_model_is_not_fitted_on_another_split(trained, phantoms):
    model = Classifier.load_from_checkpoint(trained.folder / "checkpoints/last.ckpt")
    with pytest.raises(FibonetError, match="different set of scans or split"):
        trainer_for().fit(model, datamodule=small_data(phantoms, split_seed=1))


def test_a_users_trainer_resumes_to_the_weights_of_an_unbroken_run(phantoms):
    def train(epochs, **resuming):
        lightning.seed_everything(0)
        trainer = trainer_for(epochs)
        trainer.fit(Classifier(SMALL, schedule="constant"), datamodule=small_data(phantoms), **resuming)
        return trainer.checkpoint_callback.best_model_path

    torch.testing.assert_close(weights(train(3, ckpt_path=train(1))), weights(train(3)), rtol=0, atol=0)


def test_loading_runs_no_pickled_code_and_imports_nothing(trained, tmp_path, monkeypatch):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    stored = torch.load(trained.folder / "checkpoints/last.ckpt", weights_only=True)
    torch.save(stored | {"payload": Payload()}, "pickled.ckpt")
    with pytest.raises(Exception, match="Weights only"):
        Classifier.load_from_checkpoint("pickled.ckpt")

    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    stored["hyper_parameters"]["network"]["class_path"] = "planted.Network"
    stored["hyper_parameters"]["_instantiator"] = "lightning.pytorch.cli.instantiate_module"
    torch.save(stored, "named.ckpt")
    with pytest.raises(FibonetError, match="'Network' is unknown"):
        Classifier.load_from_checkpoint("named.ckpt")
    assert not (tmp_path / "ran").exists()


def test_the_tuner_finds_a_rate_and_a_batch_size_that_training_then_uses(phantoms):
    model, data, trainer = Classifier(SMALL, schedule="constant"), small_data(phantoms), trainer_for(10)
    rate = (
        Tuner(trainer)
        .lr_find(model, datamodule=data, num_training=30, early_stop_threshold=None)
        .suggestion()
    )
    size = Tuner(trainer).scale_batch_size(model, datamodule=data, init_val=8, steps_per_trial=1, margin=0)
    assert 48 <= size == data.batch_size < 96
    trainer.fit(model, datamodule=data)
    assert trainer.optimizers[0].param_groups[0]["lr"] == rate
    assert Classifier.load_from_checkpoint(trainer.checkpoint_callback.best_model_path).hparams.lr == rate


def test_callbacks_find_the_network_in_their_setup(phantoms):
    model = Classifier(SMALL)
    pruning = ModelPruning("l1_unstructured", parameter_names=["weight"], amount=0.5)
    trainer_for(callbacks=[pruning]).fit(model, datamodule=small_data(phantoms))
    assert (model.network.head.weight == 0).any()


def test_what_is_missing_is_named(phantoms):
    with pytest.raises(FibonetError, match="no network yet"):
        trainer_for().test(Classifier(), datamodule=small_data(phantoms))
    with pytest.raises(FibonetError, match="from a ScanDataModule"):
        trainer_for().fit(Classifier(), small_data(phantoms).train_dataloader())
    with pytest.raises(FibonetError, match="Choose one `fold`"):
        trainer_for().fit(Classifier(), datamodule=small_data(phantoms, folds=3))
    with pytest.raises(FibonetError, match=r"model\.loss must be one of"):
        Classifier(loss="focall")


def test_the_stock_cli_reads_the_shipped_configs(repository, monkeypatch):
    monkeypatch.setattr("sys.argv", ["train.py"])
    configs = repository / "configs"
    for file in (*configs.glob("*.yaml"), *configs.glob("paper/**/*.yaml")):
        if file.stem in ("grade", "wandb"):
            continue
        content = yaml.safe_load(file.read_text())
        chain = [content]
        if "extends" in content:
            chain.insert(0, yaml.safe_load((file.parent / content["extends"]).read_text()))
        sections = [
            {name: part[name] for name in ("model", "data", "trainer") if name in part} for part in chain
        ]
        flags = [f"--config={yaml.safe_dump(part)}" for part in sections]
        cli = LightningCLI(Classifier, ScanDataModule, run=False, args=flags, seed_everything_default=False)
        ours = FitConfig([f"--config={file}"]).instantiate()
        assert cli.model.architecture == ours.model.architecture, file
        assert (cli.model.hparams.lr, cli.datamodule.plan) == (ours.model.hparams.lr, ours.data.plan), file


def test_the_stock_cli_trains_and_tests(phantoms, monkeypatch):
    monkeypatch.setattr("sys.argv", ["train.py"])
    shared = [f"--data.root={phantoms}", "--trainer.accelerator=cpu", "--trainer.enable_progress_bar=false"]
    training = ["--data.image_size=32", "--model.network.blocks=6", "--trainer.max_epochs=1"]
    trainer = LightningCLI(Classifier, ScanDataModule, args=["fit", *shared, *training]).trainer
    checkpoint = trainer.checkpoint_callback.best_model_path
    tested = LightningCLI(Classifier, ScanDataModule, args=["test", *shared, f"--ckpt_path={checkpoint}"])
    expected = fibonet.test(checkpoint).metrics["test"]["accuracy"]
    assert float(tested.trainer.callback_metrics["test/accuracy"]) == pytest.approx(expected)
    assert Classifier.load_from_checkpoint(checkpoint).architecture == Fibonacci(blocks=6)


def test_fit_takes_lightnings_optimizer_and_scheduler_and_resumes_with_them(quick_fit):
    optimizer = {"class_path": "SGD", "init_args": {"lr": 0.1, "momentum": 0.9}}
    scheduler = {"class_path": "StepLR", "init_args": {"step_size": 1, "gamma": 0.5}}
    run = quick_fit(optimizer=optimizer, lr_scheduler=scheduler, **{"trainer.max_epochs": 2}).folder
    longer = fibonet.fit(ckpt_path=run, trainer={"max_epochs": 3}).folder
    with (longer / "history.csv").open() as file:
        assert [float(row["lr"]) for row in csv.DictReader(file)] == pytest.approx([0.1, 0.05, 0.025])
    state = torch.load(longer / "checkpoints/last.ckpt", weights_only=True)["optimizer_states"][0]["state"]
    assert set(state[0]) == {"momentum_buffer"}
    with pytest.raises(FibonetError, match="different optimizer"):
        fibonet.fit(ckpt_path=run, trainer={"max_epochs": 3}, optimizer={"class_path": "Adam"})


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--data.folds=2"],
        ["--optimizer=Adam", "--optimizer.lr=0.01"],
        ["--lr_scheduler=ReduceLROnPlateau", "--lr_scheduler.monitor=val/loss"],
    ],
)
def test_a_fast_dev_run_writes_nothing(phantoms, flags):
    small = [f"--data.root={phantoms}", "--data.image_size=32", "--trainer.accelerator=cpu"]
    assert (
        fibonet.workflows.fit.run_fit(FitConfig([*small, "--trainer.fast_dev_run=true", *flags])).folder
        is None
    )
    assert list(Path().iterdir()) == []


def test_a_larger_set_elsewhere_is_other_data_as_for_the_command(trained, tmp_path):
    more = write_phantoms(tmp_path, patients_a_class=12, slices=2, size=64)
    model, data = Classifier.load_from_checkpoint(trained.folder / "checkpoints/best.ckpt"), small_data(more)
    assert sum(map(len, trainer_for().predict(model, datamodule=data))) == 96
    shown = trainer_for().test(model, datamodule=data)[0]["test/accuracy"]
    assert len(data.held_out["test"].rows) == 16
    assert shown == pytest.approx(fibonet.test(trained.folder, more).metrics["test"]["accuracy"])


def test_scoring_an_old_model_leaves_a_new_one_todays_preprocessing():
    data = small_data(STORED / "format-3/data")
    trainer_for().test(
        Classifier.load_from_checkpoint(STORED / "format-3/run/checkpoints/last.ckpt"), datamodule=data
    )
    model = Classifier(SMALL)
    trainer_for().fit(model, datamodule=data)
    assert model.record.preprocessing.version == 2


def test_a_callers_flip_averaging_is_saved(trained, phantoms):
    model = Classifier.load_from_checkpoint(trained.folder / "checkpoints/best.ckpt", flip_average=False)
    trainer, data = trainer_for(), small_data(phantoms)
    probabilities = torch.cat(trainer.predict(model, datamodule=data))
    trainer.save_checkpoint("again.ckpt")
    again = fibonet.predict("again.ckpt", [phantoms.parent / path for path in data.predict_paths])
    np.testing.assert_allclose(again.probabilities, probabilities, atol=1e-5)


def test_a_short_fit_restores_the_norms_and_floats_are_refused(phantoms):
    model = Classifier(SMALL)
    trainer_for().fit(model, datamodule=small_data(phantoms))
    assert {norm.momentum for norm in model.modules() if isinstance(norm, torch.nn.BatchNorm2d)} == {0.1}
    with pytest.raises(FibonetError, match="uint8"):
        model(torch.rand(2, 32, 32))
