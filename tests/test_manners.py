"""fibonet inside someone else's program."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping

import fibonet
from fibonet.cli.main import main

SMALL = "'data.image_size': 32, 'trainer.max_epochs': 1, 'trainer.accelerator': 'cpu', 'gradcam.scans': 0"


def run_script(source, *arguments):
    Path("script.py").write_text(textwrap.dedent(source))
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "PL_"))}
    done = subprocess.run(
        [sys.executable, "script.py", *map(str, arguments)], capture_output=True, text=True, env=variables
    )
    assert done.returncode == 0, done.stderr
    return done


def test_it_leaves_the_process_as_it_was_and_switches_telemetry_off(phantoms):
    run_script(
        f"""
        import ctypes, logging, os, random, signal, sys, warnings
        import cv2, lightning, matplotlib.figure, numpy, pydicom, sklearn, torch, torch._dynamo, torch.onnx
        from PIL import Image

        def state():
            return {{
                "environment": dict(os.environ),
                "levels": [logging.getLogger(name).level for name in ("", "pydicom", "torch.onnx")],
                "filters": [f for f in warnings.filters if "PIL" in repr(f) or "pydicom" in repr(f)],
                "random": (random.getstate(), numpy.random.get_state()[1].tolist()),
                "torch": torch.get_rng_state().tolist(),
                "threads": torch.get_num_threads(),
                "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
                "pillow": Image.MAX_IMAGE_PIXELS,
            }}

        telemetry_off, looked_up = [], []

        def watch(event, arguments):
            if event == "import" and arguments[0] == "onnxruntime":
                telemetry_off.append(os.environ.get("ORT_DISABLE_TELEMETRY"))
            if event == "ctypes.dlsym":
                looked_up.append(arguments[1])

        sys.addaudithook(watch)
        before = state()
        import fibonet
        run = fibonet.fit(**{{"data.root": sys.argv[1], {SMALL}}}).folder
        for model in (run, fibonet.export(run)):
            fibonet.predict(model, os.path.dirname(sys.argv[1]) + "/images/no_lesion")
        after = state()
        changed = [name for name in before if before[name] != after[name]]
        assert not changed, changed
        assert set(telemetry_off) == {{"1"}} and "mallopt" not in looked_up
        """,
        phantoms,
    )


@pytest.mark.parametrize("platform", ["linux", "win32"])
def test_a_script_without_a_main_guard_can_have_loader_workers(phantoms, platform):
    done = run_script(
        """
        import sys, types
        from fibonet.data import datamodule

        print("started", flush=True)
        datamodule.sys = types.SimpleNamespace(platform=sys.argv[2])
        data = datamodule.ScanDataModule(sys.argv[1], image_size=32, num_workers=1)
        print(sum(len(images) for images, _ in data.train_dataloader()))
        """,
        phantoms,
        platform,
    )
    assert done.stdout.split() == ["started", "48"]


@pytest.mark.parametrize("command", ["predict", "test", "validate", "gradcam"])
def test_a_gpu_that_cannot_be_used_is_left_alone_on_request(trained, phantoms, monkeypatch, command):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    rest = {"predict": [str(phantoms.parent / "images/no_lesion")], "gradcam": ["--output=out", "--count=1"]}
    assert main([command, str(trained.folder), *rest.get(command, []), "--accelerator", "cpu"]) == 0


def test_a_teacher_runs_on_its_students_device(quick_fit, trained, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "fibonet.training.teacher.Teacher.__init__",
        lambda self, path, device: asked.append(device) or sys.exit(),
    )
    with pytest.raises(SystemExit):
        quick_fit(teacher=trained.folder)
    assert asked == [torch.device("cpu")]


def test_a_notebook_trains_on_several_devices_without_forking(quick_fit, monkeypatch):
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    monkeypatch.setattr("lightning.pytorch.trainer.connectors.accelerator_connector._IS_INTERACTIVE", True)
    monkeypatch.setattr(os, "fork", lambda: pytest.fail("forked"))
    result = quick_fit(**{"trainer.devices": 2, "trainer.strategy": "ddp", "trainer.max_epochs": 1})
    assert len(result.predictions.paths) == result.metrics["test"]["images"] == 16

    with pytest.raises(fibonet.FibonetError, match="by class_path"):
        quick_fit(**{"trainer.devices": 2, "trainer.callbacks": [EarlyStopping("val/loss")]})
