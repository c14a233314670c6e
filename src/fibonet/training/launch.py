"""`fit` on several devices from a notebook, as a command of its own.

There Lightning would fork, which fails once CUDA has started. Any earlier cell may have started it.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from fibonet.errors import FibonetError
from fibonet.evaluation.results import Result
from fibonet.runs.folder import RunFolder
from fibonet.runs.predictions import Predictions

_ERROR = "error: "


def would_fork(strategy: object) -> bool:
    """With several devices. Lightning knows a notebook in this way too."""
    return hasattr(sys, "ps1") or bool(sys.flags.interactive) or names_forking(strategy)


def names_forking(strategy: object) -> bool:
    return str(strategy).startswith(("ddp_fork", "ddp_notebook"))


def fit_in_new_process(config: str, flags: list[str], run: RunFolder) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "config.yaml")
        file.write_text(config, encoding="utf-8")
        _run([sys.executable, "-m", "fibonet", "fit", f"--config={file}", f"--output={run.path}", *flags])
    predictions = Predictions.load(run.predictions) if run.predictions.exists() else None
    return Result(run.read_metrics(), predictions, run.path)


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
