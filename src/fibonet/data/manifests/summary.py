"""What was understood of a data set, for the user to check before any training."""

from collections import Counter
from collections.abc import Sequence

from fibonet.data.manifests.manifest import Manifest
from fibonet.data.manifests.sites import in_order
from fibonet.tables import one_line

_MOST_LISTED, _AT_EACH_END = 10, 3


def understood(manifest: Manifest) -> list[str]:
    """Classes, patients, sites and masks, and then the notes, which say what was left out and why."""
    scans = [scan for scan in manifest.scans if scan.split != "excluded"]
    names, counts = manifest.classes, Counter(scan.label for scan in scans)
    noun = "classes" if len(names) > 1 else "class"
    classes = f"in {len(names)} {noun}: {_counted(names, counts)}" if any(names) else "without classes"

    patients, unknown = {scan.patient for scan in scans} - {""}, sum(not scan.patient for scan in scans)
    whose = f"{len(patients):,}, from {manifest.patients_from or 'the data'}" if patients else "not known"
    if patients and unknown:
        whose += f"; not known for {unknown:,} scans"
    masks = sum(bool(scan.mask) for scan in scans)
    lines = [f"{len(scans):,} scans {classes}."]
    if manifest.labels_from:
        lines.append(f"Labels: from {manifest.labels_from}.")
    lines.append(f"Patients: {whose}.")
    if any(scan.site for scan in scans):
        lines.append(describe_sites([scan.site for scan in scans], "scans"))
    lines.append(f"Masks: {f'{masks:,} scans have one' if masks else 'none'}.")
    return list(map(one_line, [*lines, *manifest.notes]))


def describe_sites(sites: Sequence[str], noun: str) -> str:
    """`sites` has an entry for each of the things that `noun` names."""
    names, counts = in_order(sites), Counter(sites)
    unknown = f"; not known for {counts['']:,} {noun}" if counts[""] else ""
    return f"Sites: {len(names):,}, with these {noun}: {_counted(names, counts)}{unknown}."


def _counted(names: list[str], counts: Counter[str]) -> str:
    """Of many names, the commonest and the rarest."""
    is_long = len(names) > _MOST_LISTED
    order = sorted(names, key=lambda name: -counts[name]) if is_long else names
    shown = [f"{name} ({counts[name]:,})" for name in order]
    if is_long:
        shown[_AT_EACH_END:-_AT_EACH_END] = ["..."]
    return ", ".join(shown)
