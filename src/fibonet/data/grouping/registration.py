"""Whether one head is an altered copy of another: lay it over the other, and compare their fine detail."""

import hashlib

import cv2
import numpy as np
from numpy.typing import NDArray

from fibonet.data.grouping import keypoints as kp
from fibonet.data.grouping.keypoints import MIDDLE, Points, Poses, blurred
from fibonet.data.grouping.motions import MOST_ZOOM, Flags, Motions
from fibonet.data.preprocessing import HEAD_SIZE, Pixels

# Set on the Cheng set, where no slices with different patient ids agree so well.
LEAST_AGREEMENT = 0.76
_INNER_ALLOWANCE = 0.15
_GRID = np.s_[1::2, 1::2]
_SIDE, _BLOCK = HEAD_SIZE // 2, 8
_POINTS = np.add.outer(1j * np.arange(_SIDE), np.arange(_SIDE)).ravel()
# What a checkpoint keeps of a scan. For each of `_PAIRS`: whether just one of its points is brighter than its
# surroundings, and whether both are in the scan. Each point's own brightness would make a picture.
LANDMARKS = np.dtype(
    [("keypoints", kp.KEYPOINT, kp.COUNT), ("unlike", "u1", _SIDE**2 // 16), ("shown", "u1", _SIDE**2 // 16)]
)

_MATCHES_TRIED = 96
_LEAST_MATCHES = 4
_LEAST_SHARE_COMPARED = 0.08
_MOST_STRETCH = 1.8
_BACKGROUND = 25
_FAINTEST_DETAIL = 1.2


def _paired_points() -> NDArray[np.intp]:
    """Each point of the grid with another nearby, drawn by a hash so that stored landmarks stay valid."""
    blocks = (_POINTS.imag // _BLOCK) * _SIDE + _POINTS.real // _BLOCK
    lots = np.frombuffer(hashlib.shake_128(b"fibonet landmarks 1").digest(4 * _SIDE**2), "<u4")
    return np.lexsort((lots, blocks)).reshape(-1, 2).T


_PAIRS = _paired_points()


def find_landmarks(head: Pixels) -> np.void:
    landmarks = np.zeros((), LANDMARKS)
    landmarks["keypoints"] = kp.find_keypoints(head)
    landmarks["unlike"] = np.packbits(np.not_equal(*_is_brighter(head)[_PAIRS]))
    landmarks["shown"] = np.packbits(_is_shown(head)[_PAIRS].all(axis=0))
    return landmarks[()]


def agreement(head: Pixels, ours: np.void, theirs: np.void, their_head: Pixels | None = None) -> float:
    """From 1 where all detail is the same to about 0.5 for strangers; 0 if the two cannot be aligned.

    `ours` and `theirs` are landmarks. Without `their_head` the answer is a little less certain.
    """
    transform = _alignment(ours["keypoints"], theirs["keypoints"])
    if transform is None:
        return 0
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    laid = np.asarray(cv2.warpAffine(head, transform, head.shape, flags=flags), np.uint8)
    detail, surroundings = _detail(laid)
    # Every head has a skull, so its strong edges count no more than the brain's faint ones.
    evidence = (detail / (np.sqrt(blurred(detail * detail, 3)) + _FAINTEST_DETAIL))[_GRID].ravel()
    usable = _is_shown(laid) & (surroundings[_GRID].ravel() > _BACKGROUND)
    if their_head is not None:
        votes = np.where(_is_brighter(their_head), evidence, -evidence) * np.abs(evidence)
        return _verdict(votes, _POINTS, usable & _is_shown(their_head), 1)
    unlike, shown = (np.unpackbits(theirs[name]).view(bool) for name in ("unlike", "shown"))
    products = evidence[_PAIRS].prod(axis=0)
    votes = np.where(unlike, -products, products) * np.sqrt(np.abs(products))
    return _verdict(votes, _POINTS[_PAIRS].mean(axis=0), shown & usable[_PAIRS].all(axis=0), 2)


def _verdict(votes: NDArray[np.float32], places: Points, compared: Flags, points_a_vote: int) -> float:
    if compared.mean() < _LEAST_SHARE_COMPARED:
        return 0
    votes, distances = votes[compared], np.abs(places[compared] - places[compared].mean())
    # Two strangers' skulls can be laid over each other exactly, so the middle must agree too.
    whole, middle = (
        # The agreement of a pair is the product of its points'.
        max(0, float(part.sum() / (np.abs(part).sum() + 1e-6))) ** (1 / points_a_vote)
        for part in (votes, votes[distances <= np.median(distances)])
    )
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


def _is_brighter(head: Pixels) -> Flags:
    return _detail(head)[0][_GRID].ravel() > 0


def _is_shown(head: Pixels) -> Flags:
    """On the grid. Near a scan's edge the detail would be that of the edge."""
    return np.asarray(cv2.erode(head, np.ones((5, 5), np.uint8))[_GRID].ravel() > 0)
