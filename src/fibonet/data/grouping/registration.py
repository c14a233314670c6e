"""Whether one head is an altered copy of another: lay it over the other, and compare their fine detail.

Of the other head only its landmarks are needed, so a checkpoint can answer for scans that it does not hold.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from fibonet.data.grouping import keypoints as kp
from fibonet.data.grouping.keypoints import MIDDLE, Points, Poses, blurred
from fibonet.data.grouping.motions import MOST_ZOOM, Motions
from fibonet.data.preprocessing import HEAD_SIZE, Pixels

# Set on the Cheng set, where no slices with different patient ids agree so well.
LEAST_AGREEMENT = 0.76
_INNER_ALLOWANCE = 0.15
_STRIDE = 3
_GRID = np.s_[_STRIDE // 2 :: _STRIDE, _STRIDE // 2 :: _STRIDE]
_GRID_POINTS = np.add.outer(1j * np.arange(HEAD_SIZE), np.arange(HEAD_SIZE))[_GRID].ravel()
_GRID_BYTES = len(_GRID_POINTS) // 8
# Beside the keypoints: whether each point of the grid is brighter than its surroundings, and is in the scan.
LANDMARKS = np.dtype(
    [("keypoints", kp.KEYPOINT, kp.COUNT), ("brighter", "u1", _GRID_BYTES), ("shown", "u1", _GRID_BYTES)]
)

_MATCHES_TRIED = 96
_LEAST_MATCHES = 4
_LEAST_POINTS = 100
_MOST_STRETCH = 1.8
_BACKGROUND = 25


def find_landmarks(head: Pixels) -> np.void:
    landmarks = np.zeros((), LANDMARKS)
    landmarks["keypoints"] = kp.find_keypoints(head)
    landmarks["brighter"] = np.packbits(_detail(head)[0][_GRID] > 0)
    landmarks["shown"] = np.packbits(_is_shown(head))
    return landmarks[()]


def agreement(head: Pixels, ours: np.void, theirs: np.void) -> float:
    """From 1 where all detail is the same to about 0.5 for strangers; 0 if the two cannot be aligned."""
    transform = _alignment(ours["keypoints"], theirs["keypoints"])
    if transform is None:
        return 0
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    laid = np.asarray(cv2.warpAffine(head, transform, head.shape, flags=flags), np.uint8)
    detail, surroundings = _detail(laid)
    brighter, shown = (np.unpackbits(theirs[name]).view(bool) for name in ("brighter", "shown"))
    compared = shown & (_is_shown(laid) & (surroundings[_GRID] > _BACKGROUND)).ravel()
    if compared.sum() < _LEAST_POINTS:
        return 0
    # Every head has a skull, so its strong edges count no more than the brain's faint ones.
    energy = detail * detail
    weights = (energy[_GRID] / (np.sqrt(blurred(energy, 3)[_GRID]) + 1.2) ** 2).ravel()[compared]
    signed = np.where(((detail[_GRID] > 0).ravel() == brighter)[compared], weights, -weights)
    # Two strangers' skulls can be laid over each other exactly, so the middle must agree too.
    distances = np.abs(_GRID_POINTS[compared] - _GRID_POINTS[compared].mean())
    inner = distances <= np.median(distances)
    whole, middle = (signed[part].sum() / (weights[part].sum() + 1e-6) for part in (..., inner))
    return float(min(whole, middle + _INNER_ALLOWANCE))


def _alignment(ours: NDArray[np.void], theirs: NDArray[np.void]) -> NDArray[np.float64] | None:
    """The affine map from their pixels to ours that most matching keypoints agree on."""
    here, there = _consistent_matches(ours[kp.real_ones(ours)], theirs[kp.real_ones(theirs)])
    if len(here) < _LEAST_MATCHES:
        return None
    source, target = (points.view(np.float32).reshape(-1, 2) + MIDDLE for points in (there, here))
    transform, fitting = cv2.estimateAffine2D(source, target, ransacReprojThreshold=1.5, maxIters=50)
    if transform is None or fitting.sum() < _LEAST_MATCHES or not np.isfinite(transform).all():
        return None
    most, least = np.linalg.svdvals(transform[:, :2])
    is_plausible = 1 / MOST_ZOOM < np.sqrt(most * least) < MOST_ZOOM and most < _MOST_STRETCH * least
    return np.asarray(transform, np.float64) if is_plausible else None


def _consistent_matches(ours: NDArray[np.void], theirs: NDArray[np.void]) -> tuple[Points, Points]:
    """The places of the largest set of matches that imply about the same motion."""
    likeness = (kp.code_signs(ours).astype(np.float32) @ kp.code_signs(theirs).astype(np.float32).T).ravel()
    best = np.argsort(-likeness.astype(np.int8), kind="stable")[:_MATCHES_TRIED]
    rows, columns = np.divmod(best, max(len(theirs), 1))
    motions = Motions.between(Poses.of(ours[rows]), Poses.of(theirs[columns]))
    plausible = motions.plausible
    motions, weights = motions.at(plausible), likeness[best[plausible]] - kp.BITS / 4
    if len(weights):
        agree = motions.at(np.s_[:, None]).agree_with(motions)
        motions = motions.at(agree[(agree @ weights).argmax()])
    return motions.start, motions.end


def _detail(head: Pixels) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """How much brighter each pixel is than its surroundings, and those."""
    grey = head.astype(np.float32)
    surroundings = blurred(grey, 1.8)
    return blurred(grey, 1) - surroundings, surroundings


def _is_shown(head: Pixels) -> NDArray[np.bool_]:
    """On the grid. Near a scan's edge the detail would be that of the edge."""
    return np.asarray(cv2.erode(head, np.ones((5, 5), np.uint8))[_GRID] > 0)
