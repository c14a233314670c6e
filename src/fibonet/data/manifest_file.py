"""A CSV manifest: path and label, and optionally patient, split and mask."""

import os
import posixpath
from pathlib import Path

from fibonet.data.manifest import Manifest, Scan, folded, split_named, tidied
from fibonet.errors import FibonetError
from fibonet.tables import read_table

_PEOPLE = ("patient", "subject", "case", "participant")
_COLUMNS = {
    "path": {"file", "filename", "filepath", "image", "imagepath", "imagefile", "imagename", "imgpath"},
    "label": {"labels", "class", "classname", "category", "diagnosis"},
    "patient": {"pid", *(who + what for who in _PEOPLE for what in ("", "s", "id", "no", "number", "name"))},
    "split": {"set", "subset", "partition"},
    "mask": {"maskpath", "maskfile"},
}
_NOT_GIVEN = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}


def read_manifest_file(file: Path) -> Manifest:
    scans: dict[str, Scan] = {}
    for line, row in read_table(file, _COLUMNS, required=("path", "label")).items():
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
    manifest = Manifest(file.parent, tidied(list(scans.values())))
    if not any(path.exists() for path in manifest.files):
        raise FibonetError(
            f"None of the images in {file} exists, such as {manifest.files[0]}. "
            "Write paths relative to the manifest's folder, or absolute."
        )
    return manifest


def parse_split(cell: str, file: Path, line: int) -> str:
    if split := ("excluded" if folded(cell) == "excluded" else split_named(cell)):
        return split
    raise FibonetError(f"{file}, line {line}: the split is {cell!r}. Write train, val, test or excluded.")


def _given(cell: str) -> str:
    return "" if folded(cell) in _NOT_GIVEN else cell


def _relative(cell: str, folder: Path) -> str:
    path = posixpath.normpath(cell.replace("\\", "/").replace("\0", ""))
    if Path(path).is_absolute() and Path(path).drive == folder.drive:
        return Path(
            os.path.relpath(Path(path).parent.resolve(), folder.resolve()), Path(path).name
        ).as_posix()
    return path
