"""What a reader must know about a split to judge its score."""

from collections.abc import Sequence
from typing import TypedDict

from fibonet.data.grouping import groups
from fibonet.data.grouping.fingerprints import identity
from fibonet.data.manifests.catalogue import english_names
from fibonet.data.splitting.splits import PARTS, Split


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


def summarise(splits: Sequence[Split], keys: list[str], series: str = "") -> SplitSummary:
    """One split, or those of a `series`, whose counts add up.

    `keys` are the rows' fingerprints, so the identity changes with any file, label or part.
    """
    split, scans = splits[0], splits[0].manifest.scans
    used = [row for row, part in enumerate(split.parts) if part != "excluded"]
    unknown = sum(not scans[row].patient for row in used)
    patients = len({scans[row].patient for row in used} - {""})
    related = sum(own.related_to_training("test") for own in splits)
    images = {part: sum(own.parts.count(part) for own in splits) for part in (*PARTS, "excluded")}
    untested, unvalidated = (
        sorted(set.intersection(*(set(own.classes_missing_from(part)) for own in splits)))
        for part in ("test", "val")
    )
    identities = [identity(f"{keys[row]}:{own.parts[row]}" for row in used) for own in splits]

    caveats = []
    if split.manifest.synthetic:
        caveats.append("These are synthetic phantoms. The score says nothing about real scans.")
    if related or split.kind == "random":
        caveats.append(
            f"The score is inflated by related scans: {related} of {images['test']} test images "
            "have a copy, a neighbouring slice or their patient in training."
        )
    elif unknown:
        whose = "" if unknown == len(used) else f" for {unknown} images"
        caveats.append(f"There are no patient ids{whose}, so patients may still overlap between the sets.")
    for missing, verb in ((untested, "test"), (unvalidated, "validate")):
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
    return SplitSummary(
        kind=split.kind,
        description=f"{series}; {description}" if series else description,
        identity=identity(identities) if series else identities[0],
        grouping_version=groups.VERSION,
        synthetic=split.manifest.synthetic,
        images=images,
        groups=len(set(split.groups)),
        test_images_related_to_training=related,
        untested_classes=untested,
        caveats=caveats,
    )
