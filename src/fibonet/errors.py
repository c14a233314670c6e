"""The one error that users are meant to read."""

from collections.abc import Iterable


class FibonetError(Exception):
    """Bad input or settings. The message names the cause and the remedy; the command prints only it."""


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, for a message."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
