"""Where each scan was made."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from fibonet.data.manifests.ids import given, id_key
from fibonet.data.manifests.manifest import Manifest
from fibonet.data.manifests.words import has_number, mostly, words_of
from fibonet.errors import FibonetError, some

# A header's words, joined. It must match whole, as `tumor_site` and `hospital_stay` are no sites.
_HEADER = re.compile(
    r"(study|source|tissuesource|acquisition|imaging|scan(ning)?|clinical|medical|mri?)?"
    r"(site|hospital|cent(er|re|ro)|institut(e|ion)?|clinic|facility|klinik(um)?|krankenhaus|standort"
    r"|zentrum|hopital|ospedale|institucion|instituicao|hastane|rumahsakit|больница|клиника|医院|病院|병원)"
    r"s?(id|name|code|no|nr|number)?"
)
_ANATOMY = re.compile(
    r"\w*(frontal|temporal|pariet|occipit|insul|cerebr|cerebell|thalam|ventric|tentorial|sella|spin[ae])\w*"
    r"|lobes?|brain(stem)?|hemisphere|fossa|callosum|pons|pineal|meninges|skull|convexity|falx|parasagittal"
    r"|left|right|bilateral|midline"
)
# Such as the ICD-O code C71.1, or the coordinates of a tumour's centre.
_PLACE_IN_THE_HEAD = re.compile(r"c7[0-2]\.?\d|[(\[]?-?[\d.]+([,; ]+-?[\d.]+)+[)\]]?|-?\d+\.\d+")


def site_column(columns: Mapping[str, Sequence[str]]) -> str | None:
    """By its name, unless its cells tell where the tumour is. Of several, `site` or else the first."""
    keys = {name: "".join(words_of(name)) for name in columns if not has_number(name)}
    named = sorted((name for name in keys if _HEADER.fullmatch(keys[name])), key=lambda n: keys[n] != "site")
    for name in named:
        values = {id_key(cell) for cell in set(columns[name]) if given(cell)}
        if values and not (re.search("site|cent", keys[name]) and mostly(_is_anatomy, values)):
            return name
    return None


def with_sites(manifest: Manifest, pattern: str | None) -> Manifest:
    """The pattern's sites take the place of a table's."""
    scans = manifest.scans
    cells = sites_by_pattern([scan.path for scan in scans], pattern) if pattern else [s.site for s in scans]
    if not any(cells):
        return manifest
    sites = filled_by_patient(tidy_sites(cells), [scan.patient for scan in scans])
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


def tidy_sites(cells: Sequence[str]) -> list[str]:
    """Each site in its commonest spelling; '' where the cell names none."""
    counts = Counter(cells)
    by_rank = sorted(filter(given, counts), key=lambda cell: (-counts[cell], len(cell), cell))
    spellings = {id_key(cell): cell.strip() for cell in reversed(by_rank)}
    names = {cell: spellings[id_key(cell)] for cell in by_rank}
    return [names.get(cell, "") for cell in cells]


def filled_by_patient(sites: Sequence[str], patients: Sequence[str]) -> list[str]:
    """A blank takes the site of its patient's other rows, if they have just one."""
    visited = defaultdict(set)
    for site, patient in zip(sites, patients, strict=True):
        if site and patient:
            visited[patient].add(site)
    only_site = {patient: min(found) for patient, found in visited.items() if len(found) == 1}
    return [site or only_site.get(patient, "") for site, patient in zip(sites, patients, strict=True)]


def in_order(sites: Iterable[str]) -> list[str]:
    """Each site once, with 2 before 10."""

    def place(site: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), site.casefold()), site

    return sorted(set(sites) - {""}, key=place)


def _is_anatomy(cell: str) -> bool:
    return bool(_PLACE_IN_THE_HEAD.fullmatch(cell)) or any(map(_ANATOMY.fullmatch, words_of(cell)))
