"""Another data set made fit to test a run on: in its class names, and without the scans that it has met."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.data.cohort import Cohort
from fibonet.data.grouping.fingerprints import are_copies, plain_part, sketches
from fibonet.data.manifests.class_names import ClassMap, match_classes
from fibonet.data.manifests.manifest import Manifest, folded
from fibonet.data.record import BY_FINDER, DataRecord
from fibonet.data.splitting.plan import is_public_four_class_set
from fibonet.errors import FibonetError, some


def prepare_external(
    part: str, data: DataRecord, cohort: Cohort, class_map: ClassMap, home: Cohort | None
) -> tuple[Cohort, list[int], dict[str, Any]]:
    """The cohort in the model's class names, the rows to score, and the entry `split` of `metrics.json`.

    `home` is the run's own data, if that is at hand.
    """
    manifest = cohort.manifest
    pooled = is_public_four_class_set(cohort)
    given = [row for row, scan in enumerate(manifest.scans) if scan.split == part and not pooled]
    offered = given or [row for row, scan in enumerate(manifest.scans) if scan.split != "excluded"]
    names = match_classes(
        (manifest.scans[r].label for r in offered), data.classes, class_map, manifest.folder
    )
    rows = [row for row in offered if names[manifest.scans[row].label]]
    if not rows:
        raise FibonetError(f"data.class_map leaves out every class of {manifest.folder}. Keep one at least.")

    seen, gaps = _met_before(cohort, data, home)
    seen_groups = set(np.array(cohort.groups)[seen].tolist())
    unseen = [row for row in rows if cohort.groups[row] not in seen_groups]
    if not unseen:
        raise FibonetError(
            f"{manifest.folder} has no image that the run has not met in training, validation or test. "
            "Give other data, or leave out --data.root to score the run's own split."
        )

    copies = int(seen[rows].sum())
    left_out = {
        "seen": copies,
        "related": len(rows) - len(unseen) - copies,
        "unmapped": len(offered) - len(rows),
    }
    split = {
        "kind": "other",
        "description": f"other data, {f'its own {part} set' if given else 'all of it'}",
        "images": {part: len(unseen), "excluded": len(offered) - len(unseen)},
        "left_out": left_out,
        "class_map": names,
        "caveats": [
            f"Left out {copies} images that the run has met, in any part, and {left_out['related']} that "
            "share a group with one. Other scans of its patients cannot be recognised.",
            *gaps,
        ],
    }
    return cohort.relabelled(_renamed(manifest, names, left_out["unmapped"])), unseen, split


def _met_before(cohort: Cohort, data: DataRecord, home: Cohort | None) -> tuple[NDArray[np.bool_], list[str]]:
    """Whether each scan is a copy of one of the run's; and a caveat, if some could be missed."""
    # A finder has seen no label. Its scans are counted beside the scores.
    known = list(chain(*(found for part, found in data.sketches.items() if part != BY_FINDER)))
    gaps = []
    if all(sketch == plain_part(sketch) for sketch in data.sketches["train"]):
        keys = list(chain(*data.keys.values()))
        at_home = home.rows_with(keys) if home else []
        if home and at_home:
            known += sketches(home.previews, at_home)
        if len(at_home) < len(keys):
            gaps.append(
                "This run is older than fibonet 0.4 and its data is not in its place, so altered copies of "
                "its scans are missed, and its test scans are known only as the same files under the same "
                "paths. Put the data back to find their copies."
            )
    # The top of one head is much like another's.
    met = are_copies(cohort.previews, known) & ~np.array([scan.is_context for scan in cohort.manifest.scans])
    met[cohort.rows_with(data.keys["test"])] = True
    return met, gaps


def _renamed(manifest: Manifest, names: ClassMap, unmapped: int) -> Manifest:
    notes = list(manifest.notes)
    if changed := [f"{old} as {new}" for old, new in names.items() if new and folded(old) != folded(new)]:
        notes.append(f"Scored {some(changed, 10)}.")
    if unmapped:
        notes.append(f"Left out {unmapped} images of {some(old for old in names if not names[old])}.")
    scans = [replace(scan, label=names.get(scan.label) or scan.label) for scan in manifest.scans]
    return replace(manifest, scans=scans, notes=notes)
