"""Keeping the scans that an earlier model has seen out of the held-out sets of a later one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fibonet.data.cohort import Cohort
from fibonet.data.fingerprints import are_copies
from fibonet.data.splits import Split
from fibonet.errors import FibonetError

Sketches = Mapping[str, Sequence[str]]


def _seen_before(cohort: Cohort, sketches: Sketches, part: str) -> NDArray[np.bool_]:
    """The epoch and the temperature were chosen on the validation images, so for a test those count too."""
    return are_copies(cohort.thumbnails, [*sketches["train"], *(sketches["val"] if part == "test" else ())])


def without_seen(split: Split, cohort: Cohort, sketches: Sketches) -> Split:
    """Such scans join the training set, with their groups unless the split is the papers' random one."""
    parts, groups = np.array(split.parts, object), np.array(split.groups)
    labels = np.array([scan.label for scan in split.manifest.scans])
    for part in ("val", "test"):
        seen = _seen_before(cohort, sketches, part)
        if split.kind != "random":
            seen = np.isin(groups, groups[seen & (parts == part)])
        before, after = (set(labels[(parts == part) & rows]) for rows in (True, ~seen))
        if len(after) < min(2, len(before)):
            raise FibonetError(
                f"An extractor has seen nearly all of the {part} set. Give other data, or its own split as "
                "--data.split_file RUN/split.csv, without data.folds."
            )
        parts[seen & (parts == part)] = "train"
    moved = int((parts != np.array(split.parts, object)).sum())
    notes = [f"Moved {moved} held-out images to training, as an extractor has seen them or a relative."]
    return replace(split, parts=parts.tolist(), notes=split.notes + notes) if moved else split
