"""Leaving one site out: which sites can be, and what may be learnt meanwhile."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fibonet.data.manifests.manifest import Manifest
from fibonet.data.manifests.sites import in_order
from fibonet.errors import FibonetError, some

POOLED_SITES = (
    "Another model answers for each site, so the pooled AUC can mislead. Read the scores by site too."
)


@dataclass(frozen=True)
class SiteFolds:
    """One fold for each site. The sequences have an entry for each row; a row without a site is not used."""

    source: Path
    labels: Sequence[str]
    groups: Sequence[int]
    sites: Sequence[str]

    @classmethod
    def of(cls, manifest: Manifest, groups: Sequence[int]) -> SiteFolds:
        sites = ["" if scan.split == "excluded" else scan.site for scan in manifest.scans]
        return cls(manifest.folder, [scan.label for scan in manifest.scans], groups, sites)

    @cached_property
    def held_out(self) -> list[str]:
        """The site of each fold."""
        if len(names := in_order(self.sites)) < 2:
            found = f"only the site {names[0]}" if names else "no sites"
            raise FibonetError(
                f"{self.source} has {found}, and `data.split sites` needs two or more. Give the table a "
                "`site` column, or set --data.site_pattern."
            )
        if unplaced := sorted(set(self.labels) - self._needed_sites.keys()):
            raise FibonetError(
                f"{self.source}: no site is known for the class {some(unplaced)}. Fill in the `site` column, "
                "or widen data.site_pattern."
            )
        needed = set().union(*self._needed_sites.values())
        if not (sites := [site for site in names if site not in needed]):
            raise FibonetError(
                f"{self.source}: no site can be left out, as without each a class could not be learnt. "
                "Use --data.folds in place of `--data.split sites`."
            )
        return sites

    @property
    def notes(self) -> list[str]:
        return [
            f"The site {site} is never held out, as the class {label} could not be learnt without it."
            for label, sites in sorted(self._needed_sites.items())
            for site in in_order(sites)
        ]

    def parts(self, held_out: str) -> list[str]:
        """A row is excluded if it may be of the held-out site, or has a relative there."""

        def part(group: int, site: str) -> str:
            if site == held_out:
                return "test"
            return "train" if site and held_out not in self._sites_of_groups[group] else "excluded"

        return list(map(part, self.groups, self.sites, strict=True))

    @cached_property
    def _sites_of_groups(self) -> dict[int, set[str]]:
        sites = defaultdict(set)
        for group, site in zip(self.groups, self.sites, strict=True):
            if site:
                sites[group].add(site)
        return sites

    @cached_property
    def _needed_sites(self) -> dict[str, set[str]]:
        """For each class, the sites that all of its groups touch."""
        needed: dict[str, set[str]] = {}
        for label, group, site in zip(self.labels, self.groups, self.sites, strict=True):
            if site:
                touched = self._sites_of_groups[group]
                needed[label] = needed.get(label, touched) & touched
        return needed


def describe_site_folds(sites: Sequence[str]) -> str:
    """`sites` are those that are held out, in the order of their folds."""
    if len(sites) == 1:
        return f"the site {sites[0]} held out"
    folds = ", ".join(f"fold {number}: {site}" for number, site in enumerate(sites, start=1))
    return f"one site held out at a time ({folds})"
