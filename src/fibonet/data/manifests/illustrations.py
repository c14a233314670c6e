"""Plots and previews that were saved among the scans."""

import posixpath
from collections.abc import Sequence

from fibonet.data.manifests.manifest import Scan
from fibonet.data.manifests.words import says_illustration
from fibonet.readers.files import passed_over
from fibonet.readers.formats import PICTURES, format_named


def without_illustrations(scans: Sequence[Scan]) -> tuple[list[Scan], list[str]]:
    """The other scans, and notes. Where most files are so named, they are the set."""
    pictures = [scan.path for scan in scans if format_named(scan.path) is PICTURES]
    medical = set(map(posixpath.dirname, {scan.path for scan in scans}.difference(pictures)))
    named = set(filter(says_illustration, set(map(posixpath.dirname, pictures))))
    # Among pictures, `Figure 3.png` may be a scan that was taken from a paper.
    found = {
        path
        for path in pictures
        if (folder := posixpath.dirname(path)) in named or (folder in medical and says_illustration(path))
    }
    if 2 * len(found) >= len(scans):
        found = set()
    kept = [scan for scan in scans if scan.path not in found]
    return kept, passed_over(sorted(found), "that are named as plots or previews")
