"""The audit of a table of features, which has cases in place of images."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from fibonet import __version__
from fibonet.auditing.duplicates import members
from fibonet.auditing.findings import FORMAT_VERSION, describe_groups
from fibonet.auditing.sites import examine_sites
from fibonet.data.manifests.summary import describe_sites
from fibonet.errors import some
from fibonet.tables import one_line


def examine_cases(
    names: Sequence[str],
    grades: Sequence[str],
    groups: Sequence[int],
    sites: Sequence[str],
    digests: Sequence[str],
) -> dict[str, Any]:
    """The content of `audit.json`. Each argument has an entry for each case. `digests` are of features."""
    graded = [row for row, grade in enumerate(grades) if grade]
    classes = dict(sorted(Counter(filter(None, grades)).items()))
    counts = [f"{count:,} {grade}" for grade, count in classes.items()]
    if ungraded := len(names) - len(graded):
        counts.append(f"{ungraded:,} without a grade")
    lines = [f"{len(names):,} cases: {some(counts, 10)}."]
    lines.append(describe_sites(sites, "cases") if any(sites) else "Sites: not known.")
    return {
        "format_version": FORMAT_VERSION,
        "versions": {"fibonet": __version__},
        "cases": len(names),
        "classes": classes,
        "understood": list(map(one_line, lines)),
        "groups": describe_groups(groups),
        "same_features": [
            {names[row]: grades[row] for row in rows} for rows in members(digests) if len(rows) > 1
        ],
        "sites": examine_sites(
            [grades[row] for row in graded], [groups[row] for row in graded], [sites[row] for row in graded]
        ),
    }
