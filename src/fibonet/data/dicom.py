"""DICOM files, by pydicom. No other module sees a header, and no message here quotes one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.data.images import MAX_PIXELS, UnreadableImage
from fibonet.data.quiet import quietly
from fibonet.data.volumes import require_volume_size

SUFFIXES = (".dcm", ".dicom", ".ima")
MAGIC_END = 132
_NO_SCANS = {"SEG", "RTDOSE", "LOCALIZER", "SCREEN SAVE"}
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class Header:
    """`frames` is 0 for what is no scan, such as a report or a localiser. `place` orders a series' slices."""

    patient: str
    study: str
    series: str
    frames: int
    place: float


def is_dicom(name: str, start: bytes) -> bool:
    return start[MAGIC_END - 4 : MAGIC_END] == b"DICM" or name.casefold().endswith(SUFFIXES)


@quietly()
def read_header(file: Path) -> Header:
    with _opened(file, pixels=False) as data:
        place = float(data.get("InstanceNumber") or 0)
        directions, position = data.get("ImageOrientationPatient"), data.get("ImagePositionPatient")
        if directions and position:
            place = float(np.cross(*np.array(directions, float).reshape(2, 3)) @ np.array(position, float))
        names = (
            str(data.get(key) or "").strip() for key in ("PatientID", "StudyInstanceUID", "SeriesInstanceUID")
        )
        patient, study, series = names
        is_picture = "Rows" in data
        if not (is_picture or "SOPClassUID" in data) or (not is_picture and "Image" in data.SOPClassUID.name):
            raise ValueError
        kinds = {str(data.get("Modality")), *np.ravel(data.get("ImageType") or [])}
        is_picture = is_picture and not (kinds & _NO_SCANS or data.get("BurnedInAnnotation") == "YES")
        return Header(patient, study, series, int(data.get("NumberOfFrames") or 1) * is_picture, place)


@quietly()
def read_frames(file: Path) -> NDArray[np.float32]:
    """(frame, row, column), rescaled, and with white as high."""
    with _opened(file, pixels=True) as data:
        from pydicom import pixels

        shape = int(data.get("NumberOfFrames") or 1), data.Rows, data.Columns
        require_volume_size(shape)
        if data.Rows * data.Columns > MAX_PIXELS:
            raise UnreadableImage(f"more than the limit of {MAX_PIXELS:,} pixels")
        try:
            frames = data.pixel_array
        except (RuntimeError, NotImplementedError) as error:
            raise UnreadableImage("its compression is damaged or unknown; save it uncompressed") from error
        kind = data.get("PhotometricInterpretation")
        frames = (
            pixels.apply_color_lut(frames, data)
            if kind == "PALETTE COLOR"
            else pixels.apply_rescale(frames, data)
        )
        frames = frames.reshape(*shape, -1).astype(np.float32)
        grey = frames[..., :3] @ _LUMA if frames.shape[3] > 1 else frames[..., 0]
        return -grey if kind == "MONOCHROME1" else grey


@contextmanager
def _opened(file: Path, pixels: bool) -> Iterator[Any]:
    import pydicom

    try:
        data = pydicom.dcmread(file, stop_before_pixels=not pixels, force=True)
        # Old scanners write neither the preamble nor the file's own header.
        data.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
        yield data
    except UnreadableImage:
        raise
    except Exception as error:  # A damaged file can fail in any way.
        raise UnreadableImage("damaged DICOM") from error
