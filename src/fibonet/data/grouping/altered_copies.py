"""Copies that were turned, cropped, sheared or otherwise altered: proposed by keypoints, then registered."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from threadpoolctl import threadpool_limits

from fibonet.data.grouping.candidates import candidate_pairs
from fibonet.data.grouping.registration import LEAST_AGREEMENT, agreement
from fibonet.data.grouping.similarity import Indices
from fibonet.data.preprocessing import Pixels

# Noise or a tight crop can make a pair fall short one way round, and pass the other.
_WORTH_TURNING_ROUND = 0.5


# BLAS's threads only get in each other's way on such small products.
@threadpool_limits.wrap(1, "blas")
def altered_within(heads: Sequence[Pixels], landmarks: NDArray[np.void], sets: Indices) -> Indices:
    """Pairs of rows that, with the known `sets` of copies, join every copy to its source."""
    together = DisjointSet(sets.tolist())
    pairs = []
    for one, other in candidate_pairs(landmarks["keypoints"], lambda: np.array([together[n] for n in sets])):
        if together.connected(sets[one], sets[other]):
            continue
        found = agreement(heads[one], landmarks[one], landmarks[other], heads[other])
        if _WORTH_TURNING_ROUND < found <= LEAST_AGREEMENT:
            found = agreement(heads[other], landmarks[other], landmarks[one], heads[one])
        if found > LEAST_AGREEMENT:
            together.merge(sets[one], sets[other])
            pairs.append((one, other))
    return np.array(pairs, np.intp).reshape(-1, 2)


@threadpool_limits.wrap(1, "blas")
def altered_across(
    heads: Sequence[Pixels],
    ours: NDArray[np.void],
    theirs: NDArray[np.void],
    their_heads: Sequence[Pixels] = (),
) -> Indices:
    """Pairs of (our row, their row), with one at least for each row of either side that has a copy."""
    keypoints = np.concatenate([ours["keypoints"], theirs["keypoints"]])
    sides = (np.arange(len(keypoints)) >= len(ours)).astype(np.intp)
    found = np.zeros(len(keypoints), bool)
    pairs = []
    for one, other in candidate_pairs(keypoints, lambda: sides):
        if found[one] and found[other]:
            continue
        row = other - len(ours)
        if (
            agreement(heads[one], ours[one], theirs[row], their_heads[row] if their_heads else None)
            > LEAST_AGREEMENT
        ):
            found[[one, other]] = True
            pairs.append((one, row))
    return np.array(pairs, np.intp).reshape(-1, 2)
