"""Context slices: those of a patient that do not show the tumour, and so have no part of their own."""

from collections.abc import Sequence

from fibonet.data.cohort import Cohort
from fibonet.data.splitting.splits import Split


def context_of(cohort: Cohort, rows: Sequence[int]) -> list[int]:
    """Those that are scored with `rows`: of the same class and patient or, without one, the same group."""
    scans = cohort.manifest.scans

    def owner(row: int) -> tuple[str, str | int]:
        return scans[row].label, scans[row].patient or cohort.groups[row]

    scored = set(rows)
    owners = set(map(owner, rows))
    return [
        row
        for row, scan in enumerate(scans)
        if scan.is_context and row not in scored and owner(row) in owners
    ]


def training_context(cohort: Cohort, split: Split) -> list[int]:
    """Those that may teach a locator. A random split also holds out slices of most training groups."""
    held_out = {split.groups[row] for row in split.rows("val", "test")}
    return [row for row in context_of(cohort, split.rows("train")) if split.groups[row] not in held_out]
