"""`fit` on several devices from a notebook, as a command of its own.

There Lightning would fork, which fails once CUDA has started. Any earlier cell may have started it.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from fibonet.config.fit import FitConfig, is_storable
from fibonet.errors import FibonetError
from fibonet.evaluation.results import Result
from fibonet.runs.folder import RunFolder
from fibonet.runs.predictions import Predictions

_ERROR = "error: "


def would_fork(config: FitConfig) -> bool:
    """With several devices. Lightning knows a notebook in this way too."""
    return hasattr(sys, "ps1") or bool(sys.flags.interactive) or _names_forking(config)


def fit_in_new_process(config: FitConfig, run: RunFolder) -> Result:
    settings = config.to_yaml()
    if "__main__." in settings or not all(map(is_storable, vars(config.values.trainer).values())):
        raise FibonetError(
            "Several devices train in new processes, which cannot see this notebook's classes and objects. "
            "Put the classes in a module and give callbacks by class_path, or set trainer.devices to 1."
        )
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "config.yaml")
        file.write_text(settings, encoding="utf-8")
        flags = [f"--config={file}", f"--output={run.path}"]
        if config.ckpt_path:
            flags.append(f"--ckpt_path={config.ckpt_path}")
        if _names_forking(config):
            flags.append("--trainer.strategy=auto")
        _run([sys.executable, "-m", "fibonet", "fit", *flags])
    predictions = Predictions.load(run.predictions) if config.values.score_test else None
    return Result(run.read_metrics(), predictions, run.path)


def _names_forking(config: FitConfig) -> bool:
    return str(config.values.trainer.strategy).startswith(("ddp_fork", "ddp_notebook"))


def _run(command: list[str]) -> None:
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONIOENCODING": "utf-8"}
    reason = "Training stopped. The lines above say why."
    with subprocess.Popen(
        command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, encoding="utf-8"
    ) as process:
        try:
            # A notebook shows only what passes through its own streams.
            for line in process.stderr or ():
                print(line, end="", file=sys.stderr)
                if line.startswith(_ERROR):
                    reason = line.removeprefix(_ERROR).strip()
        except BaseException:
            process.terminate()
            raise
    if process.returncode:
        raise FibonetError(reason)
