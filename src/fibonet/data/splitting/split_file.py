"""`split.csv`."""

from collections.abc import Sequence
from pathlib import Path

from fibonet.data.manifests.manifest import Manifest
from fibonet.data.manifests.masks import is_bare_mask
from fibonet.data.manifests.table import parse_split
from fibonet.data.splitting.splits import PARTS, Split
from fibonet.errors import FibonetError, some
from fibonet.readers.base import VERSION
from fibonet.readers.files import passed_over
from fibonet.readers.formats import format_of
from fibonet.readers.reading import file_and_part
from fibonet.tables import read_table, write_table

COLUMNS = ("path", "label", "group", "split")


def save_split(file: Path, manifest: Manifest, groups: Sequence[int], parts: Sequence[str]) -> None:
    rows = zip(manifest.scans, groups, parts, strict=True)
    write_table(file, COLUMNS, ((scan.path, scan.label, group, part) for scan, group, part in rows))


def load_groups(file: Path) -> dict[str, str]:
    """The group of each path in a `split.csv`."""
    table = read_table(file, dict.fromkeys(COLUMNS, ()), required=("path", "group"))
    return {row["path"]: row["group"] for row in table.rows.values()}


def load_split(manifest: Manifest, groups: Sequence[int], file: Path) -> Split:
    """Parts from an earlier `split.csv`. Labels and groups are the data's own, so a leak still shows."""
    stored: dict[str, str] = {}
    for line, row in read_table(file, dict.fromkeys(COLUMNS, ()), required=("path", "split")).rows.items():
        part = parse_split(row["split"], file, line)
        if stored.setdefault(row["path"].replace("\\", "/"), part) != part:
            raise FibonetError(f"{file}, line {line}: {row['path']} is in two parts. Keep one row.")
    paths = [scan.path.strip() for scan in manifest.scans]
    absent = sorted({path for path, part in stored.items() if part != "excluded"}.difference(paths))
    # An earlier release used scouts, `mask.png` and slices with empty masks, and its split must still serve.
    left_out = {path for path in absent if _has_header(manifest.folder / path)}
    left_out |= {
        scan.path
        for scan in manifest.scans
        if scan.split == "excluded" and scan.marked is False and stored.get(scan.path) in PARTS
    }
    masks = {path for path in absent if is_bare_mask(path, VERSION)} - left_out
    if gone := [path for path in absent if path not in left_out and path not in masks]:
        raise FibonetError(
            f"{file} lists images that are not in {manifest.folder}: {some(gone, 3)}. "
            "Use the data root that the split was made from."
        )
    added = [path for path in paths if path not in stored]
    notes = [f"Excluded {len(added)} images that the split file lacks: {some(added, 3)}."] if added else []
    if left_out:
        stored |= dict.fromkeys(left_out, "excluded")
        notes.append(
            f"Left out {len(left_out)} images of the split file, as DICOM slices that are not used or for "
            f"their empty masks: {some(sorted(left_out), 3)}."
        )
    notes += passed_over(sorted(masks), "of the split file that are masks")
    return Split(manifest, groups, [stored.get(path, "excluded") for path in paths], "file", notes)


def _has_header(path: Path) -> bool:
    """Only a header can say that a slice is no scan."""
    file, _ = file_and_part(str(path))
    return format_of(Path(file)).read_headers is not None
