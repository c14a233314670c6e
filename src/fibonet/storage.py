"""Where fibonet keeps files, and how it writes them whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


def cache_folder(section: str) -> Path:
    """A folder in the user's cache. It holds copies of scans, so only its owner may enter."""
    base = os.environ.get("FIBONET_CACHE") or platformdirs.user_cache_dir("fibonet", appauthor=False)
    folder = Path(base).expanduser().absolute() / section
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write. It takes `path`'s place only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
