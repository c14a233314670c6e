"""What a reader must know about a split to judge its score."""

import hashlib
from typing import TypedDict

from fibonet.data import groups
from fibonet.data.catalogue import english_names
from fibonet.data.splits import PARTS, Split


class SplitSummary(TypedDict):
    """Stored in `metrics.json` and in checkpoints. It names no file."""

    kind: str
    description: str
    identity: str
    grouping_version: int
    synthetic: bool
    images: dict[str, int]
    groups: int
    test_images_related_to_training: int
    untested_classes: list[str]
    caveats: list[str]


def summarise(split: Split, keys: list[str]) -> SplitSummary:
    """`keys` are the rows' fingerprints, so the identity changes with any file, label or part."""
    scans = split.manifest.scans
    used = [row for row, part in enumerate(split.parts) if part != "excluded"]
    unknown = sum(not scans[row].patient for row in used)
    patients = len({scans[row].patient for row in used} - {""})
    related = split.related_to_training("test")
    untested = split.classes_missing_from("test")

    caveats = []
    if split.manifest.synthetic:
        caveats.append("These are synthetic phantoms. The score says nothing about real scans.")
    if related or split.kind == "random":
        caveats.append(
            f"The score is inflated by related scans: {related} of {len(split.rows('test'))} test images "
            "have a copy, a neighbouring slice or their patient in training."
        )
    elif unknown:
        whose = "" if unknown == len(used) else f" for {unknown} images"
        caveats.append(f"There are no patient ids{whose}, so patients may still overlap between the sets.")
    for missing, verb in ((untested, "test"), (split.classes_missing_from("val"), "validate")):
        if missing:
            names = ", ".join(english_names(missing))
            caveats.append(f"Too few groups to {verb}, so left out of those averages: {names}.")

    together = "copies and slice chains" if unknown else f"copies and each of {patients} patients"
    description = {
        "grouped": f"leak-aware split, {together} kept together",
        "given": f"given test set, {together} kept apart from it",
        "random": "random split, as in the papers",
        "file": "split from a file" + ("" if related else f", {together} kept together"),
    }[split.kind]
    rows = sorted(f"{keys[row]}:{split.parts[row]}" for row in used)
    return SplitSummary(
        kind=split.kind,
        description=description,
        identity=hashlib.sha256("\n".join(rows).encode()).hexdigest()[:16],
        grouping_version=groups.VERSION,
        synthetic=split.manifest.synthetic,
        images={part: len(split.rows(part)) for part in (*PARTS, "excluded")},
        groups=len(set(split.groups)),
        test_images_related_to_training=related,
        untested_classes=untested,
        caveats=caveats,
    )
