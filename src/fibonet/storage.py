"""Where fibonet keeps files, and how it writes them whole."""

import hashlib
import io
import json
import os
import uuid
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from fibonet.errors import FibonetError, some

if TYPE_CHECKING:
    from PIL.Image import Image

DRAFTS = f".{'[0-9a-f]' * 32}.part"
PathLike = str | os.PathLike[str]


def as_paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(path).expanduser() for path in ([given] if isinstance(given, str | os.PathLike) else given)]


def cache_folder(section: str) -> Path:
    """A folder in the user's cache. It holds copies of scans, so only its owner may enter."""
    base = os.environ.get("FIBONET_CACHE") or platformdirs.user_cache_dir("fibonet", appauthor=False)
    folder = Path(base).expanduser().absolute() / section
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def require_free(folder: Path, names: Iterable[str], flag: str = "--output") -> None:
    """Refuse an output folder in which one of these files would be replaced."""
    if folder.exists() and not folder.is_dir():
        raise FibonetError(f"{folder} is a file. Give {flag} a folder.")
    if taken := [name for name in names if (folder / name).exists()]:
        raise FibonetError(f"{folder} already has {some(taken)}. Choose another {flag}.")


def require_outside(folder: Path, data_root: PathLike | None, flag: str = "--output") -> None:
    if data_root and folder.resolve().is_relative_to(Path(data_root).expanduser().resolve()):
        raise FibonetError(f"{folder} is in the data folder {data_root}. Give an {flag} outside it.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write. It takes `path`'s place only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        # A full disk names no file, and the draft's name would mean nothing to the user.
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, refusal: str = "") -> Iterator[None]:
    """One process at a time works on `path`. Another waits or, given a `refusal`, fails. A kill frees it."""
    import filelock

    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32]
    lock = filelock.FileLock(cache_folder("locks") / name, timeout=0 if refusal else -1)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise FibonetError(refusal) from error
    try:
        yield
    finally:
        lock.release()


def checksum(file: Path) -> int:
    """CRC-32, as in a zip archive."""
    total = 0
    with file.open("rb") as opened:
        while block := opened.read(2**20):
            total = zlib.crc32(block, total)
    return total


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_picture(path: Path, picture: Image) -> None:
    with replacing(path) as draft:
        picture.save(draft, "PNG", compress_level=1)


def write_tensors(path: Path, content: Any) -> None:
    import torch

    # Through memory, because torch's own writer reports a full disk as an internal error.
    torch.save(content, buffer := io.BytesIO())
    with replacing(path) as draft:
        draft.write_bytes(buffer.getbuffer())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")
