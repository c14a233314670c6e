"""Tables: read as people save them, and written so that a spreadsheet keeps text as text."""

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median
from typing import TextIO

from fibonet.errors import FibonetError
from fibonet.storage import replacing

MAX_BYTES = 200 * 2**20
# What pandas calls a column without a header.
UNNAMED = "Unnamed: "
_MAX_TITLE_LINES = 50
_MOST_KEYS = 1000
_SEPARATORS = ",;\t|"
_JSON_LINES = (".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")

# A line's number, and its cells.
Row = tuple[int, list[str]]

# What a spreadsheet would run as a formula; a bare sign or a number is harmless. Leading apostrophes
# count too, so that reading can undo the escape exactly.
_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?![\d.]*\Z))")


@dataclass(frozen=True)
class Table:
    """Cells by line number: `rows` for the columns asked for, and `others` for the rest, by header."""

    rows: dict[int, dict[str, str]]
    others: dict[str, dict[int, str]]
    separator: str


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table whose columns are not known beforehand: its cells by header, and the line of each row."""

    file: Path
    columns: dict[str, list[str]]
    lines: list[int]
    header_line: int
    # The files that some of the columns came from.
    joined: tuple[Path, ...] = ()

    def with_header_as_row(self) -> Sheet:
        """For a table that has no header. Its columns go by number."""
        columns = {str(n): [name, *cells] for n, (name, cells) in enumerate(self.columns.items(), start=1)}
        return Sheet(self.file, columns, [self.header_line, *self.lines], 0)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        write_rows(file, header, rows)


def write_rows(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([_escaped(cell) for cell in row] for row in rows)


def read_table(
    path: Path, columns: Mapping[str, Collection[str]], required: Sequence[str], blank_ok: bool = False
) -> Table:
    """Read those of `columns` that the file has.

    Args:
        path: The file.
        columns: Each column's other accepted names, in lower-case letters and digits alone.
        required: Columns that the header must have and that no row may leave empty.
        blank_ok: Rows may leave them empty after all.
    """
    text = read_text(path)
    header_line, separator, places = _find_header(path, text, columns, required)
    lines = _csv_rows(path, text, header_line, separator)
    _, header = next(lines)
    rows = {}
    others: dict[int, dict[int, str]] = {i: {} for i in range(len(header)) if i not in places.values()}
    for line, cells in lines:
        rows[line] = {name: _unescaped(cells[place]) for name, place in places.items()}
        for place, column in others.items():
            column[line] = cells[place]
        if empty := [name for name in required if not (rows[line][name] or blank_ok)]:
            raise FibonetError(f"{path}, line {line}: no {empty[0]}. Fill it in or remove the row.")
    if not rows:
        raise FibonetError(f"{path} has a header but no rows. Add a row for each scan or case.")
    return Table(rows, {header[place]: column for place, column in others.items()}, separator)


def is_table(name: str) -> bool:
    return name.casefold().endswith((".csv", ".tsv", *_JSON_LINES, *_WORKBOOKS))


def read_sheets(
    path: Path, is_header: Callable[[Sequence[str]], bool], is_western: bool = False
) -> list[Sheet]:
    """Every column of a CSV, TSV or JSON Lines file, or of each sheet of a workbook.

    The header is the first row that passes `is_header`, or else the first that is about as full as the rest.
    With `is_western`, text that is not Unicode is always Windows-1252.
    """
    suffix = path.suffix.casefold()
    if suffix in _WORKBOOKS:
        grids = [_from_header(rows, is_header) for rows in _workbook_rows(path)]
    elif suffix in (*_JSON_LINES, ".json"):
        grids = [_json_rows(path)]
    else:
        text = read_text(path) if is_western else _in_own_script(read_text(path), path)
        grids = [list(_csv_rows(path, text, *_guess_header(text, is_header)))]
    if not (sheets := [_sheet(path, rows) for rows in grids if len(rows) > 1]):
        raise FibonetError(f"{path} has no rows below a header. Add a row for each scan or patient.")
    return sheets


def header_key(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).casefold()


def one_line(name: str) -> str:
    """A name that can be drawn or printed: control characters and undecodable bytes become escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in name)


def read_text(path: Path) -> str:
    from bs4 import UnicodeDammit

    _require_size(path)
    # By a byte-order mark, else as UTF-8, else as Windows saves. A guess by statistics misreads short names.
    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def _in_own_script(text: str, path: Path) -> str:
    """Excel saves Russian and Chinese in other code pages, which read as long runs of accented letters."""
    runs = [run for run in re.findall(r"[\xa1-\xff]{4,}", text) if len(set(run)) > 3]
    if not runs or runs[0].encode("cp1252") not in (content := path.read_bytes()):
        return text
    words = {run.encode("cp1252").decode("cp1251") for run in runs}
    # Chinese, read as Russian, mixes signs and letter cases.
    russian = [w for w in words if w.isalpha() and (w[1:].islower() or w.isupper())]
    with suppress(UnicodeError):
        return content.decode("cp1251" if len(russian) > 0.7 * len(words) else "gb18030")
    return text


def _require_size(path: Path) -> None:
    if not path.is_file():
        raise FibonetError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise FibonetError(f"{path} is over {MAX_BYTES >> 20} MB, the limit for a table or a config.")


def _csv_rows(path: Path, text: str, header_line: int, separator: str) -> Iterator[Row]:
    """The header, and then each row that is not empty, at the header's length."""
    lines = islice(io.StringIO(text, newline=None), header_line - 1, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        header = next(reader, [])
        yield header_line, [cell.strip() for cell in header]
        for cells in reader:
            line = header_line - 1 + reader.line_num
            if cells == header or not "".join(cells).strip():
                continue
            if "".join(cells[len(header) :]).strip():
                raise FibonetError(
                    f"{path}, line {line}: more cells than the header has. "
                    f"Put quotes around a value that contains {separator!r}."
                )
            yield line, [cell.strip() for cell in cells[: len(header)]] + [""] * (len(header) - len(cells))
    except csv.Error as error:
        raise FibonetError(f"{path} is not valid CSV ({error}). Look for an unclosed quote.") from error


def _first_lines(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """Each line that could be the header, as each separator would split it."""
    for number, line in enumerate(islice(io.StringIO(text, newline=None), _MAX_TITLE_LINES), start=1):
        for separator in _SEPARATORS:
            reader = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
            yield number, separator, next(reader, [])


def _find_header(
    path: Path, text: str, columns: Mapping[str, Collection[str]], required: Sequence[str]
) -> tuple[int, str, dict[str, int]]:
    for number, separator, cells in _first_lines(text):
        names = [header_key(cell) for cell in cells]
        found = {
            column: [i for i, name in enumerate(names) if name == column]
            or [i for i, name in enumerate(names) if name in aliases]
            for column, aliases in columns.items()
        }
        if not all(found[column] for column in required):
            continue
        for column, places in found.items():
            if len(places) > 1:
                rivals = " and ".join(repr(cells[place].strip()) for place in places)
                raise FibonetError(f"{path}: {rivals} could each be the {column}. Name one '{column}'.")
        return number, separator, {column: places[0] for column, places in found.items() if places}
    raise FibonetError(f"{path} needs a header row with the columns {', '.join(required)}. Save it as CSV.")


def _guess_header(text: str, is_header: Callable[[Sequence[str]], bool]) -> tuple[int, str]:
    splits: dict[str, list[Row]] = {separator: [] for separator in _SEPARATORS}
    for number, separator, cells in _first_lines(text):
        if is_header(cells):
            return number, separator
        splits[separator].append((number, cells))
    # The true separator splits the most lines. Decimal commas split all but the header.
    separator = max(reversed(splits), key=lambda one: sum(len(cells) > 1 for _, cells in splits[one]))
    rows = _from_header(splits[separator], is_header)
    return rows[0][0] if rows else 1, separator


def _from_header(rows: Sequence[Row], is_header: Callable[[Sequence[str]], bool]) -> list[Row]:
    rows = [(line, cells) for line, cells in rows if any(cells)]
    first = [cells for _, cells in rows[:_MAX_TITLE_LINES]]
    filled = [sum(map(bool, cells)) for cells in first]
    named = (n for n, cells in enumerate(first) if is_header(cells))
    full = (n for n, count in enumerate(filled) if count > max(1, 0.6 * median(filled)))
    return rows[next(named, next(full, 0)) :]


def _workbook_rows(path: Path) -> list[list[Row]]:
    from python_calamine import CalamineError, CalamineWorkbook

    _require_size(path)
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
            grids = [sheet.to_python(skip_empty_area=False) for sheet in sheets]
    except CalamineError as error:
        raise FibonetError(f"{path} is damaged, or has a password. Save it again, or as CSV.") from error
    return [[(line, list(map(_as_text, cells))) for line, cells in enumerate(grid, 1)] for grid in grids]


def _json_rows(path: Path) -> list[Row]:
    """An object on each line, or one list of them."""
    text = read_text(path).strip()
    try:
        if text.startswith("["):
            objects = dict(enumerate(json.loads(text), 1))
        else:
            objects = {n: json.loads(line) for n, line in enumerate(text.split("\n"), 1) if line.strip()}
        header = list(dict.fromkeys(name for found in objects.values() for name in found.keys()))  # noqa: SIM118
    except (ValueError, AttributeError, RecursionError) as error:
        raise FibonetError(f"{path} is not JSON Lines. Write one whole object on each line.") from error
    if len(header) > _MOST_KEYS:
        raise FibonetError(f"{path} has over {_MOST_KEYS} keys. Write one object for each scan or patient.")
    return [
        (0, header),
        *((n, [_as_text(found.get(name)) for name in header]) for n, found in objects.items()),
    ]


def _as_text(value: object) -> str:
    # Hugging Face exports an image as its path and its bytes.
    if isinstance(value, dict) and "path" in value:
        return _as_text(value["path"])
    if isinstance(value, list) and len(value) < 2:
        return _as_text(value[0]) if value else ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()


def _sheet(path: Path, rows: Sequence[Row]) -> Sheet:
    (header_line, header), body = rows[0], rows[1:]
    columns: dict[str, list[str]] = {}
    for place, name in enumerate(header):
        cells = [_unescaped(cells[place]) for _, cells in body]
        if name or any(cells):
            name = name or f"{UNNAMED}{place}"
            while name in columns:
                name += "'"
            columns[name] = cells
    return Sheet(path, columns, [line for line, _ in body], header_line)


def _escaped(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
