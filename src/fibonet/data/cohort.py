"""A manifest with its pixels and groups: what every method splits, learns from and is scored on."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from fibonet.data.cache import CachedScans
from fibonet.data.fingerprints import row_keys
from fibonet.data.groups import cached_groups
from fibonet.data.manifest import Manifest
from fibonet.data.preprocessing import Pixels, Preprocessing


@dataclass(frozen=True)
class Cohort:
    """Each property has one entry for each scan of the manifest, and is computed on first use."""

    manifest: Manifest
    preprocessing: Preprocessing

    @cached_property
    def scans(self) -> CachedScans:
        return CachedScans(self.manifest.files, self.preprocessing)

    @cached_property
    def thumbnails(self) -> Pixels:
        return self.scans.thumbnails()

    @cached_property
    def keys(self) -> list[str]:
        return row_keys(self.manifest.scans, self.scans.digests)

    @cached_property
    def groups(self) -> list[int]:
        return cached_groups(self.thumbnails, [scan.patient for scan in self.manifest.scans]).tolist()

    def relabelled(self, manifest: Manifest) -> Cohort:
        """The same scans under other labels, without reading or grouping them again."""
        other = Cohort(manifest, self.preprocessing)
        vars(other).update(scans=self.scans, thumbnails=self.thumbnails, groups=self.groups)
        return other

    def rows_with(self, keys: Collection[str]) -> list[int]:
        wanted = set(keys)
        return [row for row, key in enumerate(self.keys) if key in wanted]
