"""The audit's `report.html`, with contact sheets by which a person can check the findings."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fibonet.auditing import shortcuts
from fibonet.auditing.duplicates import Inventory, members
from fibonet.auditing.findings import in_sentences
from fibonet.data.grouping.similarity import Indices
from fibonet.data.manifests.catalogue import english_names
from fibonet.evaluation.pages import render_page, scan_pictures

_SHEETS = 12
_CONFLICT_SHEETS = 40
_PICTURES_A_SHEET = 36
_PICTURE_SIZE = 96


class Tile(NamedTuple):
    file: Path
    remark: str
    path: str


class Sheet(NamedTuple):
    title: str
    tiles: list[Tile]


def render_audit(
    findings: Mapping[str, Any], inventory: Inventory, groups: Indices, others: Mapping[str, Inventory]
) -> str:
    folder, scans = inventory.manifest.folder, inventory.scans
    names = _class_names(findings)

    def tile(path: str, *remarks: str) -> Tile:
        return Tile(folder / path, ", ".join(filter(None, remarks)), path)

    def copy_sheets(sets: Sequence[list[dict[str, str]]], most: int = _SHEETS) -> list[Sheet]:
        return [
            _sheet("", [tile(x["path"], names[x["label"]], x["split"], x["relation"]) for x in images])
            for images in _sample(sets, most)
        ]

    def group_sheets(chosen: Sequence[list[int]]) -> list[Sheet]:
        return [
            _sheet(f"Group {groups[rows[0]]}", [tile(scans[r].path, names[scans[r].label]) for r in rows])
            for rows in chosen
        ]

    copy_sets = findings["copies"]["sets"]
    by_size = sorted((rows for rows in members(groups.tolist()) if len(rows) > 1), key=len, reverse=True)
    sections = {
        "Copies under two labels": copy_sheets(findings["label_conflicts"]["sets"], _CONFLICT_SHEETS),
        "Copies across the given splits": copy_sheets(
            [s for s in copy_sets if len({x["split"] for x in s}) > 1]
        ),
        **{
            title: copy_sheets([s for s in copy_sets if any(x["relation"] in kinds for x in s)])
            for title, kinds in (
                ("Near copies", ["near"]),
                ("Flipped or turned copies", ["flipped", "turned"]),
                ("Altered copies and neighbouring slices", ["altered"]),
            )
        },
        **{
            f"Copies in {name}": [
                _sheet("", [tile(ours, "here"), Tile(other.manifest.folder / theirs, "there", theirs)])
                for ours, theirs in _sample(list(findings["overlap"][name]["pairs"].items()), 2 * _SHEETS)
            ]
            for name, other in others.items()
        },
        "The largest groups": group_sheets(by_size[: _SHEETS // 2]),
        "Other groups": group_sheets(_sample(by_size[_SHEETS // 2 :], _SHEETS)),
    }
    files = (shown.file for sheets in sections.values() for sheet in sheets for shown in sheet.tiles)
    return render_page(
        "audit",
        findings=findings,
        sentences=in_sentences(findings),
        names=names,
        groups_by_class=Counter(
            label for label, _ in {(s.label, g) for s, g in zip(scans, groups, strict=True)}
        ),
        shortcuts=shortcuts,
        sections={title: sheets for title, sheets in sections.items() if sheets},
        pictures=scan_pictures(files, _PICTURE_SIZE),
    )


def render_case_audit(findings: Mapping[str, Any]) -> str:
    return render_page(
        "audit_cases", findings=findings, sentences=in_sentences(findings), names=_class_names(findings)
    )


def _class_names(findings: Mapping[str, Any]) -> dict[str, str]:
    return dict(zip(findings["classes"], english_names(list(findings["classes"])), strict=True)) | {"": ""}


def _sheet(title: str, tiles: list[Tile]) -> Sheet:
    shown = f", {_PICTURES_A_SHEET} shown" if len(tiles) > _PICTURES_A_SHEET else ""
    heading = f"{title or 'Copies'}: {len(tiles)} images{shown}" if title or shown else ""
    return Sheet(heading, _sample(tiles, _PICTURES_A_SHEET))


def _sample[T](items: Sequence[T], most: int) -> list[T]:
    """A fair sample, the same each time, in the order given."""
    return [items[i] for i in sorted(random.Random(0).sample(range(len(items)), min(most, len(items))))]
