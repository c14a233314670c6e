import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from fibonet.cli.main import main
from fibonet.evaluation.results import Result

CONFIGS = Path(__file__).parents[2] / "configs"


def run(*arguments):
    return main([str(argument) for argument in arguments])


def test_the_demo_learns_and_says_that_it_is_synthetic(capsys):
    assert run("fit", "--config", CONFIGS / "demo.yaml") == 0
    [folder] = Path("runs").iterdir()
    assert json.loads((folder / "metrics.json").read_text())["test"]["accuracy"] > 0.9
    summary = capsys.readouterr().out
    assert all(words in summary for words in ("Test accuracy", "leak-aware", "synthetic", str(folder)))


@pytest.mark.parametrize(
    "config", sorted(CONFIGS.rglob("*class.yaml")), ids=lambda p: str(p.relative_to(CONFIGS))
)
def test_shipped_configs_run(config, phantoms, capsys):
    shorter = ["--data.image_size=32", "--trainer.max_epochs=1"]
    assert run("fit", "--config", config, "--data.root", phantoms, *shorter) == 0
    summary = capsys.readouterr().out
    assert ("inflated by related scans" in summary) == (config.parent.name == "paper")
    assert "synthetic" not in summary


def test_the_papers_recipe(phantoms):
    shorter = ["--data.root", phantoms, "--data.image_size=32", "--trainer.max_epochs=15"]
    assert run("fit", "-c", CONFIGS / "paper/4class.yaml", *shorter, "--output", "run") == 0
    with Path("run/history.csv").open() as file:
        assert [float(row["lr"]) for row in csv.DictReader(file)] == pytest.approx(
            [1e-4] * 13 + [9e-5, 8.1e-5]
        )
    training = json.loads(Path("run/metrics.json").read_text())["training"]
    assert (training["epoch"], training["parameters"]) == (15, 562_668)


def test_a_network_flag_keeps_the_configs_other_options(capsys):
    with pytest.raises(SystemExit):
        run("fit", "-c", CONFIGS / "paper/4class.yaml", "--model.network.skip_width", 16, "--print_config")
    printed = capsys.readouterr().out
    assert "skip_width: 16" in printed
    assert "stem: pooled" in printed


def test_validate_test_and_predict(trained, phantoms, capsys):
    assert run("validate", trained.folder) == 0
    assert run("test", "--ckpt_path", trained.folder / "checkpoints/best.ckpt") == 0
    assert run("predict", trained.folder, phantoms.parent / "images", "--output", "new/out.csv") == 0
    printed = capsys.readouterr().out
    assert f"Validation accuracy {trained.metrics['val']['accuracy']:.3f}" in printed
    assert f"Test accuracy {trained.metrics['test']['accuracy']:.3f}" in printed
    assert len(Path("new/out.csv").read_text().splitlines()) == 81


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit", "--data.root"),
        ("fit --data.root nowhere", "nowhere does not exist"),
        ("fit --data.name brain-5", "Choose from brain-4"),
        ("fit --config nothing.yaml", "nothing.yaml"),
        ("fit --data.rooot x", "data.rooot"),
        ("fit --model.loss hinge", "focal"),
        ("fit --model.network.blocks 9", "blocks"),
        ("fit --model.lr -1", "model.lr"),
        ("fit --data.image_size 5000", "32 to 1024"),
        ("fit --data.root DATA --data.test_fraction 0.9", "sum to under 1"),
        ("fit --data.root DATA --trainer.max_epochs 0", "max_epochs"),
        ("fit --data.root DATA --trainer.accelerator abacus", "abacus"),
        ("fit --data.root DATA --ckpt_path gone.ckpt", "gone.ckpt"),
        ("fit --ckpt_path best.ckpt", "RUN/checkpoints/last.ckpt"),
        ("fit --data.root DATA --trainer.callbacks EarlyStopping --trainer.callbacks.monitor x", "val/loss"),
        ("test nowhere", "nowhere does not exist"),
        ("predict . nothing.png", "nothing.png does not exist"),
    ],
)
def test_bad_input_gets_a_short_error_and_leaves_nothing(arguments, message, phantoms, capsys):
    assert run(*(phantoms if word == "DATA" else word for word in arguments.split())) == 1
    error = capsys.readouterr().err.partition("error: ")[2]
    assert message in error
    assert len(error) < 700
    assert not list(Path().iterdir())


def test_a_run_without_scores_gets_one_line(monkeypatch, capsys):
    monkeypatch.setattr("fibonet.workflows.fit.run_fit", lambda config: Result({}, None, None))
    assert run("fit") == 0
    assert capsys.readouterr().out == "The fast development run passed. Nothing was written.\n"


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "fibonet", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in result.stdout
    assert "numpy" not in result.stderr
