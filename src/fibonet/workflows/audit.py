"""`audit`: copies, label conflicts, groups and shortcuts of a data set."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fibonet.auditing.cases import examine_cases
from fibonet.auditing.duplicates import Inventory
from fibonet.auditing.findings import examine
from fibonet.auditing.report import render_audit, render_case_audit
from fibonet.data.manifests.folders import NoClassFolders, UnclearLabels
from fibonet.data.manifests.manifest import Manifest, Scan
from fibonet.data.manifests.source import Source
from fibonet.errors import FibonetError
from fibonet.grading.cases import find_features, load_cases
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
    table: PathLike | None = None,
    label_column: str | None = None,
    site_pattern: str | None = None,
) -> dict[str, Any]:
    """The findings on a folder, a manifest or a table of features, as in `audit.json`.

    `against` are sets that may overlap.
    """
    other_roots = list(map(str, as_paths(against)))
    folder = Path(output).expanduser() if output else None
    if folder:
        require_free(folder, _FILES)
        for data_root in (root, *other_roots):
            require_outside(folder, data_root)
    if features := find_features(Path(root).expanduser()):
        if any((other_roots, patient_pattern, patient_folders is not None, name, table, label_column)):
            raise FibonetError(
                f"{features} is a table of features, and of the settings for scans only --data.site_pattern "
                "applies. Leave out the others, and give it `grade`, `patient` and `site` columns."
            )
        return _audit_cases(features, site_pattern, folder)
    source = Source(os.fspath(root), name, patient_pattern, patient_folders, site_pattern=site_pattern)
    source = replace(source, table=os.fspath(table) if table else None, label_column=label_column)
    manifest = _labelled_or_not(source, NoClassFolders)
    # The labels of a second set do not matter.
    other_manifests = {
        path: _labelled_or_not(Source(path, patient_folders=False), UnclearLabels) for path in other_roots
    }

    inventory = Inventory.read(manifest)
    others = {path: Inventory.read(other) for path, other in other_manifests.items()}
    findings, groups = examine(inventory, others)
    if folder:
        page = render_audit(findings, inventory, groups, others)
        _save(folder, findings, page, (scan.path for scan in inventory.scans), groups.tolist())
    return findings


def _audit_cases(features: Path, site_pattern: str | None, folder: Path | None) -> dict[str, Any]:
    cases = load_cases(features).with_sites(site_pattern)
    findings = examine_cases(cases.names, cases.grades, cases.groups, cases.sites, cases.digests)
    if folder:
        _save(folder, findings, render_case_audit(findings), cases.names, cases.groups)
    return findings


def _save(folder: Path, findings: dict[str, Any], page: str, paths: Iterable[str], groups: list[int]) -> None:
    groups_file, report, summary = (folder / file for file in _FILES)
    write_table(groups_file, ("path", "group"), zip(paths, groups, strict=True))
    write_text(report, page)
    write_json(summary, findings)


def _labelled_or_not(source: Source, tolerated: type[UnclearLabels]) -> Manifest:
    try:
        return source.load()
    except tolerated as error:
        scans = [Scan(path, label="") for path in list_files(error.folder).images]
        if not scans:
            raise
        return source.completed(Manifest(error.folder, scans))
