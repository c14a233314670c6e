import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from wandb import wandb_agent

import fibonet
from fibonet.cli.main import main
from fibonet.config.fit import FitConfig
from fibonet.errors import FibonetError
from fibonet.workflows import sweep as sweep_module

GRID = """
method: grid
early_terminate: {type: hyperband, min_iter: 3}
parameters:
  model.lr: {values: [1e-6, -1, 1e-2]}
"""


@pytest.fixture
def small(phantoms):
    return {"data.root": str(phantoms), "data.image_size": 32, "trainer.max_epochs": 1, "gradcam.scans": 0}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "grid.yaml").write_text(GRID)
    return tmp_path / "grid.yaml"


@pytest.fixture
def offline_wandb(tmp_path, monkeypatch):
    import wandb

    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    wandb.teardown()
    yield ["--trainer.logger.save_dir", str(tmp_path)]
    wandb.teardown()


def flags(settings):
    return [f"--{name}={value}" for name, value in settings.items()]


def test_a_sweep_survives_a_failure_and_an_interruption(file, small, tmp_path, monkeypatch, capsys):
    command, fit, fitted = (
        ["sweep", str(file), "--output", str(tmp_path / "out"), *flags(small)],
        sweep_module.run_fit,
        [],
    )

    def interrupted_once(config):
        fitted.append(config.values.model.lr)
        if fitted == [1e-6, -1, 1e-2]:
            raise KeyboardInterrupt
        return fit(config)

    monkeypatch.setattr(sweep_module, "run_fit", interrupted_once)
    assert (main(command), main(command)) == (130, 0)
    assert fitted == [1e-6, -1, 1e-2, -1, 1e-2]
    printed = capsys.readouterr()
    assert "only W&B can honour early_terminate" in printed.err
    assert "model.lr must not be negative" in printed.out

    runs = {run.parent.name: json.loads(run.read_text()) for run in tmp_path.glob("out/*/metrics.json")}
    assert len({metrics["split"]["identity"] for metrics in runs.values()}) == 1
    assert not any("test" in metrics for metrics in runs.values())
    best = max(sorted(runs), key=lambda name: runs[name]["val"]["accuracy"])
    assert (tmp_path / "out/trials.csv").read_text().splitlines()[1].startswith(f"1,{best},")
    again = fibonet.fit(tmp_path / "out/best.yaml").metrics
    assert again["val"]["brier"] == runs[best]["val"]["brier"] and "test" in again

    assert main([*command, "--data.split_seed=1"]) == 1
    assert "differs in its split" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("metric: {name: final/test/accuracy}", "not a validation metric"),
        ("  data.split_seed: {values: [0, 1]}", "data.split_seed cannot be swept"),
        ("  model.rate: {value: 1}", "Every trial .* failed.*rate"),
        ("command: [fit, --data.folds=3]", "one split"),
    ],
)
def test_unfair_and_impossible_sweeps(file, small, addition, message):
    file.write_text(GRID + addition)
    with pytest.raises(FibonetError, match=message):
        fibonet.sweep(file, **small)


def test_the_shipped_sweep_runs_from_any_folder_without_wandb(repository, small, tmp_path):
    result = fibonet.sweep(repository / "configs/sweeps/fibonacci.yaml", 1, **small, **{"data.batch_size": 8})
    stored = yaml.safe_load((result.best_run / "config.yaml").read_text())
    assert (stored["trainer"]["logger"], stored["data"]["batch_size"]) == (False, 8)
    assert stored["model"]["lr"] == float(result.table[0]["model.lr"])


def agent_command(file, settings, monkeypatch):
    """What W&B's own agent would start."""
    content, started = yaml.safe_load(file.read_text()), []
    monkeypatch.setattr(
        wandb_agent, "AgentProcess", lambda command, **_: started.append(command) or SimpleNamespace()
    )
    agent = SimpleNamespace(
        _in_jupyter=False,
        _function=None,
        _forward_signals=False,
        _run_processes={},
        _sweep_command=content["command"],
    )
    arguments = {name: {"value": value} for name, value in settings.items()}
    with monkeypatch.context() as patch:
        patch.setattr(wandb_agent.os, "environ", dict(wandb_agent.os.environ))
        wandb_agent.Agent._command_run(
            agent, {"run_id": "a", "program": content["program"], "args": arguments}
        )
    start = started[0].index("python")
    assert started[0][start : start + 4] == ["python", "-m", "fibonet", "fit"]
    return started[0][start + 4 :]


@pytest.mark.parametrize("name", ["fibonacci", "backbones"])
def test_the_agents_command_line(repository, name, offline_wandb, monkeypatch):
    file = repository / f"configs/sweeps/{name}.yaml"
    parameters = yaml.safe_load(file.read_text())["parameters"]
    settings = {key: spec.get("values", [1e-05])[-1] for key, spec in parameters.items()}
    settings |= {"data.patient_pattern": None, "data.augmentations": [{"name": "HorizontalFlip", "p": 0.5}]}
    arguments = agent_command(file, settings, monkeypatch)
    monkeypatch.chdir(repository)
    values = yaml.safe_load(FitConfig(arguments).to_yaml())
    for key, expected in settings.items():
        value = values
        for step in key.replace("network.", "network.init_args.").split("."):
            value = value[step]
        assert value == expected, key
    assert values["score_test"] is False
    assert values["trainer"]["logger"]["class_path"].endswith("WandbLogger")


@pytest.mark.parametrize("panels", [True, False])
def test_the_overlay_logs_with_the_real_client(repository, small, offline_wandb, tmp_path, panels):
    overlay = [f"--config={repository}/configs/wandb.yaml"] if panels else ["--trainer.logger=WandbLogger"]
    assert main(["fit", *overlay, *offline_wandb, *flags(small), "--gradcam.scans=3"]) == 0
    (run,) = tmp_path.glob("wandb/offline-run-*")
    log = next(run.glob("*.wandb")).read_bytes()
    assert all(key in log for key in (b"label_smoothing", b"val/loss", b"final/val/accuracy"))
    assert len(list(run.rglob("*confusion_matrix*.json"))) == 2
    assert len(list(run.rglob("gradcam*.png"))) == 3 * panels
    assert b"P00" not in log


def test_a_sweep_from_before_the_locator_continues_with_the_defaults_of_then(file, small):
    del small["data.image_size"]
    then = {"data.image_size": 96, "model.locate": False}
    fibonet.sweep(file, 1, "out", **small | then)
    stored = json.loads(Path("out/sweep.json").read_text())
    settings = stored["settings"]
    del settings["finder"], settings["model"]["locate"], settings["data"]["healthy"]
    del settings["data"]["on_device"]
    Path("out/sweep.json").write_text(json.dumps(stored))
    for count in (2, 3):
        fibonet.sweep(file, count, "out", **small)
    last = fibonet.load_predictor("out/trial-003")
    assert (last.preprocessing.size, last.locates) == (96, False)
