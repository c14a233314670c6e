"""`audit`: copies, label conflicts, groups and shortcuts of a data set."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fibonet.auditing.duplicates import Inventory
from fibonet.auditing.findings import examine
from fibonet.auditing.report import render_audit
from fibonet.data.manifests.folders import NoClassFolders
from fibonet.data.manifests.manifest import Manifest, Scan
from fibonet.data.manifests.source import Source
from fibonet.readers.files import list_files
from fibonet.storage import PathLike, as_paths, require_free, require_outside, write_json, write_text
from fibonet.tables import write_table

_FILES = ("groups.csv", "report.html", "audit.json")


def audit(
    root: PathLike,
    output: PathLike | None = None,
    against: PathLike | Sequence[PathLike] = (),
    patient_pattern: str | None = None,
    patient_folders: bool | None = None,
    name: str | None = None,
) -> dict[str, Any]:
    """The findings on a folder or manifest, as in `audit.json`. `against` are sets that may overlap."""
    other_roots = list(map(str, as_paths(against)))
    folder = Path(output).expanduser() if output else None
    if folder:
        require_free(folder, _FILES)
        for data_root in (root, *other_roots):
            require_outside(folder, data_root)
    manifest = _labelled_or_not(Source(os.fspath(root), name, patient_pattern, patient_folders))
    other_manifests = {path: _labelled_or_not(Source(path, patient_folders=False)) for path in other_roots}

    inventory = Inventory.read(manifest)
    others = {path: Inventory.read(other) for path, other in other_manifests.items()}
    findings, groups = examine(inventory, others)
    if folder:
        page = render_audit(findings, inventory, groups, others)
        table, report, summary = (folder / file for file in _FILES)
        paths = (scan.path for scan in inventory.scans)
        write_table(table, ("path", "group"), zip(paths, groups.tolist(), strict=True))
        write_text(report, page)
        write_json(summary, findings)
    return findings


def _labelled_or_not(source: Source) -> Manifest:
    try:
        return source.load()
    except NoClassFolders as error:
        scans = [Scan(path, label="") for path in list_files(error.folder).images]
        if not scans:
            raise
        return source.completed(Manifest(error.folder, scans))
