"""A split: its parts, its `split.csv`, and the summary by which a reader can judge its score."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypedDict

from fibonet.data.grouping import previews
from fibonet.data.grouping.fingerprints import identity
from fibonet.data.manifests.catalogue import english_names
from fibonet.data.manifests.manifest import Manifest
from fibonet.data.manifests.masks import is_bare_mask
from fibonet.data.manifests.sites import in_order
from fibonet.data.manifests.table import parse_split
from fibonet.data.splitting.sites import POOLED_SITES, describe_site_folds
from fibonet.errors import FibonetError, some
from fibonet.readers.base import VERSION
from fibonet.readers.files import passed_over
from fibonet.readers.formats import format_of
from fibonet.readers.reading import file_and_part
from fibonet.tables import read_table, write_table

PARTS = ("train", "val", "test")
COLUMNS = ("path", "label", "group", "split")
# The kind of split that holds nothing out.
EVERY_SCAN = "all"
SplitMethod = Literal["grouped", "random", "given", "sites"]


@dataclass(frozen=True)
class Split:
    """The group and the part (train, val, test or excluded) of each scan of a manifest.

    Attributes:
        kind: grouped, random, given, sites, file or `EVERY_SCAN`.
        needs_two_tested: A fold may test one class, as its series tests the others.
    """

    manifest: Manifest
    groups: Sequence[int]
    parts: Sequence[str]
    kind: str
    notes: list[str] = field(default_factory=list)
    needs_two_tested: bool = False

    def __post_init__(self) -> None:
        where = self.manifest.folder
        if len(classes := self.manifest.classes) < 2:
            raise FibonetError(f"{where} has only the class {classes[0]}. Training needs two or more.")
        if untrained := self.classes_missing_from("train"):
            raise FibonetError(
                f"{where}: no training image is left for {some(untrained)}. Check that it has one name "
                "throughout, and training scans of other patients than those in validation and test."
            )
        empty = [part for part in PARTS if part not in self.parts and self.kind != EVERY_SCAN]
        tested = len(classes) - len(self.classes_missing_from("test"))
        if empty or (tested < 2 and self.needs_two_tested):
            fault = f"the {empty[0]} set would be empty" if empty else "only one class could be tested"
            remedy = (
                "Give the split file a row for it."
                if self.kind == "file"
                else "Check that these are your classes, and that their subfolders are patients (else set "
                "--data.patient_folders false), or add scans of more patients."
            )
            raise FibonetError(
                f"{where}: {fault}, with {len(set(self.groups))} groups of related scans in the classes "
                f"{some(classes)}. {remedy}"
            )

    def rows(self, *parts: str) -> list[int]:
        return [row for row, part in enumerate(self.parts) if part in parts]

    @property
    def tested_sites(self) -> list[str]:
        return in_order(self.manifest.scans[row].site for row in self.rows("test"))

    def classes_missing_from(self, part: str) -> list[str]:
        present = {self.manifest.scans[row].label for row in self.rows(part)}
        return [label for label in self.manifest.classes if label not in present]

    def related_to_training(self, part: str) -> int:
        trained = {self.groups[row] for row in self.rows("train")}
        return sum(self.groups[row] in trained for row in self.rows(part))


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


def learnt_parts(scored: str, refit: bool) -> tuple[str, ...]:
    """What the model that answers on the `scored` part has learnt from."""
    return ("train", "val") if refit and scored == "test" else ("train",)


def summarise(
    splits: Sequence[Split], keys: list[str], series: str = "", grouping: int = previews.VERSION
) -> SplitSummary:
    """One split, or those of a `series`, whose counts add up.

    `keys` are the rows' fingerprints, so the identity changes with any file, label or part.
    """
    split, scans = splits[0], splits[0].manifest.scans
    used = {row for member in splits for row in member.rows(*PARTS)}
    unknown = sum(not scans[row].patient for row in used)
    patients = len({scans[row].patient for row in used} - {""})
    related = sum(member.related_to_training("test") for member in splits)
    images = {part: sum(member.parts.count(part) for member in splits) for part in (*PARTS, "excluded")}
    untested, unvalidated = (
        sorted(set.intersection(*(set(member.classes_missing_from(part)) for member in splits)))
        for part in ("test", "val")
    )
    identities = [
        identity(f"{keys[row]}:{member.parts[row]}" for row in member.rows(*PARTS)) for member in splits
    ]

    sites = in_order(site for member in splits for site in member.tested_sites)

    caveats = []
    if split.manifest.synthetic:
        caveats.append("These are synthetic phantoms. The score says nothing about real scans.")
    if split.kind == EVERY_SCAN:
        untested = unvalidated = []
        caveats.append("No scan was held out, so there is no score, and the probabilities are uncalibrated.")
    elif related or split.kind == "random":
        caveats.append(
            f"The score is inflated by related scans: {related} of {images['test']} test images "
            "have a copy, a neighbouring slice or their patient in training."
        )
    elif unknown:
        whose = "" if unknown == len(used) else f" for {unknown} images"
        caveats.append(f"There are no patient ids{whose}, so patients may still overlap between the sets.")
    if grouping != previews.VERSION and split.kind not in ("random", EVERY_SCAN):
        caveats.append("The groups are those of fibonet 0.3, which misses cropped or rotated copies.")
    if split.kind == "sites" and len(sites) > 1:
        caveats.append(POOLED_SITES)
    why_untested = "Not at a held-out site" if split.kind == "sites" else "Too few groups to test"
    for missing, why in ((untested, why_untested), (unvalidated, "Too few groups to validate")):
        if missing:
            caveats.append(f"{why}, so left out of those averages: {some(english_names(missing))}.")

    together = "copies and slice chains" if unknown else f"copies and each of {patients} patients"
    description = {
        "grouped": f"leak-aware split, {together} kept together",
        "given": f"given test set, {together} kept apart from it",
        "sites": f"{describe_site_folds(sites)}, {together} kept together",
        EVERY_SCAN: "every scan is trained on",
        "random": "random split, as in the papers",
        "file": "split from a file" + ("" if related else f", {together} kept together"),
    }[split.kind]
    return SplitSummary(
        kind=split.kind,
        description=f"{series}; {description}" if series else description,
        identity=identity(identities) if series else identities[0],
        grouping_version=grouping,
        synthetic=split.manifest.synthetic,
        images=images,
        groups=len(set(split.groups)),
        test_images_related_to_training=related,
        untested_classes=untested,
        caveats=caveats,
    )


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
    added = [
        path
        for path, scan in zip(paths, manifest.scans, strict=True)
        if not (path in stored or scan.is_context)
    ]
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
