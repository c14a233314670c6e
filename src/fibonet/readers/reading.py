"""Many files read at once, with every failure kept."""

import heapq
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

from tqdm import tqdm

from fibonet.errors import FibonetError
from fibonet.readers.dicom import VERSION
from fibonet.readers.pictures import UnreadableImage
from fibonet.readers.slices import read_slice

_FILES_A_TASK = 16
_FAILURES_NAMED = 10


def usable_cores() -> int:
    return os.process_cpu_count() or 1


def map_ahead[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task], threads: int
) -> Iterator[Result]:
    """`map` in threads that run only a little ahead of the consumer, so that memory stays bounded."""
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, tasks, buffersize=2 * threads)


def describe_unreadable(failures: Mapping[Path, str]) -> str:
    """Their count, and the first few with their reasons."""
    named = heapq.nsmallest(_FAILURES_NAMED, failures, key=os.fspath)
    lines = [f"Cannot read {len(failures):,} image(s). Replace or remove:"]
    lines += [f"{path}: {failures[path]}" for path in named]
    if len(failures) > len(named):
        lines.append(f"and {len(failures) - len(named):,} more")
    return "\n  ".join(lines)


class Reader[T]:
    """Yields `(index, convert(bytes))` for each readable file, in order, and collects the `failures`.

    Threads suffice, because Pillow and hashlib release the GIL. For a stored run, `version` must be that of
    its preprocessing.
    """

    def __init__(
        self, paths: Sequence[Path], convert: Callable[[bytes], T], label: str, version: int = VERSION
    ) -> None:
        self.paths = paths
        self.convert = convert
        self.label = label
        self.version = version
        self.failures: dict[Path, str] = {}

    def __iter__(self) -> Iterator[tuple[int, T]]:
        count = len(self.paths)
        return iter(tqdm(self._results(), self.label, count, unit="file", leave=False, disable=None))

    def require_all(self) -> None:
        if self.failures:
            raise FibonetError(describe_unreadable(self.failures))

    def _results(self) -> Iterator[tuple[int, T]]:
        tasks = batched(range(len(self.paths)), _FILES_A_TASK, strict=False)
        for results in map_ahead(self._read, tasks, min(usable_cores(), 16)):
            yield from results

    def _read(self, indices: Iterable[int]) -> list[tuple[int, T]]:
        results = []
        for index in indices:
            try:
                results.append((index, self.convert(read_slice(self.paths[index], self.version))))
            except UnreadableImage as error:
                self.failures[self.paths[index]] = str(error)
        return results
