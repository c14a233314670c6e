"""DICOM files, by pydicom. Only the `dicom` modules see a header, and no message of theirs quotes one.

`version` is the preprocessing's. Version 1 takes every frame as it is stored, with the file's one rescale.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.readers.base import MAX_PIXELS, Header, Stack, UnreadableImage, require_volume_size
from fibonet.readers.dicom_frames import SCOUTS, blocks_of, frames_of, scout_planes, slices_of, stack_sizes
from fibonet.readers.geometry import Block, StoredFrame
from fibonet.readers.quiet import quietly

_PREAMBLE_BYTES = 128
_NO_SCANS = {"SEG", "RTDOSE", "LOCALIZER", "SCREEN SAVE"}
_MOST_FRAMES = 100_000
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_START_OF_SCAN = b"\xff\xda\x00\x08\x01"
_SEQUENTIAL = b"\x00\x3f\x00"


def has_signature(start: bytes) -> bool:
    return start.startswith(b"DICM", _PREAMBLE_BYTES)


def read_headers(files: Sequence[Path], version: int) -> dict[Path, Header]:
    """A damaged file has none, and is left for reading to report."""
    headers = {}
    for file in files:
        with suppress(UnreadableImage):
            headers[file] = _read_header(file, version)
    return headers | {file: replace(headers[file], kind=SCOUTS) for file in _scouts_by_geometry(headers)}


def read_frames(file: Path, version: int) -> Stack:
    """Rescaled, with white as high, and ordered and turned as a volume's."""
    with _opened(file, pixels=True) as data:
        count = _frame_count(data)
        require_volume_size((count, data.Rows, data.Columns))
        if data.Rows * data.Columns > MAX_PIXELS:
            raise UnreadableImage(f"more than the limit of {MAX_PIXELS:,} pixels")
        stored = _stored_frames(data, count)
        if version == 1:
            return [_to_grey(pixels, data, data) for pixels in stored]
        frames, pictures = frames_of(data, count), []
        for frame in frames:
            pixels = stored[frame.index]
            pictures.append(_without_padding(_to_grey(pixels, data, frame.rescale), pixels, data))
        return slices_of(frames, pictures)


def read_blocks(file: Path, version: int) -> list[Block]:
    """Where the slices of `read_frames` come from."""
    with _opened(file, pixels=False) as data:
        count = _frame_count(data)
        require_volume_size((count, data.Rows, data.Columns))
        if version == 1:
            return [Block((1, data.Rows, data.Columns), frames=(StoredFrame(n + 1),)) for n in range(count)]
        return blocks_of(frames_of(data, count), data.Rows, data.Columns)


def _read_header(file: Path, version: int) -> Header:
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


def _scouts_by_geometry(headers: Mapping[Path, Header]) -> list[Path]:
    series = defaultdict(list)
    for file, header in headers.items():
        if header.planes and header.series and not header.kind:
            series[file.parent, header.patient, header.study, header.series, header.acquisition].append(file)
    scouts = []
    for files in series.values():
        planes = scout_planes(plane for file in files for plane in headers[file].planes)
        scouts += [file for file in files if planes.issuperset(headers[file].planes)]
    return scouts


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


def _stored_frames(data: Any, count: int) -> NDArray[Any]:
    """(frame, row, column, sample)."""
    from pydicom import encaps, uid

    try:
        is_extended = data.file_meta.TransferSyntaxUID == uid.JPEGExtended12Bit
        if is_extended and data.BitsStored > 8 and data.SamplesPerPixel == 1:
            streams = encaps.generate_frames(data.PixelData, number_of_frames=count)
            frames = np.stack([_decode_12_bit_jpeg(stream, data) for stream in streams])
        else:
            frames = data.pixel_array
    except (RuntimeError, NotImplementedError) as error:
        raise UnreadableImage("its compression is damaged or unknown; save it uncompressed") from error
    return frames.reshape(count, data.Rows, data.Columns, -1)


def _decode_12_bit_jpeg(stream: bytes, data: Any) -> NDArray[Any]:
    """pydicom refuses these. Told of 16 bits, as by SimpleITK, GDCM complains on stderr before it retries."""
    import gdcm  # type: ignore[import-untyped]

    # Some scanners leave the scan's range of coefficients at 0, which libjpeg reports and then ignores.
    if (start := stream.find(_START_OF_SCAN)) >= 0:
        stream = stream[: start + 7] + _SEQUENTIAL + stream[start + 10 :]
    fragment, fragments = gdcm.Fragment(), gdcm.SequenceOfFragments.New()
    fragment.SetByteStringValue(stream)
    fragments.AddFragment(fragment)
    element = gdcm.DataElement(gdcm.Tag(0x7FE0, 0x0010))
    element.SetValue(fragments.__ref__())

    image = gdcm.Image()
    image.SetNumberOfDimensions(2)
    image.SetDimensions((data.Columns, data.Rows, 1))
    image.SetDataElement(element)
    image.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGExtendedProcess2_4))
    image.SetPhotometricInterpretation(
        gdcm.PhotometricInterpretation(gdcm.PhotometricInterpretation.MONOCHROME2)
    )
    image.SetPixelFormat(gdcm.PixelFormat(1, 12, 12, 11, 0))
    if (decoded := image.GetBuffer()) is None:
        raise RuntimeError
    # GDCM's wrapper hands bytes over as text.
    pixels = np.frombuffer(decoded.encode("utf-8", "surrogateescape"), np.int16)
    unused_bits = 16 - data.BitsStored
    return pixels << unused_bits >> unused_bits if data.PixelRepresentation else pixels


def _to_grey(stored: NDArray[Any], data: Any, rescale: Any) -> NDArray[np.float32]:
    """One frame. `rescale` is the part of the header that has its slope and intercept."""
    from pydicom import pixels

    kind = data.get("PhotometricInterpretation")
    if kind == "PALETTE COLOR":
        values = pixels.apply_color_lut(stored[..., 0], data).astype(np.float32)
    else:
        values = pixels.apply_rescale(stored, rescale).astype(np.float32)
    grey = values[..., :3] @ _LUMA if values.shape[2] > 1 else values[..., 0]
    return -grey if kind == "MONOCHROME1" else grey


def _without_padding(grey: NDArray[np.float32], stored: NDArray[Any], data: Any) -> NDArray[np.float32]:
    """Padding becomes as dark as the darkest tissue, or it would take up the range of grey."""
    limits = _padding_limits(data)
    if not limits or stored.shape[2] > 1:
        return grey
    is_padding = (stored[..., 0] >= min(limits)) & (stored[..., 0] <= max(limits))
    if is_padding.all():
        return np.zeros_like(grey)
    darkest = grey[~is_padding].min()
    # A black 0 is a true background: raising it would merge a stripped brain's darkest tissue with it.
    if not any(limits) and (grey[is_padding] <= darkest).all():
        return grey
    return np.where(is_padding, darkest, grey)


def _padding_limits(data: Any) -> list[float]:
    """As stored values, before any rescale."""
    prefixes = {"PixelData": "", "FloatPixelData": "Float", "DoubleFloatPixelData": "DoubleFloat"}
    prefix = next(prefix for element, prefix in prefixes.items() if element in data)
    given = (data.get(f"{prefix}PixelPadding{name}") for name in ("Value", "RangeLimit"))
    limits: list[Any] = [value for value in given if isinstance(value, int | float)]
    if prefix:
        return limits
    # Writers confuse signed and unsigned, as in 63536 for -2000. The bits are the same.
    span = 2**data.BitsStored
    lowest = -span // 2 if data.PixelRepresentation else 0
    return [(value - lowest) % span + lowest for value in limits]
