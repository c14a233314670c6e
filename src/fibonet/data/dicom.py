"""DICOM files, by pydicom. Only the `dicom` modules see a header, and no message of theirs quotes one.

`version` is the preprocessing's. Version 1 takes every frame as it is stored, with the file's one rescale.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.data.dicom_frames import frames_of, slices_of, stack_sizes
from fibonet.data.dicom_pixels import stored_frames, to_grey, without_padding
from fibonet.data.images import MAX_PIXELS, UnreadableImage
from fibonet.data.quiet import quietly
from fibonet.data.volumes import require_volume_size

SUFFIXES = (".dcm", ".dicom", ".ima")
MAGIC_END = 132
_NO_SCANS = {"SEG", "RTDOSE", "LOCALIZER", "SCREEN SAVE"}
_MOST_FRAMES = 100_000


@dataclass(frozen=True)
class Header:
    """What is known of a file before its pixels are decoded.

    Attributes:
        stacks: The number of slices in each. There are none in a report or the like.
        place: Orders a series' slices.
        kind: What its pictures are if they are no scans, such as scouts; otherwise ''.
        planes: Of the frames that its slices come from.
        other_frames: How many frames are left out, as they are no scans.
        acquisition: Tells series apart that an anonymiser gave one id.
    """

    patient: str
    study: str
    series: str
    stacks: tuple[int, ...]
    place: float
    kind: str = ""
    planes: tuple[int | None, ...] = ()
    other_frames: int = 0
    acquisition: tuple[str, ...] = ()

    @property
    def slices(self) -> int:
        return sum(self.stacks)


def is_dicom(name: str, start: bytes) -> bool:
    return start[MAGIC_END - 4 : MAGIC_END] == b"DICM" or name.casefold().endswith(SUFFIXES)


def read_header(file: Path, version: int) -> Header:
    with _opened(file, pixels=False) as data:
        place = float(data.get("InstanceNumber") or 0)
        directions, position = data.get("ImageOrientationPatient"), data.get("ImagePositionPatient")
        if directions and position:
            place = float(np.cross(*np.array(directions, float).reshape(2, 3)) @ np.array(position, float))
        patient, study, series = _texts(data, "PatientID", "StudyInstanceUID", "SeriesInstanceUID")
        header = Header(patient, study, series, (), place)
        is_picture = "Rows" in data
        if not (is_picture or "SOPClassUID" in data) or (not is_picture and "Image" in data.SOPClassUID.name):
            raise ValueError
        kinds = {str(data.get("Modality")), *np.ravel(data.get("ImageType") or [])}
        if not is_picture or kinds & _NO_SCANS or data.get("BurnedInAnnotation") == "YES":
            return header
        count = _frame_count(data)
        if version == 1:
            return replace(header, stacks=(count,))
        frames = frames_of(data, count)
        return replace(
            header,
            stacks=stack_sizes(frames, data.Rows, data.Columns),
            kind=frames[0].kind,
            planes=tuple(frame.plane for frame in frames),
            other_frames=count - len(frames),
            acquisition=_texts(data, "SeriesNumber", "SeriesDescription"),
        )


def read_slices(file: Path, version: int) -> list[NDArray[np.float32]]:
    """Rescaled, with white as high, and ordered and turned as a volume's."""
    with _opened(file, pixels=True) as data:
        count = _frame_count(data)
        require_volume_size((count, data.Rows, data.Columns))
        if data.Rows * data.Columns > MAX_PIXELS:
            raise UnreadableImage(f"more than the limit of {MAX_PIXELS:,} pixels")
        stored = stored_frames(data, count)
        if version == 1:
            return [to_grey(pixels, data, data) for pixels in stored]
        frames, pictures = frames_of(data, count), []
        for frame in frames:
            pixels = stored[frame.index]
            pictures.append(without_padding(to_grey(pixels, data, frame.rescale), pixels, data))
        return slices_of(frames, pictures)


def turned_like(file: Path, picture: NDArray[Any], version: int) -> NDArray[Any]:
    """A picture that lies over the stored pixels of a single-frame file, turned as its slice is."""
    if version == 1:
        return picture
    with _opened(file, pixels=False) as data:
        return frames_of(data, 1)[0].upright(picture)


def _frame_count(data: Any) -> int:
    if (count := int(data.get("NumberOfFrames") or 1)) > _MOST_FRAMES:
        raise UnreadableImage(f"more than the limit of {_MOST_FRAMES:,} frames")
    return count


def _texts(data: Any, *keys: str) -> tuple[str, ...]:
    return tuple(str(data.get(key) or "").strip() for key in keys)


@contextmanager
def _opened(file: Path, pixels: bool) -> Iterator[Any]:
    import pydicom

    try:
        # pydicom parses an element when it is first used, and warns then.
        with quietly():
            data = pydicom.dcmread(file, stop_before_pixels=not pixels, force=True)
            # Old scanners write neither the preamble nor the file's own header.
            data.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
            yield data
    except UnreadableImage:
        raise
    except Exception as error:  # A damaged file can fail in any way.
        raise UnreadableImage("damaged DICOM") from error
