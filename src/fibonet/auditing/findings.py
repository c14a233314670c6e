"""The content of `audit.json`, and the same in sentences."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from PIL import Image

from fibonet import __version__
from fibonet.auditing import duplicates
from fibonet.auditing.duplicates import Inventory
from fibonet.auditing.shortcuts import against_patients, shortcut_scores
from fibonet.auditing.sites import examine_sites, site_sentences
from fibonet.data import preprocessing
from fibonet.data.grouping import previews
from fibonet.data.grouping.copies import find_copies
from fibonet.data.grouping.false_patients import with_believable_patients
from fibonet.data.grouping.groups import find_groups
from fibonet.data.grouping.similarity import Indices
from fibonet.data.manifests.summary import understood
from fibonet.errors import some
from fibonet.evaluation.wording import number

FORMAT_VERSION = 2
PARTS_IN_WORDS = {"train": "training", "val": "validation", "test": "test"}
_COMMONEST_SIZES = 10


def examine(inventory: Inventory, others: Mapping[str, Inventory]) -> tuple[dict[str, Any], Indices]:
    """The findings, and the groups that `fit` would keep together."""
    copies = find_copies(inventory.previews, inventory.scans)
    inventory = replace(inventory, manifest=with_believable_patients(inventory.manifest, copies.sets))
    patients = [scan.patient for scan in inventory.scans]
    groups = find_groups(inventory.previews, patients, copies)
    groupings = {"random": np.arange(len(groups)), "grouped": groups}
    if any(patients):
        groupings["inferred"] = find_groups(inventory.previews, [""] * len(groups), copies)
    scores = shortcut_scores(inventory, groupings)
    used = [row for row, scan in enumerate(inventory.scans) if scan.label and scan.split != "excluded"]
    labels, sites = [inventory.scans[row].label for row in used], [inventory.scans[row].site for row in used]
    findings = {
        "format_version": FORMAT_VERSION,
        "versions": {
            "fibonet": __version__,
            "preprocessing": preprocessing.VERSION,
            "grouping": previews.VERSION,
        },
        "images": len(inventory.scans),
        "classes": dict(sorted(Counter(scan.label for scan in inventory.scans if scan.label).items())),
        "understood": understood(inventory.manifest),
        "notes": inventory.manifest.notes,
        "unreadable": inventory.unreadable,
        "files": _describe_files(inventory),
        "groups": describe_groups(groups.tolist()),
        "shortcuts": scores,
        "sites": examine_sites(labels, groups[used].tolist(), sites),
        "patients": against_patients(inventory, groupings["inferred"], scores) if any(patients) else None,
        "given_splits": duplicates.describe_given_splits(inventory, copies, groups),
        "label_conflicts": duplicates.describe_conflicts(inventory, copies),
        "overlap": {name: duplicates.describe_overlap(inventory, other) for name, other in others.items()},
        "copies": duplicates.describe_copies(inventory, copies),
    }
    return findings, groups


def describe_groups(groups: Sequence[int]) -> dict[str, int]:
    sizes = np.bincount(groups)
    return {"count": len(sizes), "largest": int(sizes.max()), "alone": int((sizes == 1).sum())}


def in_sentences(findings: Mapping[str, Any]) -> list[str]:
    lines = _of_cases(findings) if "cases" in findings else _of_images(findings)
    return lines + site_sentences(findings["sites"])


def _of_cases(findings: Mapping[str, Any]) -> list[str]:
    groups, lines = findings["groups"], list(findings["understood"])
    if sets := findings["same_features"]:
        conflicts = sum(len(set(grades.values()) - {""}) > 1 for grades in sets)
        lines.append(
            f"{len(sets):,} set(s) of cases have the same features, {conflicts:,} of them under two grades: "
            f"{some((' = '.join(names) for names in sets), 3)}."
        )
    lines.append(
        f"{groups['count']:,} groups of patients and copies; the largest has {groups['largest']:,} case(s)."
    )
    return lines


def _of_images(findings: Mapping[str, Any]) -> list[str]:
    copies, groups = findings["copies"], findings["groups"]
    lines = list(findings["understood"])
    if unreadable := findings["unreadable"]:
        lines.append(f"{len(unreadable):,} more file(s) cannot be read: {some(unreadable, 3)}.")
    for kind, fault in (("misnamed", "have another format than their name says"), ("blank", "are blank")):
        if paths := findings["files"][kind]:
            lines.append(f"{len(paths):,} file(s) {fault}: {some(paths, 3)}.")
    lines.append(
        f"{copies['distinct_images']:,} images are distinct. The rest are {copies['exact']:,} exact, "
        f"{copies['near']:,} near and {copies['flipped_or_turned']:,} flipped or turned copies, and "
        f"{copies['altered']:,} altered copies or closely neighbouring slices."
    )
    if (conflicts := findings["label_conflicts"])["sets"]:
        lines.append(
            f"{len(conflicts['sets']):,} set(s) of copies stand under two or more labels; "
            f"{conflicts['identical_files']:,} file(s) do so byte for byte."
        )
    for name, shared in findings["given_splits"].items():
        held, earlier = (PARTS_IN_WORDS[part] for part in name.split("_in_"))
        lines.append(
            f"Of the {shared['images']:,} given {held} images, {shared['identical']:,} are identical to a "
            f"{earlier} file, {shared['copies']:,} have a copy there and {shared['same_group']:,} a relative."
        )
    for name, overlap in findings["overlap"].items():
        lines.append(
            f"{overlap['ours_in_theirs']:,} images have a copy in {name} "
            f"({overlap['identical']:,} identical), "
            f"and {overlap['theirs_in_ours']:,} of its {overlap['images']:,} have one here."
        )
        if overlap["unreadable"]:
            lines.append(f"Not compared, because unreadable in {name}: {some(overlap['unreadable'], 3)}.")
    patients = findings["patients"]
    basis = f"from {patients['patients']:,} patient ids" if patients else "inferred from the pixels"
    lines.append(f"{groups['count']:,} groups, {basis}; the largest has {groups['largest']:,} images.")
    if "grouped" in (scores := findings["shortcuts"]):
        random, grouped = scores["random"], scores["grouped"]
        lines += [
            f"{name} scores {random[key]:.3f} on random folds and {grouped[key]:.3f} on grouped ones."
            for key, name in (
                ("pixel_matcher", "The pixel matcher"),
                ("file_properties", "A classifier of file size, format and mode"),
                ("largest_class", "The largest class"),
            )
        ]
    if patients:
        removed = patients["inflation_removed"]
        lines.append(
            "Without the ids, inferred groups would have a pair precision of "
            f"{number(patients['pair_precision'])} and a recall of {number(patients['pair_recall'])}"
            + ("." if removed is None else f", and remove {removed:.0%} of the matcher's inflation.")
        )
    return lines


def _describe_files(inventory: Inventory) -> dict[str, Any]:
    paths = [PurePosixPath(scan.path) for scan in inventory.scans]
    files, by_suffix = inventory.files, Image.registered_extensions()
    return {
        "formats": dict(Counter(file.format for file in files).most_common()),
        "modes": dict(Counter(file.mode for file in files).most_common()),
        "suffixes": dict(Counter(path.suffix for path in paths).most_common()),
        "commonest_sizes": dict(
            Counter(f"{f.width}x{f.height}" for f in files).most_common(_COMMONEST_SIZES)
        ),
        "misnamed": {
            str(path): file.format
            for path, file in zip(paths, files, strict=True)
            if by_suffix.get(path.suffix.lower(), file.format) != file.format
        },
        "blank": [
            str(path)
            for path, pixels in zip(paths, inventory.previews.thumbnails, strict=True)
            if not pixels.any()
        ],
        "names_in_several_folders": sum(n > 1 for n in Counter(path.name for path in paths).values()),
    }
