"""A CSV manifest: path and label, and optionally patient, split and mask."""

import os
import posixpath
from itertools import islice
from pathlib import Path

from fibonet.data.manifests.manifest import Manifest, Scan, folded, split_named, tidied
from fibonet.errors import FibonetError, some
from fibonet.readers.reading import file_and_part
from fibonet.tables import Table, read_table

_PEOPLE = ("patient", "pat", "subject", "subj", "case", "participant")
_ID_WORDS = ("", "s", "id", "uid", "no", "nr", "num", "number", "name", "code", "key")
_COLUMNS = {
    "path": {"file", "filename", "filepath", "image", "imagepath", "imagefile", "imagename", "imgpath"},
    "label": {"labels", "class", "classname", "category", "diagnosis"},
    "patient": {"pid", "mrn", *(who + what for who in _PEOPLE for what in _ID_WORDS)},
    "split": {"set", "subset", "partition"},
    "mask": {"maskpath", "maskfile"},
}
_MISSING = {"na", "n/a", "#n/a", "nan", "null"}
# These could be classes, but not patients.
_NOT_GIVEN = {*_MISSING, "", "-", "?", "none", "unknown"}
# Up to so many are left for reading to report, so that `audit` can list them and examine the rest.
_MOST_MISSING = 1000


def read_manifest_file(file: Path) -> Manifest:
    table = read_table(file, _COLUMNS, required=("path", "label"))
    _require_files(table, file)
    _adopt_split_column(table, file)
    scans: dict[str, Scan] = {}
    for line, row in table.rows.items():
        if folded(row["label"]) in _MISSING:
            raise FibonetError(
                f"{file}, line {line}: the label is {row['label']}. Fill it in or remove the row."
            )
        patient, mask = (_given(row.get(column, "")) for column in ("patient", "mask"))
        scan = Scan(
            path=_relative(row["path"], file.parent),
            label=row["label"],
            patient=patient,
            split=parse_split(row["split"], file, line) if "split" in row else "",
            mask=mask and _relative(mask, file.parent),
        )
        if scans.setdefault(scan.path, scan) != scan:
            raise FibonetError(
                f"{file}, line {line}: {scan.path} is listed twice, differently. Keep one row."
            )
    unused = [name for name in table.others if name]
    notes = [f"Columns of the manifest that are not used: {some(unused, 10)}."] if unused else []
    return Manifest(file.parent, tidied(list(scans.values())), notes=notes)


def parse_split(cell: str, file: Path, line: int) -> str:
    if split := ("excluded" if folded(cell) == "excluded" else split_named(cell)):
        return split
    raise FibonetError(f"{file}, line {line}: the split is {cell!r}. Write train, val, test or excluded.")


def _require_files(table: Table, file: Path) -> None:
    """Before any other work on the rows, and on plain strings: a million `Path`s take many seconds."""
    folder = os.fspath(file.parent)
    paths = (os.path.join(folder, _normalised(row["path"])) for row in table.rows.values())  # noqa: PTH118
    missing = (path for path in paths if not os.access(file_and_part(path)[0], os.F_OK))
    examples = list(islice(missing, 3))
    count, total = len(examples) + sum(1 for _ in missing), len(table.rows)
    if count == total:
        fault = f"None of the images in {file} exists ({total:,} rows)"
    elif count > _MOST_MISSING:
        fault = f"{count:,} of the {total:,} images in {file} do not exist"
    else:
        return
    raise FibonetError(
        f"{fault}, such as {some(map(Path, examples))}. "
        "Write paths relative to the manifest's folder, or absolute, and remove the rows of lost files."
    )


def _adopt_split_column(table: Table, file: Path) -> None:
    """Know the split column by its content under any name, or the user's test images would be trained on."""
    if "split" in next(iter(table.rows.values())):
        return
    parts = {name: set(map(split_named, set(cells.values()))) for name, cells in table.others.items()}
    names = [name for name in parts if "train" in parts[name] and parts[name] & {"val", "test"}]
    if len(names) > 1:
        raise FibonetError(f"{file}: {some(names)} could each be the split. Name one 'split'.")
    for name in names:
        for line, cell in table.others.pop(name).items():
            table.rows[line]["split"] = cell


def _given(cell: str) -> str:
    return "" if folded(cell) in _NOT_GIVEN else cell


def _normalised(cell: str) -> str:
    return posixpath.normpath(cell.replace("\\", "/").replace("\0", ""))


def _relative(cell: str, folder: Path) -> str:
    path = _normalised(cell)
    if Path(path).is_absolute() and Path(path).drive == folder.drive:
        return Path(
            os.path.relpath(Path(path).parent.resolve(), folder.resolve()), Path(path).name
        ).as_posix()
    return path
