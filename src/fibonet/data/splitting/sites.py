"""Leaving one site out: which sites can be, and what may be learnt meanwhile."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fibonet.data.manifests.manifest import Manifest
from fibonet.data.manifests.sites import in_order
from fibonet.errors import FibonetError, some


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
        if len(names := list(self._unlearnt)) < 2:
            found = f"only the site {names[0]}" if names else "no sites"
            raise FibonetError(
                f"{self.source} has {found}, and `data.split sites` needs two or more. Give the table a "
                "`site` column, or set --data.site_pattern."
            )
        if not (sites := [site for site, classes in self._unlearnt.items() if not classes]):
            raise FibonetError(
                f"{self.source}: each site has a class that no other site has, so none can be left out. "
                "Use --data.folds in place of `--data.split sites`."
            )
        return sites

    @property
    def notes(self) -> list[str]:
        return [
            f"The site {site} is never held out, as no other site could teach {some(classes)}."
            for site, classes in self._unlearnt.items()
            if classes
        ]

    def parts(self, held_out: str) -> list[str]:
        """A scan is excluded if it may be of the held-out site, or has a relative there."""
        tested = {group for group, site in zip(self.groups, self.sites, strict=True) if site == held_out}
        return [
            "test" if site == held_out else "train" if site and group not in tested else "excluded"
            for group, site in zip(self.groups, self.sites, strict=True)
        ]

    @cached_property
    def _unlearnt(self) -> dict[str, list[str]]:
        """For each site, the classes that training would lack without it."""
        classes = {label for label, site in zip(self.labels, self.sites, strict=True) if site}

        def learnt(site: str) -> set[str]:
            return {
                label for label, part in zip(self.labels, self.parts(site), strict=True) if part == "train"
            }

        return {site: sorted(classes - learnt(site)) for site in in_order(self.sites)}
