"""Which column of a table is the label, the patient, the split or the mask."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fibonet.data.manifests.ids import id_key, is_blank, spelt_alike
from fibonet.data.manifests.manifest import folded, split_named
from fibonet.data.manifests.words import mostly, says_circumstance, says_diagnosis, says_label, says_person
from fibonet.errors import FibonetError, some
from fibonet.tables import UNNAMED, header_key

Columns = Mapping[str, Sequence[str]]

_PEOPLE = ("patient", "pat", "subject", "subj", "case", "participant")
_ID_WORDS = ("", "s", "id", "uid", "no", "nr", "num", "number", "name", "code", "key")
_ALIASES = {
    "path": {"file", "filename", "filepath", "image", "imagepath", "imagefile", "imagename", "imgpath"},
    "label": {"labels", "class", "classname", "category", "diagnosis"},
    "patient": {"pid", "mrn", *(who + what for who in _PEOPLE for what in _ID_WORDS)},
    "split": {"set", "subset", "partition"},
    "mask": {"maskpath", "maskfile"},
}
# A spreadsheet saves TRUE and FALSE in its user's language.
_TRUE = "1|x|true|verdadero|verdadeiro|vero|vrai|wahr|benar|истина|yes|y|sim|sí|si|sì|oui|ja|ya|да|是"
_FALSE = "0||false|falso|faux|falsch|salah|ложь|no|n|não|nao|non|nein|tidak|нет|否"
_BITS = dict.fromkeys(_TRUE.split("|"), 1) | dict.fromkeys(_FALSE.split("|"), 0)
_MOST_CLASSES, _MOST_NUMBERED_CLASSES = 100, 20
_COLUMNS_NAMED = 20


@dataclass(frozen=True)
class LabelColumns:
    """One column of labels, or a column of 0 and 1 for each class.

    Attributes:
        is_evident: Its name or its values say that it is the label.
    """

    names: tuple[str, ...]
    is_evident: bool = False

    def __str__(self) -> str:
        return ",".join(self.names)

    def labels(self, columns: Columns) -> list[str]:
        """One for each row; '' where it has none, or several."""
        if len(self.names) == 1:
            return spelt_alike(["" if is_blank(cell) else cell for cell in columns[self.names[0]]])
        # pandas writes `label_glioma`.
        prefix = self.names[0].partition("_")[0] + "_"
        has_prefix = says_label(prefix) and all(name.startswith(prefix) for name in self.names)
        classes = [name.removeprefix(prefix) if has_prefix else name for name in self.names]
        rows = zip(*(_bits(columns[name]) or [0] * len(columns[name]) for name in self.names), strict=True)
        labels = [classes[row.index(1)] if sum(row) == 1 else "" for row in rows]
        return ["" if folded(label) in ("unlabeled", "unlabelled") else label for label in labels]


def is_header(cells: Sequence[str]) -> bool:
    return all(_named(cells, role) for role in ("path", "label"))


def column_for(role: str, columns: Columns, file: Path) -> str | None:
    """By its name. A split is also known by its content, or the user's test images would be trained on."""
    names = _named(columns, role)
    if not names and role == "patient":
        names = [name for name in columns if len(name) > 1 and says_person(name)][:1]
    if not names and role == "split":
        names = [name for name, cells in columns.items() if _are_splits(set(cells))]
    if len(names) > 1:
        rivals = " and ".join(map(repr, names))
        raise FibonetError(f"{file}: {rivals} could each be the {role}. Name one '{role}'.")
    return next(iter(names), None)


def path_columns(columns: Columns) -> list[str]:
    return _named(columns, "path")


def label_choices(columns: Columns, taken: Collection[str | None], wanted: str | None) -> list[LabelColumns]:
    """What the label could be: the `wanted` columns, else those so named, else all that hold classes."""
    if wanted:
        for asked in ([wanted], wanted.split(",")):
            if all(names := [_spelt(name, columns) for name in asked]):
                return [LabelColumns(tuple(names), True)]
        return []
    free = {name: cells for name, cells in columns.items() if name not in taken}
    if names := _named(free, "label"):
        return _distinct([LabelColumns((name,), True) for name in names], columns)
    one_hot = _one_hot(free)
    choices = [LabelColumns(one_hot, mostly(says_diagnosis, one_hot))] if one_hot else []
    for name, cells in free.items():
        values = {id_key(cell) for cell in set(cells) if not is_blank(cell)}
        if name in one_hot or name.startswith(UNNAMED) or not 2 <= len(values) <= _MOST_CLASSES:
            continue
        if any(re.fullmatch(r"-?\d*[.,]\d+", value) for value in values):
            continue
        # Every question has the answers yes and no.
        is_evident = mostly(lambda value: len(value) > 5 and says_diagnosis(value), values)
        is_evident |= _says_label(name)
        most = _MOST_NUMBERED_CLASSES if all(map(str.isdecimal, values)) else _MOST_CLASSES
        repeats = len(values) <= min(most, max(2, len(cells) / 2))
        if (is_evident and len(values) < len(cells)) or (repeats and not says_circumstance(name)):
            choices.append(LabelColumns((name,), is_evident))
    choices = _distinct(choices, columns)
    # Tumour types may stand beside grades, so only a name settles it.
    named = [c for c in choices if c.is_evident and (len(c.names) > 1 or _says_label(c.names[0]))]
    return named or choices


def describe_choices(
    file: Path, columns: Columns, choices: Sequence[LabelColumns], wanted: str | None
) -> str:
    """Why there is not exactly one choice, and the remedy."""
    if not choices:
        fault = f"has no column {wanted!r}" if wanted else "has no column that is plainly the label"
        return f"{file} {fault}. Set --data.label_column to one of {some(columns, _COLUMNS_NAMED)}."
    shown = [f"{choice} ({some(sorted(set(choice.labels(columns)) - {''}), 3)})" for choice in choices]
    flags = sum(_bits(columns[choice.names[0]]) is not None for choice in choices)
    return (
        f"In {file}, several columns could each be the label: {some(shown, _COLUMNS_NAMED)}. "
        f"Choose one with --data.label_column, as in --data.label_column {str(choices[0])!r}."
        + (" If each class has a column, name them all, with commas between them." if flags > 2 else "")
    )


def unused_columns_notes(columns: Columns, used: Collection[str | None], table: str) -> list[str]:
    unused = [name for name in columns if name not in used and not name.startswith(UNNAMED)]
    return [f"Columns of {table} that are not used: {some(unused, 10)}."] if unused else []


def _says_label(name: str) -> bool:
    return says_label(name) and not says_circumstance(name)


def _named(names: Collection[str], role: str) -> list[str]:
    exact = [name for name in names if header_key(name) == role]
    return exact or [name for name in names if header_key(name) in _ALIASES[role]]


def _spelt(name: str, columns: Columns) -> str:
    alike = (column for column in columns if header_key(column) == header_key(name))
    return name if name in columns else next(alike, "")


def _are_splits(cells: Collection[str]) -> bool:
    parts = set(map(split_named, cells)) if len(cells) <= _MOST_CLASSES else set()
    return "train" in parts and bool(parts & {"val", "test"})


def _bits(cells: Sequence[str]) -> list[int] | None:
    bits = {}
    for cell in set(cells):
        if (key := id_key(cell)) not in _BITS:
            return None
        bits[cell] = _BITS[key]
    return [bits[cell] for cell in cells]


def _one_hot(columns: Columns) -> tuple[str, ...]:
    """The longest run of columns of 0 and 1 in which nearly every row has a single 1."""
    flags = {name: bits for name, cells in columns.items() if (bits := _bits(cells)) and any(cells)}
    names, best = list(flags)[:_MOST_CLASSES], tuple[str, ...]()
    for start, first in enumerate(names):
        sums = flags[first]
        for end in range(start + 1, len(names) if len(names) - start > len(best) else 0):
            sums = [a + b for a, b in zip(sums, flags[names[end]], strict=True)]
            run = tuple(names[start : end + 1])
            if sums.count(1) + sums.count(0) < 0.9 * len(sums):
                break
            if sums.count(1) >= 0.9 * len(sums) and sum(any(flags[name]) for name in run) > 1:
                best = max(best, run, key=len)
    return best


def _distinct(choices: Sequence[LabelColumns], columns: Columns) -> list[LabelColumns]:
    """Columns that divide the rows alike, as a class's number and its name do, are one choice: the name."""
    if len(choices) < 2:
        return list(choices)
    alike: dict[tuple[int, ...], list[tuple[bool, LabelColumns]]] = {}
    for choice in choices:
        labels = choice.labels(columns)
        numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
        is_wordless = not mostly(says_diagnosis, numbers) and not (
            choice.is_evident and not mostly(str.isdecimal, numbers)
        )
        alike.setdefault(tuple(map(numbers.__getitem__, labels)), []).append((is_wordless, choice))
    distinct = []
    for rivals in alike.values():
        if any(choice.is_evident for _, choice in rivals):
            best = min(rivals, key=lambda rival: (rival[0], not rival[1].is_evident))[1]
            distinct.append(LabelColumns(best.names, True))
        else:
            distinct += [choice for _, choice in rivals]
    return distinct
