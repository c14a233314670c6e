"""Commands timed from outside, and the phantom folders that they are timed on. Linux only."""

import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from PIL import Image

from fibonet.data.phantoms import CLASSES, draw_phantom


@dataclass
class Measured:
    """`lines` is the output, each with its seconds from the start. `private_gb` leaves out mapped files."""

    seconds: float = 0
    peak_gb: float = 0
    private_gb: float = 0
    lines: list[tuple[float, str]] = field(default_factory=list)

    def epochs(self) -> list[tuple[float, float]]:
        """When each epoch ended, and its validation accuracy."""
        found = ((at, re.search(r"Epoch \d+/.*val/accuracy ([\d.]+)", line)) for at, line in self.lines)
        return [(at, float(match[1])) for at, match in found if match]

    def epoch_seconds(self) -> float:
        """The mean of the epochs after the first, which also pays for starting; or else the first."""
        ends = [at for at, _ in self.epochs()]
        if len(ends) > 1:
            return (ends[-1] - ends[0]) / (len(ends) - 1)
        return ends[0] - next(at for at, line in self.lines if "Training on" in line)


def report(name: str, result: str) -> None:
    print(f"{name}: {result}", flush=True)


def python(*arguments: object) -> Measured:
    result, started = Measured(), time.perf_counter()
    command = [sys.executable, "-u", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        threading.Thread(target=_watch_memory, args=(process, result), daemon=True).start()
        result.lines = [(time.perf_counter() - started, line) for line in process.stdout or ()]
    result.seconds = time.perf_counter() - started
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{''.join(line for _, line in result.lines)}")
    return result


def phantom_folder(scratch: Path, images: int, size: int = 630) -> Path:
    """Class folders of colour JPEGs, like the public sets'."""
    root = scratch / f"{images}-at-{size}px"
    if not root.exists():
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(_write_phantom, root, size), range(images), chunksize=64))
    return root


def _write_phantom(root: Path, size: int, number: int) -> None:
    label = CLASSES[number // 3 % len(CLASSES)]
    (root / label).mkdir(parents=True, exist_ok=True)
    pixels, _ = draw_phantom(label, patient=number // 3, level=number % 3, size=min(size, 128))
    Image.fromarray(pixels).resize((size, size)).convert("RGB").save(
        root / label / f"{number}.jpg", quality=90
    )


def _watch_memory(process: subprocess.Popen, result: Measured) -> None:
    with suppress(OSError, KeyError):
        while True:
            status = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text()))
            result.peak_gb = int(status["VmHWM"]) * 1024 / 1e9
            result.private_gb = max(result.private_gb, int(status["RssAnon"]) * 1024 / 1e9)
            time.sleep(0.05)
