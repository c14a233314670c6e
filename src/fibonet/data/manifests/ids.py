"""Ids and labels, as they were before a spreadsheet saved them."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal

from fibonet.data.manifests.manifest import folded
from fibonet.data.manifests.words import (
    has_number,
    is_series,
    mostly,
    says_diagnosis,
    says_numbered_class,
    says_person,
)

MISSING = {"na", "n/a", "#n/a", "nan", "null"}
_BLANK = {*MISSING, "", "-", "?", "<na>", "[not available]"}
# These could be classes, but not patients.
_NOBODY = {"none", "unknown"}
# In every language, as `#DIV/0!`, `#¿NOMBRE?` or `#NV`. `#12` is an id.
_ERROR = re.compile(r"#.*[!?]|#\D*|err:\d+")
# `1.000` may be a thousand, and `12E3` a code. A spreadsheet writes an exponent with its sign.
_WHOLE_NUMBER = re.compile(r"[0-9]{1,40}([.,](?!000$)0+)?|[0-9]([.,][0-9]{1,40})?e\+[0-9]{1,2}")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}([, '][0-9]{3})+")
_KEPT_AS_TEXT = re.compile(r"""'(\d+)|="(.*)\"""")
_LONG_CODE = re.compile(r"\d{4}|\d{3}$|[0-9a-f]{8}")
_MANY_FOLDERS, _SEVERAL_FOLDERS = 8, 3


def is_blank(cell: str) -> bool:
    text = folded(cell)
    return text in _BLANK or bool(_ERROR.fullmatch(text))


def id_key(cell: str) -> str:
    """Equal for `173`, `173.0`, `00173` and `1.73E+02`."""
    text = folded(cell)
    if kept := _KEPT_AS_TEXT.fullmatch(text):
        text = kept[1] or kept[2]
    if _THOUSANDS.fullmatch(text):
        return re.sub(r"\D", "", text)
    if _WHOLE_NUMBER.fullmatch(text) and (number := Decimal(text.replace(",", "."))) == int(number):
        return str(int(number))
    return text


def given(cell: str) -> str:
    """A patient or a path; '' where the cell names none."""
    return "" if is_blank(cell) or folded(cell) in _NOBODY else cell


def spelt_alike(cells: Sequence[str]) -> list[str]:
    """Each number in one spelling: its first in digits alone, so that `007` keeps its zeros."""
    keys = {cell: id_key(cell) for cell in dict.fromkeys(cells)}
    spellings = {key: cell for cell, key in reversed(keys.items()) if cell.isdecimal()}
    return [spellings.get(keys[cell], keys[cell]) if keys[cell].isdecimal() else cell for cell in cells]


def are_ids(names: Collection[str]) -> bool:
    """Whether folders so named are patients rather than classes. Classes are numbered too, but from 0."""
    if len(names) < _SEVERAL_FOLDERS or sum(map(has_number, names)) < 0.9 * len(names):
        return False
    # `glioma_512` and `normal_512` differ in their words.
    if mostly(says_numbered_class, names) or (mostly(says_diagnosis, names) and not is_series(names)):
        return False
    if mostly(says_person, names) or mostly(_LONG_CODE.search, names):
        return True
    from_zero = {re.sub(r"\D", "", name).lstrip("0") for name in names} == {
        "",
        *map(str, range(1, len(names))),
    }
    return is_series(names) and len(names) >= _MANY_FOLDERS and not from_zero
