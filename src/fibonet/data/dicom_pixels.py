"""A DICOM file's pixels, from their stored form to grey values with white as high."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibonet.data.images import UnreadableImage

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_START_OF_SCAN = b"\xff\xda\x00\x08\x01"
_SEQUENTIAL = b"\x00\x3f\x00"


def stored_frames(data: Any, count: int) -> NDArray[Any]:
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


def to_grey(stored: NDArray[Any], data: Any, rescale: Any) -> NDArray[np.float32]:
    """One frame. `rescale` is the part of the header that has its slope and intercept."""
    from pydicom import pixels

    kind = data.get("PhotometricInterpretation")
    if kind == "PALETTE COLOR":
        values = pixels.apply_color_lut(stored[..., 0], data).astype(np.float32)
    else:
        values = pixels.apply_rescale(stored, rescale).astype(np.float32)
    grey = values[..., :3] @ _LUMA if values.shape[2] > 1 else values[..., 0]
    return -grey if kind == "MONOCHROME1" else grey


def without_padding(grey: NDArray[np.float32], stored: NDArray[Any], data: Any) -> NDArray[np.float32]:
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
