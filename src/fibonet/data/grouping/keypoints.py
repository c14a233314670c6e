"""Small spots of a head, each with a code that stays the same when the scan is turned, mirrored or zoomed.

OpenCV's SIFT takes about twice as long, and has other codes for a mirror image. Checkpoints store these
keypoints, so the meaning of their bytes must never change.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fibonet.data.preprocessing import HEAD_SIZE, Pixels

COUNT = 80
BITS = 64
# A place is (x, y) from the head's middle. An axis has the spot's size, and points to its brighter side.
KEYPOINT = np.dtype([("code", "u1", BITS // 8), ("place", "i1", 2), ("axis", "i1", 2), ("mirrored", "?")])
MIDDLE = (HEAD_SIZE - 1) / 2
_PLACE_STEPS, _AXIS_STEPS = 2.5, 32

_LEVELS_AN_OCTAVE = 3
_SIZES = 1.2 * 2 ** (np.arange(6, dtype=np.float32) / _LEVELS_AN_OCTAVE)
_MARGIN = 3
_FAINTEST = 1e-3
# Around a spot, in units of its size.
_RINGS = np.arange(1, 6)[:, None] * np.exp(2j * np.pi * np.arange(16) / 16)
_HARMONICS_OF_RINGS = (3, 5, 7, 7, 8)

Points = NDArray[np.complex64]


class Poses(NamedTuple):
    """Of keypoints, with x + iy in pixels."""

    places: Points
    axes: Points
    mirrored: NDArray[np.bool_]

    @classmethod
    def of(cls, keypoints: NDArray[np.void]) -> Poses:
        places, axes = (
            (keypoints[name].astype(np.float32, order="C") / steps).view(np.complex64)[..., 0]
            for name, steps in (("place", _PLACE_STEPS), ("axis", _AXIS_STEPS))
        )
        return cls(places, axes, keypoints["mirrored"])


def find_keypoints(head: Pixels) -> NDArray[np.void]:
    """`COUNT` of them, the strongest first. A plain image has fewer, and the rest are all zero."""
    flat = _equalised(head)
    levels = np.stack([blurred(flat, size) for size in _SIZES.tolist()])
    level, places, sizes = _spots(levels)
    keypoints = np.zeros(COUNT, KEYPOINT)
    if count := len(level):
        bits, directions, keypoints["mirrored"][:count] = _described(levels, level - 1, places, sizes)
        keypoints["code"][:count] = np.packbits(bits, axis=1)
        keypoints["place"][:count] = _rounded((places - MIDDLE * (1 + 1j)) * _PLACE_STEPS)
        keypoints["axis"][:count] = _rounded(sizes * directions * _AXIS_STEPS)
    return keypoints


def real_ones(keypoints: NDArray[np.void]) -> NDArray[np.bool_]:
    return np.asarray(keypoints["axis"].any(axis=-1))


def code_signs(keypoints: NDArray[np.void]) -> NDArray[np.int8]:
    """Rows of ±1, whose product is the number of equal bits less that of the others."""
    signs = np.unpackbits(keypoints["code"], axis=-1).view(np.int8)
    signs *= 2
    signs -= 1
    return signs


def blurred(image: NDArray[np.float32], sigma: float) -> NDArray[np.float32]:
    side = 2 * round(2.5 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(image, (side, side), sigma), np.float32)


def _equalised(head: Pixels) -> NDArray[np.float32]:
    """With like contrast everywhere, or the bright scalp would take every keypoint."""
    grey = head.astype(np.float32)
    detail = grey - blurred(grey, 6)
    return detail / (np.sqrt(blurred(detail * detail, 6)) + 8)


def _spots(levels: NDArray[np.float32]) -> tuple[NDArray[np.intp], Points, NDArray[np.float32]]:
    """Blobs and saddles: peaks of the Hessian's determinant over place and size."""
    tall = levels.reshape(-1, HEAD_SIZE)
    xx, yy, xy = (cv2.Sobel(tall, -1, across, down) for across, down in ((2, 0), (0, 2), (1, 1)))
    strength = np.abs(xx * yy - xy * xy).reshape(levels.shape) * _SIZES[:, None, None] ** 4
    around = cv2.dilate(strength.reshape(tall.shape), np.ones((3, 3), np.uint8)).reshape(levels.shape)
    limit = np.maximum(np.maximum(around[:-2], around[2:]), around[1:-1]).clip(min=_FAINTEST)
    inner = np.s_[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    is_peak = (strength[1:-1] >= limit)[inner]
    peaks = np.array(np.unravel_index(np.flatnonzero(is_peak), is_peak.shape))
    peaks += [[1], [_MARGIN], [_MARGIN]]
    peaks = peaks[:, np.argsort(-strength[*peaks], kind="stable")[:COUNT]]

    # The top of a parabola through each peak and its neighbours, along each axis.
    before, after = (strength[*(peaks[:, None] + step * np.eye(3, dtype=int)[..., None])] for step in (-1, 1))
    curvature = np.minimum(before + after - 2 * strength[*peaks], -1e-9)
    level, y, x = peaks + ((before - after) / (2 * curvature)).clip(-0.5, 0.5)
    return peaks[0], x + 1j * y, _SIZES[0] * 2 ** (level / _LEVELS_AN_OCTAVE)


def _described(
    levels: NDArray[np.float32], level: NDArray[np.intp], places: Points, sizes: NDArray[np.float32]
) -> tuple[NDArray[np.bool_], Points, NDArray[np.bool_]]:
    """The signs of the harmonics of rings around each spot, its direction, and whether it is mirrored."""
    points = places[:, None] + sizes[:, None] * _RINGS.ravel()
    x, y = points.real.clip(0, HEAD_SIZE - 1), points.imag.clip(0, HEAD_SIZE - 1) + HEAD_SIZE * level[:, None]
    tall = levels.reshape(-1, HEAD_SIZE)
    rings = cv2.remap(tall, x.astype(np.float32), y.astype(np.float32), cv2.INTER_LINEAR)
    harmonics = np.fft.rfft(rings.reshape(-1, *_RINGS.shape))

    # A turn shifts the phases and a mirror negates them. The first two harmonics tell how to undo both.
    angles = -np.angle(harmonics[:, 1:-1, 1].sum(axis=1))
    harmonics *= np.exp(1j * angles[:, None, None] * np.arange(harmonics.shape[2]))
    mirrored = harmonics[:, 1:-1, 2].imag.sum(axis=1) < 0
    harmonics[mirrored] = harmonics[mirrored].conj()

    means = harmonics[:, :, 0].real
    parts = [means[:, :1], np.diff(means[:, 1:])]
    for ring, count in enumerate(_HARMONICS_OF_RINGS):
        parts += [harmonics[:, ring, 1 : count + 1].real, harmonics[:, ring, 1 : count + 1].imag]
    return np.hstack(parts) > 0, np.exp(1j * angles), mirrored


def _rounded(points: Points) -> NDArray[np.float32]:
    return np.rint(np.column_stack([points.real, points.imag]))
