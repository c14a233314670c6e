"""File names that give away the picture from which a copy was made."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence

from fibonet.data.manifests.manifest import Scan, folded

_PICTURE = "(?:jpe?g|png|bmp|tiff?|webp)"
_EXPORTS = (
    # Roboflow, and Augmentor.
    re.compile(rf"(.+?)(?:[_.]{_PICTURE})*(?:[_.-]rf[_.-][0-9a-f]{{32}}(?:_{_PICTURE})?)+"),
    re.compile(rf".*?_original_(.+)\.{_PICTURE}_[0-9a-f-]{{36}}"),
)
_WORD = (
    r"(?:aug(?:ment(?:ed|ation)?)?|[hv]?flip(?:ped)?|mirror(?:ed)?|rot(?:ated?|ation)?|zoom(?:ed)?"
    r"|shift(?:ed)?|shear(?:ed)?|crop(?:ped)?|nois[ey]|blur(?:red)?|bright(?:ness)?|elastic"
    r"|orig(?:inal)?|copy|copia|cópia|copie|kopie|kopya|副本)"
)
# As in `x_aug2`, `x_rot_-90` and `x - Copy (2)`. A number before the word tells `x` from a mere class name.
_AFTER = re.compile(rf"(.*?\d.*?)(?:[ _.-]+{_WORD}(?:[ _-]*(?:\d+|\(\d+\)))?)+")
# As in `aug_2_x1` and `flipped_x1`. In `aug_0001` the number only counts the copies.
_BEFORE = re.compile(rf"(?:{_WORD}(?:[ _-]?\d+)?[ _-]+)+([^\W\d_].*\d.*)")
# More files than this share a word, not a source.
_MOST_COPIES = 64


def source_names(scans: Sequence[Scan]) -> list[str]:
    """Equal for a source and its copies; '' where no name speaks of a copy.

    Sets number each class's files from 1, so a name holds only within its class. Patients do the same.
    """
    stems = [folded(posixpath.splitext(posixpath.basename(scan.path))[0]) for scan in scans]
    sources = list(map(_source, stems))
    names = [f"{scan.label}/{scan.patient}/{source}" for scan, source in zip(scans, sources, strict=True)]
    of_copies = {
        name
        for name, scan, stem, source in zip(names, scans, stems, sources, strict=True)
        if source != stem and "#" not in scan.path
    }
    counts = Counter(names)
    return [name if name in of_copies and counts[name] <= _MOST_COPIES else "" for name in names]


def _source(stem: str) -> str:
    for pattern in (*_EXPORTS, _AFTER, _BEFORE):
        if match := pattern.fullmatch(stem):
            stem = match[1]
    return stem
