"""Any slice as the bytes of an image file, and many at once with every failure kept.

`scan.nii.gz#042` is a slice of a volume or of a multi-frame file, and `1.mat#mask` a figshare slice's mask.
`scan.npz#mask#042` is a slice of the mask that a volume's own file holds.
`x_t1.nii.gz#t1+t2#042` is a slice of a study, with a plane for each sequence.
A medical file gives its pixels alone, so its header reaches neither the cache nor a fingerprint.
"""

import heapq
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import batched
from pathlib import Path

from tqdm import tqdm

from fibonet.errors import FibonetError
from fibonet.readers.base import VERSION, Stack, UnreadableImage
from fibonet.readers.formats import contents_of, describe_unknown, format_named, format_of, read_volume
from fibonet.readers.pictures import NotAPicture, as_float_image, as_float_stack, read_bytes
from fibonet.readers.resampling import read_resampled_mask, read_study
from fibonet.readers.study_paths import ResampledMask, Study

MASK = "#mask"
_PART = re.compile(r"(.+)#(\d+|mask)", re.DOTALL)
# A scan and its mask, for the threads that are finishing one volume and those that have begun the next.
# A whole study counts as one.
_STACKS_KEPT = 4
_LOADING = threading.Lock()
_FILES_A_TASK = 16
_FAILURES_NAMED = 10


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
            except NotAPicture:
                self.failures[self.paths[index]] = describe_unknown()
            except UnreadableImage as error:
                self.failures[self.paths[index]] = str(error)
        return results


def read_slice(path: Path, version: int = VERSION) -> bytes:
    """For a stored run, `version` must be that of its preprocessing."""
    name, part = _whole_and_part(str(path))
    file = Path(name) if part else path
    found, content = format_named(file.name), b""
    if not part.isdigit() and (found is None or found.is_often_misnamed):
        content = read_bytes(file)
        found = format_of(file, content)

    if found and found.read_labelled:
        if (labelled := found.read_labelled(file)) is None:
            raise UnreadableImage(f"not a slice of the {found.name} set")
        return as_float_image(labelled.mask if part == "mask" else labelled.image)
    if part.isdigit():
        stack = read_stack(file, version)
        if not 1 <= int(part) <= len(stack):
            raise UnreadableImage(f"the volume has slices 1 to {len(stack)}")
        pixels = stack[int(part) - 1]
        return as_float_stack(list(pixels)) if Study.at(file) else as_float_image(pixels)
    if found and found.read_volume:
        if found.read_contents and ((contents := contents_of(file)) is None or contents.is_slice):
            return as_float_image(read_volume(file, mask=part == "mask")[0])
        raise UnreadableImage("a volume; name one of its slices, as in scan.nii.gz#080")
    if found and found.read_frames:
        if len(frames := found.read_frames(file, version)) > 1:
            raise UnreadableImage("holds several frames; name one, as in scan.dcm#012")
        return as_float_image(frames[0])
    return content


def read_stack(file: Path, version: int) -> Stack:
    """The slices of a volume, a multi-frame file or a study. The last few are kept in memory.

    A study's slice has the axes (channel, row, column).
    """
    name, part = _whole_and_part(str(file))
    file = Path(name) if part == "mask" else file
    joint = Study.at(file) or ResampledMask.at(file)
    try:
        statuses = [stored.stat() for stored in (joint.files if joint else [file])]
    except OSError as error:
        whose = f"{Path(error.filename).name}: " if joint else ""
        raise UnreadableImage(whose + (error.strerror or str(error))) from error
    stamps = tuple((status.st_mtime_ns, status.st_size) for status in statuses)
    with _LOADING:
        return _stack(joint or file, version, part == "mask", stamps)


def slice_name(path: str, index: int) -> str:
    """Slices count from 1."""
    return f"{path}#{index + 1:03}"


def file_and_part(path: str) -> tuple[str, str]:
    """The part is a slice's number, `mask`, or '' for a whole file, whose name may end like a part.

    The file of a study is its reference.
    """
    whole, part = _whole_and_part(path)
    return whole.rpartition("#")[0] if Study.at(whole) else whole, part


def study_in(path: Path) -> Study | None:
    """For the path of a study, or of one of its slices."""
    return Study.at(_whole_and_part(str(path))[0])


def describe_unreadable(failures: Mapping[Path, str]) -> str:
    """Their count, and the first few with their reasons."""
    named = heapq.nsmallest(_FAILURES_NAMED, failures, key=os.fspath)
    lines = [f"Cannot read {len(failures):,} image(s). Replace or remove:"]
    lines += [f"{path}: {failures[path]}" for path in named]
    if len(failures) > len(named):
        lines.append(f"and {len(failures) - len(named):,} more")
    return "\n  ".join(lines)


def usable_cores() -> int:
    return os.process_cpu_count() or 1


def map_ahead[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task], threads: int
) -> Iterator[Result]:
    """`map` in threads that run only a little ahead of the consumer, so that memory stays bounded."""
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, tasks, buffersize=2 * threads)


def _whole_and_part(path: str) -> tuple[str, str]:
    match = _PART.fullmatch(path)
    return (match[1], match[2]) if match and not os.access(path, os.F_OK) else (path, "")


@lru_cache(_STACKS_KEPT)
def _stack(source: Path | Study | ResampledMask, version: int, mask: bool, _stamps: object) -> Stack:
    if isinstance(source, Study):
        return list(read_study(source))
    if isinstance(source, ResampledMask):
        return list(read_resampled_mask(source))
    read_frames = format_of(source).read_frames
    return read_frames(source, version) if read_frames else list(read_volume(source, mask=mask))
