"""A manifest's volumes as studies, whose sequences are channels."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fibonet.data.manifests.manifest import Manifest, Scan
from fibonet.errors import FibonetError, some
from fibonet.readers.base import UnreadableImage
from fibonet.readers.files import Survey, passed_over
from fibonet.readers.formats import volume_suffix
from fibonet.readers.reading import file_and_part, study_in
from fibonet.readers.resampling import needs_resampling
from fibonet.readers.studies import find_studies, missing_notes, require_channels, volume_sequences
from fibonet.readers.study_paths import ResampledMask, Study, plain_path

_NAMING = "Give words that the names of the volumes have, or for numbered channels their numbers, as in 0000."


def with_studies(
    scans: Sequence[Scan], volumes: Collection[str], folder: Path, names: Sequence[str]
) -> tuple[list[Scan], list[str]]:
    """One scan for each study, in place of the `volumes`; and notes."""
    by_file = {plain_path(folder / scan.path): scan for scan in scans if scan.path in volumes}
    if not by_file:
        return list(scans), []
    shown = {file: scan.path for file, scan in by_file.items()}
    studies = find_studies(by_file, names)
    if not studies.found:
        raise FibonetError(
            f"data.sequences: no volume in {folder} is named as {' or '.join(names)}. There are "
            f"{some(shown.values(), 6)}. {_NAMING}"
        )
    found = studies.found
    notes = [f"Sequences: {', '.join(names)}, of {len(found):,} studies.", *studies.notes]
    notes += missing_notes(found, names, shown)
    notes += passed_over([shown[file] for file in studies.others], "of other sequences")
    stacks = [_scan_of(study, by_file, folder) for study in found]
    return [scan for scan in scans if scan.path not in volumes] + stacks, notes


def require_stackable(manifest: Manifest, survey: Survey, names: Sequence[str]) -> None:
    """Refuse the scans for which `names` would do nothing. Pictures have their own channels."""
    for path in manifest.files:
        file, part = file_and_part(str(path))
        if study := study_in(path):
            require_channels(study, names)
        elif survey.formats[path].read_frames and not survey.is_void(path):
            raise FibonetError(
                f"data.sequences does not stack DICOM files such as {path}. Convert each series to NIfTI, "
                "as with dcm2niix, or leave out --data.sequences."
            )
        elif part.isdigit() and not _is_whole_study(Path(file), names):
            raise FibonetError(
                f"{path} is one slice, which data.sequences cannot stack or pick. List whole volumes or "
                "their folders in the manifest, or leave out --data.sequences."
            )


def require_every_sequence(manifest: Manifest, sequences: Sequence[str] | None) -> None:
    """A model can be tested on data that has none of a sequence, but cannot learn that one from it."""
    if len(names := volume_sequences(sequences)) < 2:
        return
    paths = dict.fromkeys(scan.path.rpartition("#")[0] for scan in manifest.scans)
    if not (studies := [study for path in paths if (study := Study.at(manifest.folder / path))]):
        return
    if absent := [name for n, name in enumerate(names) if not any(study.members[n] for study in studies)]:
        beside = sorted(
            file.name for file in studies[0].reference.parent.glob("*") if volume_suffix(file.name)
        )
        raise FibonetError(
            f"data.sequences: no volume in {manifest.folder} is named as {' or '.join(absent)}. There are "
            f"{some(beside, 6)}. {_NAMING} A manifest must list each volume, or its folder."
        )
    if all(sum(map(bool, study.members)) == 1 for study in studies):
        raise FibonetError(
            f"data.sequences: no two volumes in {manifest.folder} are named as one study's. Put a study's "
            "volumes in one folder, under names that differ only in the sequence."
        )


def _is_whole_study(file: Path, names: Sequence[str]) -> bool:
    return len(names) == 1 and bool(
        volume_suffix(file.name) and find_studies([plain_path(file)], names).found
    )


def _mask_of(study: Study, scans: Mapping[Path, Scan], folder: Path) -> str:
    """On the reference's grid. The mask must not choose the grid, as `predict` has none."""
    if mask := next(filter(None, (scans[file].mask for file in study.files)), ""):
        file = plain_path(folder / mask)
        with suppress(UnreadableImage):  # Reading reports it.
            if needs_resampling(file, study):
                return mask + ResampledMask(file, study.reference).part
    return mask


def _scan_of(study: Study, scans: Mapping[Path, Scan], folder: Path) -> Scan:
    scan = scans[study.reference]
    for other in (scans[file] for file in study.files):
        if (other.label, other.split) != (scan.label, scan.split):
            raise FibonetError(
                f"{scan.path} and {other.path} are named as one study's, but differ in their label or split. "
                "Give them the same, or leave out --data.sequences."
            )
    return replace(scan, path=scan.path + study.part, mask=_mask_of(study, scans, folder))
