"""Copies among a data set's scans: under two labels, across its given splits, and in other data sets."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fibonet.data.grouping.copies import Copies, copies_across
from fibonet.data.grouping.fingerprints import content_digest
from fibonet.data.grouping.plain_copies import oriented_correlations
from fibonet.data.grouping.previews import Previews
from fibonet.data.grouping.similarity import Indices
from fibonet.data.manifests.manifest import Manifest, Scan
from fibonet.data.preprocessing import Preview, preview
from fibonet.data.splitting.splits import PARTS
from fibonet.errors import FibonetError
from fibonet.readers.pictures import open_image
from fibonet.readers.reading import Reader, describe_unreadable

# How an image relates to the first of its set, by its best orientation. A half turn is also two flips.
_RELATIONS = ("near", "turned", "turned", "turned", "flipped", "flipped", "flipped", "flipped")


class FileFacts(NamedTuple):
    digest: bytes
    size: int
    width: int
    height: int
    format: str
    mode: str


@dataclass(frozen=True)
class Inventory:
    """`manifest`, `files` and `previews` cover the readable scans; `unreadable` has the others' reasons."""

    manifest: Manifest
    files: list[FileFacts]
    previews: Previews
    unreadable: dict[str, str]

    @classmethod
    def read(cls, manifest: Manifest) -> Inventory:
        reader = Reader(manifest.files, _inspect, "Reading")
        results = dict(iter(reader))
        if not results:
            raise FibonetError(describe_unreadable(reader.failures))
        named = zip(manifest.scans, reader.paths, strict=True)
        return cls(
            replace(manifest, scans=[manifest.scans[row] for row in results]),
            [facts for facts, _ in results.values()],
            Previews([seen for _, seen in results.values()]),
            {scan.path: reader.failures[file] for scan, file in named if file in reader.failures},
        )

    @property
    def scans(self) -> list[Scan]:
        return self.manifest.scans


def members(keys: Iterable[Hashable]) -> list[list[int]]:
    """The rows of each key, in order of first appearance."""
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return list(rows.values())


def describe_copies(inventory: Inventory, copies: Copies) -> dict[str, Any]:
    """Each count is of the images that are surplus once the kinds before it are removed."""
    images, files = len(inventory.files), len({file.digest for file in inventory.files})
    distinct, plain, upright = (len(set(sets)) for sets in copies)
    return {
        "exact": images - files,
        "near": files - upright,
        "flipped_or_turned": upright - plain,
        "altered": plain - distinct,
        "distinct_files": files,
        "distinct_images": distinct,
        "sets": [_described_set(inventory, copies, rows) for rows in members(copies.sets) if len(rows) > 1],
    }


def describe_conflicts(inventory: Inventory, copies: Copies) -> dict[str, Any]:
    """Among plain copies. Registration also joins one slice's sequences, which may rightly be two classes."""
    identical = members(file.digest for file in inventory.files)
    sets = [
        _described_set(inventory, copies, rows)
        for rows in members(copies.plain_sets)
        if len({inventory.scans[row].label for row in rows}) > 1
    ]
    return {
        "identical_files": sum(len({inventory.scans[row].label for row in rows}) > 1 for rows in identical),
        "images": sum(map(len, sets)),
        "sets": sets,
    }


def describe_given_splits(inventory: Inventory, copies: Copies, groups: Indices) -> dict[str, Any]:
    """For each held-out part, its images that have a relative in each earlier part."""
    scans = inventory.scans
    rows = {part: [row for row, scan in enumerate(scans) if scan.split == part] for part in PARTS}

    def shared(keys: Sequence[Hashable], held: str, earlier: str) -> list[int]:
        known = {keys[row] for row in rows[earlier]}
        return [row for row in rows[held] if keys[row] in known]

    found = {}
    for held, earlier in (("test", "train"), ("test", "val"), ("val", "train")):
        if rows[held] and rows[earlier]:
            copied = shared(copies.sets.tolist(), held, earlier)
            by_class = Counter(scans[row].label for row in copied)
            found[f"{held}_in_{earlier}"] = {
                "images": len(rows[held]),
                "identical": len(shared([file.digest for file in inventory.files], held, earlier)),
                "copies": len(copied),
                "same_group": len(shared(groups.tolist(), held, earlier)),
                "by_class": {
                    label: {"images": count, "copies": by_class[label]}
                    for label, count in sorted(Counter(scans[row].label for row in rows[held]).items())
                },
                "paths": [scans[row].path for row in copied],
            }
    return found


def describe_overlap(ours: Inventory, theirs: Inventory) -> dict[str, Any]:
    matches, matched = copies_across(ours.previews, theirs.previews)
    identical = {file.digest: row for row, file in enumerate(theirs.files)}
    pairs = {
        scan.path: theirs.scans[identical.get(file.digest, match)].path
        for scan, file, match in zip(ours.scans, ours.files, matches.tolist(), strict=True)
        if match >= 0 or file.digest in identical
    }
    return {
        "images": len(theirs.scans),
        "unreadable": theirs.unreadable,
        "identical": sum(file.digest in identical for file in ours.files),
        "ours_in_theirs": len(pairs),
        "theirs_in_ours": int((matched >= 0).sum()),
        "pairs": pairs,
    }


def _inspect(content: bytes) -> tuple[FileFacts, Preview]:
    seen = preview(content)
    with open_image(content) as image:
        kind = {"MPO": "JPEG", "PPM": "medical"}.get(str(image.format), str(image.format))
        return FileFacts(content_digest(content), len(content), *image.size, kind, image.mode), seen


def _described_set(inventory: Inventory, copies: Copies, rows: list[int]) -> list[dict[str, str]]:
    relations: dict[int, str] = {}
    for places in members(copies.plain_sets[rows].tolist()):
        plain = [rows[place] for place in places]
        relations |= dict(zip(plain, _plain_relations(inventory, copies, plain), strict=True))
    relations[rows[0]] = "first"
    scans = [inventory.scans[row] for row in rows]
    return [
        {"path": scan.path, "label": scan.label, "split": scan.split, "relation": relations[row]}
        for row, scan in zip(rows, scans, strict=True)
    ]


def _plain_relations(inventory: Inventory, copies: Copies, rows: list[int]) -> list[str]:
    """Of plain copies, to the first of them."""
    relations = ["altered"]
    if len(rows) > 1:
        thumbnails = inventory.previews.thumbnails[rows]
        correlations = oriented_correlations(thumbnails[:1], thumbnails)[:, 0]
        correlations[0] = np.where(copies.upright_sets[rows] == copies.upright_sets[rows[0]], 2, -2)
        digests = {inventory.files[rows[0]].digest}
        for row, orientation in zip(rows[1:], correlations.argmax(axis=0)[1:], strict=True):
            digest = inventory.files[row].digest
            relations.append("exact" if digest in digests else _RELATIONS[orientation])
            digests.add(digest)
    return relations
