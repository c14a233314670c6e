"""What kind of file each input is, as far as its name or its header says."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fibonet.errors import some
from fibonet.readers import dicom
from fibonet.readers.dicom import VERSION
from fibonet.readers.dicom_frames import SCOUTS, scout_planes
from fibonet.readers.files import passed_over
from fibonet.readers.pictures import UnreadableImage, has_image_content

Headers = dict[Path, dicom.Header]


def is_dicom_file(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as opened:
        return dicom.is_dicom(file.name, opened.read(dicom.MAGIC_END)) and not has_image_content(file)
    return False


def dicom_headers(files: Sequence[Path], version: int = VERSION, named: Collection[Path] = ()) -> Headers:
    """Of those that are DICOM. A damaged one is left for reading to report.

    A scout or the like has no slices, unless the user has `named` it.
    """
    headers = {}
    for file in filter(is_dicom_file, files):
        with suppress(UnreadableImage):
            headers[file] = dicom.read_header(file, version)
    headers |= {file: replace(headers[file], kind=SCOUTS) for file in _scouts_by_geometry(headers)}
    return {
        file: replace(header, stacks=()) if header.kind and file not in named else header
        for file, header in headers.items()
    }


def notes_on_kinds(headers: Headers, names: Mapping[Path, str]) -> list[str]:
    """How many scouts and the like there were, and what became of them."""
    by_kind, kept = defaultdict(list), []
    for file, header in headers.items():
        if header.kind and header.slices:
            kept.append(names[file])
        elif header.kind:
            by_kind[header.kind].append(names[file])
    notes = [note for kind in sorted(by_kind) for note in passed_over(by_kind[kind], f"that are {kind}")]
    if mixed := {names[file]: header.other_frames for file, header in headers.items() if header.other_frames}:
        notes.append(
            f"Passed over {sum(mixed.values())} frame(s) that are phase maps, scouts or the like, "
            f"in {some(mixed, 3)}."
        )
    if kept:
        notes.append(
            f"Used {len(kept)} file(s) that seem to be scouts, phase maps or the like, as they were given "
            f"by name: {some(kept, 3)}."
        )
    return notes


def dicom_series(headers: Headers) -> list[list[Path]]:
    """The single-frame files that share a folder and a series, each list in order of place."""
    series: dict[tuple[Path, str, str], list[Path]] = {}
    for file, header in headers.items():
        if header.slices == 1 and header.series:
            series.setdefault((file.parent, header.patient, header.series), []).append(file)
    return [sorted(files, key=lambda file: headers[file].place) for files in series.values()]


def _scouts_by_geometry(headers: Headers) -> list[Path]:
    series = defaultdict(list)
    for file, header in headers.items():
        if header.planes and header.series and not header.kind:
            series[file.parent, header.patient, header.study, header.series, header.acquisition].append(file)
    scouts = []
    for files in series.values():
        planes = scout_planes(plane for file in files for plane in headers[file].planes)
        scouts += [file for file in files if planes.issuperset(headers[file].planes)]
    return scouts
