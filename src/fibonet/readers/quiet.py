"""Silence for the libraries that decode files, whose warnings quote headers and name no file.

`warnings.catch_warnings` acts on every thread, and two threads that overlap in it leave its filter behind.
The filters here match only on a thread that is inside `quietly`, and go when the last such thread leaves.
"""

import logging
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

# A logger's filter does not reach its children.
_LOGGERS = (
    "pydicom",
    "pydicom.pixels.decoders.base",
    "pydicom.pixels.utils",
    "PIL.TiffImagePlugin",
    "nibabel.global",
)
_LOCK = threading.Lock()
_quiet_threads: list[int] = []


def _is_quiet() -> bool:
    return threading.get_ident() in _quiet_threads


def _is_heard(_: logging.LogRecord) -> bool:
    return not _is_quiet()


class _ByThread(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _is_quiet()


class _OnQuietThread(Warning, metaclass=_ByThread):
    """As a filter's category, it matches every warning of a quiet thread, and no other."""


_FILTER = ("ignore", None, _OnQuietThread, None, 0)


@contextmanager
def quietly() -> Iterator[None]:
    # Where each thread has filters of its own, as in a free-threaded build, the plain way is safe.
    by_context = getattr(sys.flags, "context_aware_warnings", False)
    with _filtered(), warnings.catch_warnings(action="ignore") if by_context else nullcontext():
        yield


@contextmanager
def _filtered() -> Iterator[None]:
    with _LOCK:
        # Not by `filterwarnings`, which would make the once-only warnings of the caller show again.
        filters: Any = warnings.filters
        if filters[:1] != [_FILTER]:
            filters.insert(0, _FILTER)
        if not _quiet_threads:
            for name in _LOGGERS:
                logging.getLogger(name).addFilter(_is_heard)
        _quiet_threads.append(threading.get_ident())
    try:
        yield
    finally:
        with _LOCK:
            _quiet_threads.remove(threading.get_ident())
            if not _quiet_threads:
                for name in _LOGGERS:
                    logging.getLogger(name).removeFilter(_is_heard)
                while _FILTER in filters:
                    filters.remove(_FILTER)
