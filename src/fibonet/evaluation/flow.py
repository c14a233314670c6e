"""The flow of a run's scans: how many were found, why some were excluded, and where the rest went."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from fibonet.data.manifests.manifest import Manifest, Scan
from fibonet.data.splitting.splits import COLUMNS, PARTS
from fibonet.runs.folder import RunFolder
from fibonet.tables import read_table

# Each follows a count, as in "12 of an unknown site".
REASONS = {
    "context": "with an empty mask or outside the chosen slices",
    "marked": "marked as excluded in the data",
    "no_site": "of an unknown site",
    "held_out": "related to a held-out scan",
    "unlisted": "absent from the stored split",
    "other_part": "outside the scored set",
    "unmapped": "of a class that the model lacks",
    "seen": "already met by the model",
    "related": "related to a scan that the model has met",
}
# What has no row in a manifest is counted only in the notes.
_PASSED_OVER = re.compile(
    r"Passed over (\d+) ((?:file|frame)\(s\) [^:]+)|Left out (\d+) (cases without a grade)"
)


class Count(TypedDict):
    """`patients` are those with any of the scans; None where they are not known."""

    scans: int
    patients: int | None


class Flow(TypedDict):
    """`found` is the sum of `excluded` and `parts`. What is `passed_over` was never found to be a scan."""

    passed_over: dict[str, int]
    found: Count
    excluded: dict[str, Count]
    used: Count
    parts: dict[str, Count]
    classes: dict[str, int]
    without_patient: int


def scan_flow(run: RunFolder, metrics: Mapping[str, Any], manifest: Manifest | None) -> Flow:
    """From `split.csv`, which has one row for each scan, also in a series. `manifest` adds the patients."""
    rows = list(read_table(run.split, dict.fromkeys(COLUMNS, ()), required=COLUMNS).rows.values())
    known = {scan.path.strip(): scan for scan in manifest.scans} if manifest else {}
    scans = [known.get(row["path"]) or Scan(row["path"], row["label"]) for row in rows]
    held_out = {row["group"] for row in rows if row["split"] in ("val", "test")}
    # A folder that holds only scores lists the other parts as excluded.
    is_whole = run.started or any(row["split"] == "train" for row in rows)
    kind = metrics["split"]["kind"] if is_whole else "other"
    parts: dict[str, list[Scan]] = {part: [] for part in PARTS}
    reasons = defaultdict(list)
    for scan, row in zip(scans, rows, strict=True):
        if row["split"] in parts:
            parts[row["split"]].append(scan)
        else:
            reasons[_reason(scan, kind, row["group"] in held_out)].append(scan)
    used = [scan for members in parts.values() for scan in members]
    flow = Flow(
        passed_over=_passed_over(metrics["notes"]),
        found=_count(scans),
        excluded={reason: _count(members) for reason, members in reasons.items()},
        used=_count(used),
        parts={part: _count(members) for part, members in parts.items() if members},
        classes=dict(sorted(Counter(scan.label for scan in used).items())),
        without_patient=sum(not scan.patient for scan in used),
    )
    if any(metrics["split"].get("left_out", {}).values()):
        _itemise(flow, metrics["split"]["left_out"])
    return flow


def _reason(scan: Scan, kind: str, is_related_to_held_out: bool) -> str:
    if scan.is_context:
        return "context"
    if scan.split == "excluded":
        return "marked"
    if kind == "other":
        return "other_part"
    if kind == "sites" and not scan.site:
        return "no_site"
    return "held_out" if is_related_to_held_out and kind not in ("file", "random") else "unlisted"


def _itemise(flow: Flow, left_out: Mapping[str, int]) -> None:
    """A test on other data has counted its own reasons."""
    excluded = flow["excluded"]
    listed = excluded.pop("other_part", Count(scans=0, patients=None))["scans"]
    rest = listed - sum(left_out.values())
    counts = {"other_part": max(rest, 0), **left_out}
    excluded |= {reason: Count(scans=count, patients=None) for reason, count in counts.items() if count}
    # The `split.csv` of a grader lists only the cases that it scored.
    flow["found"]["scans"] += max(-rest, 0)


def _count(scans: Sequence[Scan]) -> Count:
    return Count(scans=len(scans), patients=len({scan.patient for scan in scans} - {""}) or None)


def _passed_over(notes: Sequence[str]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for match in filter(None, map(_PASSED_OVER.match, notes)):
        count, what = filter(None, match.groups())
        counts[what.removesuffix(".")] += int(count)
    return dict(counts)
