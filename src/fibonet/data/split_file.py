"""`split.csv`."""

from collections.abc import Sequence
from pathlib import Path

from fibonet.data.manifest import Manifest
from fibonet.data.manifest_file import parse_split
from fibonet.data.splits import Split
from fibonet.errors import FibonetError, some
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
    if gone := sorted({path for path, part in stored.items() if part != "excluded"}.difference(paths)):
        raise FibonetError(
            f"{file} lists images that are not in {manifest.folder}: {some(gone, 3)}. "
            "Use the data root that the split was made from."
        )
    added = [path for path in paths if path not in stored]
    notes = [f"Excluded {len(added)} images that the split file lacks: {some(added, 3)}."] if added else []
    return Split(manifest, groups, [stored.get(path, "excluded") for path in paths], "file", notes)
