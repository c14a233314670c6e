"""Which sequences of a data set are a model's channels, and how many scans lack one."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fibonet.data.channels import are_sequences, lacks_a_sequence
from fibonet.data.manifests.manifest import Manifest, folded
from fibonet.errors import FibonetError
from fibonet.readers.base import COLOURS, GREY
from fibonet.readers.pictures import decode_channels
from fibonet.readers.reading import Reader, file_and_part

if TYPE_CHECKING:
    from fibonet.data.cohort import Cohort

MAX_SEQUENCES = 8
_SAMPLED = 48
_SAMPLED_SIZE = 64
# Of the sampled pictures. Fewer are more likely stray figures than a cohort with missing sequences.
_LEAST_SHARE = 0.25


class KeptSequences(NamedTuple):
    """There are no `names` for grey."""

    names: tuple[str, ...]
    notes: list[str]


def sequence_names(setting: Sequence[str] | str | None) -> list[str] | None:
    """`data.sequences`, as a list or with commas."""
    text = setting if isinstance(setting, str) else ",".join(setting or ())
    names = [GREY if name == "gray" else name for name in re.findall(r"[^\s,;]+", folded(text))]
    if len(set(names)) < len(names) or len(names) > (1 if GREY in names else MAX_SEQUENCES):
        raise FibonetError(f"data.sequences takes up to {MAX_SEQUENCES} different names, or `{GREY}` alone.")
    return names or None


def kept_sequences(manifest: Manifest, wanted: Sequence[str] | None, version: int) -> KeptSequences:
    """Those that are `wanted`, or else the colours, if they differ in a sample of the pictures."""
    if wanted or version == 1:
        return KeptSequences(tuple(name for name in wanted or () if name != GREY), [])

    def differ(content: bytes) -> bool | None:
        planes = decode_channels(content, _SAMPLED_SIZE)
        return len(planes) > 1 and are_sequences(np.dstack(planes))

    scans = manifest.scans
    files = (manifest.folder / scan.path for scan in scans[:: -(-len(scans) // _SAMPLED)])
    pictures = [file for file in files if not file_and_part(str(file))[1]]
    verdicts = [found for _, found in Reader(pictures, differ, "Sampling", version) if found is not None]
    differing = sum(verdicts)
    if not differing:
        return KeptSequences((), [])
    seen = f"The colour channels differ in {differing} of {len(verdicts)} sampled pictures"
    if differing < _LEAST_SHARE * len(verdicts):
        return KeptSequences(
            (), [f"{seen}. All are read as grey; --data.sequences red,green,blue keeps them."]
        )
    return KeptSequences(COLOURS, [f"{seen}, and are kept as sequences; --data.sequences {GREY} mixes them."])


def sequence_notes(cohort: Cohort) -> list[str]:
    if cohort.preprocessing.channels == 1:
        return []
    rows = [row for row, scan in enumerate(cohort.manifest.scans) if scan.split != "excluded"]
    lacking = [row for row in rows if lacks_a_sequence(cohort.scans.images(row))]
    patients = {cohort.manifest.scans[row].patient for row in lacking} - {""}
    whose = f", of {len(patients):,} patient(s)," if patients else ""
    return (
        [f"{len(lacking):,} of {len(rows):,} scans{whose} lack a sequence; the others stand in."]
        if lacking
        else []
    )
