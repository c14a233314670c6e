"""Which classes have no tumour. A locator learns empty masks for them, and a finder leaves them alone."""

import re
from collections.abc import Sequence

from fibonet.data.manifests.class_names import is_healthy, matching_class
from fibonet.data.manifests.manifest import Manifest, folded
from fibonet.errors import FibonetError, some

# Not `negative` or `0`, which as often name a marker or a grade of tumour.
_SAYS_HEALTHY = re.compile(
    r"(?<!non )(?<!not )\b(healthy|normal|controls?)\b|^(no|non|without) ?(lesion|cancer|mass|finding)s?\b"
)


def healthy_classes(manifest: Manifest, given: Sequence[str] | None) -> list[str]:
    """Those that are `given`; or else by their masks, and without any, by their names."""
    classes = manifest.classes
    if given is not None:
        matches = {name: matching_class(name, classes) for name in given}
        if unknown := [name for name, match in matches.items() if match is None]:
            raise FibonetError(
                f"data.healthy: there is no class {unknown[0]!r}. There are {some(classes, 10)}."
            )
        return [label for label in classes if label in matches.values()]
    marked = {scan.label for scan in manifest.scans if scan.marked}
    empty = {scan.label for scan in manifest.scans if scan.marked is False}
    return [label for label in classes if label not in marked and (label in empty or _says_healthy(label))]


def _says_healthy(name: str) -> bool:
    return is_healthy(name) or bool(_SAYS_HEALTHY.search(re.sub(r"[\W_]+", " ", folded(name)).strip()))
