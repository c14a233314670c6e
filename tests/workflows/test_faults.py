import csv
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback

import fibonet
from fibonet.cli.main import main
from fibonet.data.batches import ShuffledOrders
from fibonet.data.cohort import CachedScans
from fibonet.data.preprocessing import Preprocessing
from fibonet.errors import FibonetError


def weights(run):
    return torch.load(run / "checkpoints/last.ckpt")["state_dict"]


def same_weights(first, second):
    return all(own.equal(weights(second)[name]) for name, own in weights(first).items())


class Signal(Callback):
    def __init__(self, number, step):
        self.number, self.step = number, step

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == self.step:
            signal.raise_signal(self.number)


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell starts background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="module")
def unbroken(quick_fit, tmp_path_factory):
    return quick_fit(output=tmp_path_factory.mktemp("unbroken")).folder


@pytest.mark.parametrize(("number", "step"), [(signal.SIGINT, 1), (signal.SIGINT, 5), (signal.SIGTERM, 7)])
def test_a_stopped_run_ends_as_an_unbroken_one(quick_fit, unbroken, tmp_path, number, step):
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt if number == signal.SIGINT else SystemExit) as stop:
        quick_fit(output=tmp_path, **{"trainer.callbacks": [Signal(number, step)]})
    assert getattr(stop.value, "code", 143) == 143 and signal.getsignal(signal.SIGINT) == handler
    assert same_weights(fibonet.fit(ckpt_path=tmp_path).folder, unbroken)


def test_a_killed_run_does_too_and_its_folder_is_its_own_meanwhile(unbroken, tmp_path):
    command = ["fit", "--config", str(unbroken / "config.yaml"), "--output", str(tmp_path)]
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen(
        [sys.executable, "-m", "fibonet", *command], stderr=subprocess.PIPE, env=environment
    ) as process:
        next(line for line in process.stderr if line.startswith(b"Epoch 2"))
        process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(FibonetError, match="Another command is writing"):
                fibonet.fit(ckpt_path=tmp_path)
        finally:
            process.kill()
    (tmp_path / f"checkpoints/.{'a' * 32}.part").touch()
    assert same_weights(fibonet.fit(ckpt_path=tmp_path).folder, unbroken)
    assert not list(tmp_path.rglob("*.part"))


def test_a_full_disk_leaves_the_earlier_epoch(quick_fit, unbroken, tmp_path, capsys):
    with pytest.raises(KeyboardInterrupt):
        quick_fit(output=tmp_path, **{"trainer.callbacks": [Signal(signal.SIGINT, 5)]})
    before, limits = (
        (tmp_path / "checkpoints/last.ckpt").read_bytes(),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        assert main(["fit", "--ckpt_path", str(tmp_path)]) == 1
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "last.ckpt: File too large. Check permissions and free space" in capsys.readouterr().err
    assert (tmp_path / "checkpoints/last.ckpt").read_bytes() == before
    assert same_weights(fibonet.fit(ckpt_path=tmp_path).folder, unbroken)


def test_a_cache_is_built_once_and_again_after_damage(phantoms, tmp_path, monkeypatch):
    monkeypatch.setenv("FIBONET_CACHE", str(tmp_path))
    files, builds, write = sorted(phantoms.parent.glob("images/*/*.png")), [], CachedScans._write
    monkeypatch.setattr(CachedScans, "_write", lambda *given: builds.append(1) or write(*given))
    with ThreadPoolExecutor(2) as pool:
        first, _ = pool.map(lambda _: CachedScans(files, Preprocessing(32)), range(2))
    expected, content = first.images(range(len(files))).copy(), first.file.read_bytes()
    assert len(builds) == 1
    first.file.write_bytes(content[:500] + bytes(2000) + content[2500:])
    np.testing.assert_array_equal(CachedScans(files, Preprocessing(32)).images(range(len(files))), expected)


def test_a_checkpoint_with_changed_bytes_is_refused(unbroken, tmp_path):
    content = bytearray((unbroken / "checkpoints/last.ckpt").read_bytes())
    content[len(content) // 2 : len(content) // 2 + 999] = bytes(999)
    (tmp_path / "rotten.ckpt").write_bytes(content)
    with pytest.raises(FibonetError, match=r"rotten\.ckpt is damaged"):
        fibonet.load_predictor(tmp_path / "rotten.ckpt")


@pytest.mark.parametrize("count", [33, 35, 36, 64])
def test_devices_share_each_batch(count):
    alone, *shares = (
        list(ShuffledOrders(np.arange(count), 16, 0, lambda: 0, *device))
        for device in ((0, 1), (0, 2), (1, 2))
    )
    assert sorted(row for share in shares for order in share for row in order.rows) == list(range(count))
    assert len(shares[0]) == len(shares[1]) and min(len(order.rows) for order in shares[1]) >= 2
    assert {*shares[0][0].rows, *shares[1][0].rows} == set(alone[0].rows)


def test_two_processes_write_one_run(unbroken, tmp_path):
    options = ["--trainer.devices=2", "--trainer.strategy=ddp", "--gradcam.scans=2", "--data.batch_size=14"]
    loopback = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    done = subprocess.run(
        [sys.executable, "-m", "fibonet", "fit", f"--config={unbroken}/config.yaml", *options],
        env=os.environ | loopback | {"FIBONET_CACHE": str(tmp_path / "cache"), "OMP_NUM_THREADS": "1"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    assert (
        done.stdout.count("Test accuracy"),
        done.stderr.count("Epoch 3/3"),
        done.stderr.count("2 devices"),
    ) == (1, 1, 1)
    (run,), (_,) = (tmp_path / "runs").iterdir(), (tmp_path / "cache/scans").iterdir()
    tested = [row["path"] for row in csv.DictReader((run / "split.csv").open()) if row["split"] == "test"]
    assert [row["path"] for row in csv.DictReader((run / "predictions.csv").open())] == tested
    assert (
        fibonet.test(run).metrics["test"]["accuracy"]
        == json.loads((run / "metrics.json").read_text())["test"]["accuracy"]
    )


def test_awkward_names_stay_text_in_every_file(quick_fit, phantoms, tmp_path):
    names = {"dark_lesion": "=1+1", "no_lesion": "é, ü", "ring_lesion": "<b>ring", "solid_lesion": "@solid x"}
    for old, new in names.items():
        shutil.copytree(phantoms.parent / "images" / old, tmp_path / "data" / new)
    out = tmp_path / "out"
    run = quick_fit(
        output=out / "run", **{"data.root": tmp_path / "data", "trainer.max_epochs": 1, "gradcam.scans": 4}
    ).folder
    fibonet.audit(tmp_path / "data", out / "audit")
    fibonet.gradcam(run, out / "figures", count=1)
    assert set(fibonet.predict(run, tmp_path / "data", out / "new.csv").classes) == set(names.values())
    cells = {
        cell for file in out.rglob("*.csv") for row in csv.reader(file.open(encoding="utf-8")) for cell in row
    }
    assert {"'=1+1", "é, ü", "'@solid x"} <= cells and not any(cell.startswith(("=", "@")) for cell in cells)
    for report in out.rglob("*.html"):
        assert "&lt;b&gt;ring" in report.read_text() and "<b>ring" not in report.read_text()


def test_the_wheel_brings_its_configs(repository, tmp_path):
    from hatchling.builders.wheel import WheelBuilder

    (wheel,) = WheelBuilder(str(repository)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    command = [sys.executable, "-m", "fibonet", "configs", "--output", "mine"]
    done = subprocess.run(
        command,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert "configs/paper/baselines/pit.yaml" in done.stdout
    assert (tmp_path / "mine/demo.yaml").read_bytes() == (
        tmp_path / "site/fibonet/configs/demo.yaml"
    ).read_bytes()


@pytest.mark.parametrize("name", ["demo", "configs/demo.yaml"])
def test_shipped_configs_are_found_from_any_folder(name, capsys):
    with pytest.raises(SystemExit):
        main(["fit", "--config", name, "--print_config"])
    assert "name: phantoms" in capsys.readouterr().out
