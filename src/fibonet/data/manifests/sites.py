"""Where each scan was made."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from fibonet.data.manifests.ids import given, id_key
from fibonet.data.manifests.manifest import Manifest
from fibonet.errors import FibonetError, some


def with_sites(manifest: Manifest, pattern: str | None) -> Manifest:
    """The pattern's sites take the place of a table's."""
    scans = manifest.scans
    cells = sites_by_pattern([scan.path for scan in scans], pattern) if pattern else [s.site for s in scans]
    if not any(cells):
        return manifest
    sites = tidy_sites(cells, [scan.patient for scan in scans])
    return replace(manifest, scans=[replace(s, site=site) for s, site in zip(scans, sites, strict=True)])


def sites_by_pattern(names: Sequence[str], pattern: str) -> list[str]:
    """The first group that matches, or the whole match; '' for a name without one."""
    try:
        search = re.compile(pattern, re.IGNORECASE).search
    except re.error as error:
        raise FibonetError(f"data.site_pattern {pattern!r} is not a regular expression: {error}.") from error
    sites = [
        next(filter(None, match.groups() or [match[0]]), "") if (match := search(n)) else "" for n in names
    ]
    if not any(sites):
        raise FibonetError(
            f"data.site_pattern {pattern!r} finds no site in {some(names, 3)}. Correct it, or leave it out."
        )
    return sites


def tidy_sites(cells: Sequence[str], patients: Sequence[str]) -> list[str]:
    """Each site in its commonest spelling. A blank takes the site of its patient, if there is just one."""
    counts = Counter(cells)
    by_rank = sorted(filter(given, counts), key=lambda cell: (-counts[cell], len(cell), cell))
    spellings = {id_key(cell): cell.strip() for cell in reversed(by_rank)}
    names = {cell: spellings[id_key(cell)] for cell in by_rank}
    visited = defaultdict(set)
    for cell, patient in zip(cells, patients, strict=True):
        if patient and cell in names:
            visited[patient].add(names[cell])
    only_site = {patient: min(sites) for patient, sites in visited.items() if len(sites) == 1}
    return [
        names.get(cell) or only_site.get(patient, "") for cell, patient in zip(cells, patients, strict=True)
    ]


def in_order(sites: Iterable[str]) -> list[str]:
    """Each site once, with 2 before 10."""

    def place(site: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), site.casefold()), site

    return sorted(set(sites) - {""}, key=place)
