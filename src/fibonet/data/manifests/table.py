"""A manifest: a table whose rows give each scan's own path, with its label, patient, split, mask and site."""

import os
import posixpath
from itertools import islice
from pathlib import Path

from fibonet.data.manifests.columns import (
    column_for,
    describe_choices,
    label_choices,
    path_columns,
    unused_columns_notes,
)
from fibonet.data.manifests.ids import MISSING, given, spelt_alike
from fibonet.data.manifests.manifest import Manifest, Scan, folded, split_named, tidied
from fibonet.data.manifests.sites import site_column
from fibonet.data.preprocessing import VERSION
from fibonet.errors import FibonetError, some
from fibonet.readers.files import passed_over
from fibonet.readers.reading import file_and_part
from fibonet.tables import Sheet

# Up to so many are left for reading to report, so that `audit` can list them and examine the rest.
_MOST_MISSING = 1000


def is_manifest(sheet: Sheet) -> bool:
    """Whether it has a column of paths that lead somewhere from its folder."""
    names = path_columns(sheet.columns)
    return bool(names) and any(cell and _exists(sheet, cell) for cell in sheet.columns[names[0]])


def has_labels(sheet: Sheet) -> bool:
    return bool(label_choices(sheet.columns, _roles(sheet).values(), None))


def read_manifest(sheet: Sheet, label_column: str | None = None, version: int = VERSION) -> Manifest:
    """Version 1 takes labels and patients as they are spelt."""
    file, columns, roles = sheet.file, sheet.columns, _roles(sheet)
    if len(choices := label_choices(columns, roles.values(), label_column)) != 1:
        raise FibonetError(describe_choices(file, columns, choices, label_column))
    (choice,) = choices
    paths, patients, splits, masks, sites = (
        columns.get(name or "", [""] * len(sheet.lines)) for name in roles.values()
    )
    require_files(sheet)
    labels, patients = choice.labels(columns), list(map(given, patients))
    if version == 1:
        labels = ["" if folded(cell) in MISSING else cell for cell in columns[choice.names[0]]]
    else:
        patients = spelt_alike(patients)

    scans: dict[str, Scan] = {}
    unlabelled = []
    for row, line in enumerate(sheet.lines):
        if not paths[row]:
            raise FibonetError(f"{file}, line {line}: no path. Fill it in or remove the row.")
        if not labels[row]:
            if not label_column and len(choice.names) == 1:
                cell = columns[choice.names[0]][row]
                raise FibonetError(
                    f"{file}, line {line}: {f'the label is {cell}' if cell else 'no label'}. Fill it in, or "
                    f"leave such rows out with --data.label_column {str(choice)!r}."
                )
            unlabelled.append(paths[row])
            continue
        scan = Scan(
            path=relative(paths[row], file.parent),
            label=labels[row],
            patient=patients[row],
            split=parse_split(splits[row], file, line) if roles["split"] else "",
            mask=given(masks[row]) and relative(masks[row], file.parent),
            site=sites[row],
        )
        if scans.setdefault(scan.path, scan) != scan:
            raise FibonetError(
                f"{file}, line {line}: {scan.path} is listed twice, differently. Keep one row."
            )
    if not scans:
        raise FibonetError(f"{file} has no label in {choice}. Choose another --data.label_column.")
    notes = passed_over(unlabelled, f"without a label in {file.name}")
    notes += unused_columns_notes(columns, [*roles.values(), *choice.names], "the manifest")
    origin = f"the column {roles['patient']!r} of {file.name}" if any(patients) else ""
    return Manifest(
        file.parent,
        tidied(list(scans.values())),
        notes=notes,
        patients_from=origin,
        labels_from=f"{str(choice)!r} in {file.name}",
    )


def parse_split(cell: str, file: Path, line: int) -> str:
    if split := ("excluded" if folded(cell) == "excluded" else split_named(cell)):
        return split
    raise FibonetError(f"{file}, line {line}: the split is {cell!r}. Write train, val, test or excluded.")


def require_files(sheet: Sheet) -> None:
    """Of a table that has a column of paths."""
    missing = (cell for cell in sheet.columns[path_columns(sheet.columns)[0]] if not _exists(sheet, cell))
    examples = [sheet.file.parent / _normalised(cell) for cell in islice(missing, 3)]
    count, total = len(examples) + sum(1 for _ in missing), len(sheet.lines)
    if count == total:
        fault = f"None of the images in {sheet.file} exists ({total:,} rows)"
    elif count > _MOST_MISSING:
        fault = f"{count:,} of the {total:,} images in {sheet.file} do not exist"
    else:
        return
    raise FibonetError(
        f"{fault}, such as {some(examples)}. "
        "Write paths relative to the manifest's folder, or absolute, and remove the rows of lost files. "
        "If the scans lie elsewhere, give their folder as data.root, and the table as --data.table."
    )


def _roles(sheet: Sheet) -> dict[str, str | None]:
    roles = ("path", "patient", "split", "mask")
    named = {role: column_for(role, sheet.columns, sheet.file) for role in roles}
    return named | {"site": site_column(sheet.columns)}


def _exists(sheet: Sheet, cell: str) -> bool:
    # On plain strings: a million `Path`s take many seconds.
    path = os.path.join(os.path.dirname(sheet.file), _normalised(cell))  # noqa: PTH118, PTH120
    return os.access(file_and_part(path)[0], os.F_OK)


def _normalised(cell: str) -> str:
    return posixpath.normpath(cell.replace("\\", "/").replace("\0", ""))


def relative(cell: str, folder: Path) -> str:
    path = _normalised(cell)
    if Path(path).is_absolute() and Path(path).drive == folder.drive:
        return Path(
            os.path.relpath(Path(path).parent.resolve(), folder.resolve()), Path(path).name
        ).as_posix()
    return path
