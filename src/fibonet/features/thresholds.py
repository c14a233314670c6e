"""Thresholds of greatest Tsallis entropy: exactly, or by the social spider algorithm (Yu and Li 2015).

The pseudo-additive total (∏(1 + (1 − q)·Sᵢ) − 1) / (1 − q) rises with Σ log(1 + (1 − q)·Sᵢ) / (1 − q), in
which each term belongs to one region. All here works on the grey levels that an image has, so no region is
empty. A *cut* is the number of levels below a threshold.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from fibonet.data.grouping.similarity import Indices

RegionScores = NDArray[np.float64]
Positions = NDArray[np.float32]

# Nearer to 1, the general formula would divide rounding errors.
_SHANNON_WITHIN = 1e-6
# The authors' 1 fades too soon here: the spiders then split into camps, and end further from the optimum.
_ATTENUATION = 30.0
_MASK_KEEPING = 0.7
_MASK_DENSITY = 0.1
_TINY = 1e-9


def region_scores(counts: NDArray[np.int64], q: float) -> RegionScores:
    """At [a, b], the term of a region of the levels from a to b, both included; -inf where b < a."""
    inside = _upper_triangle(len(counts))
    shares = counts / counts.max()
    is_shannon = abs(q - 1) < _SHANNON_WITHIN
    # Summed from each start, as a difference of running sums would lose a small region beside a large one.
    powers = (inside * (shares * np.log(shares) if is_shannon else shares**q)).cumsum(axis=1)[inside]
    ends = counts.cumsum()
    sizes = (ends - (ends - counts)[:, None])[inside] / counts.max()
    scores = np.full(inside.shape, -np.inf)
    scores[inside] = (
        np.log(sizes) - powers / sizes if is_shannon else (np.log(powers) - q * np.log(sizes)) / (1 - q)
    )
    return scores


def exact_cuts(scores: RegionScores, regions: int) -> Indices:
    """By dynamic programming over where the last region starts."""
    best, starts = scores[0], []
    for _ in range(regions - 1):
        totals = best[:-1, None] + scores[1:]
        starts.append(totals.argmax(axis=0) + 1)
        best = totals[starts[-1] - 1, np.arange(len(best))]
    cuts = [len(scores)]
    for start in reversed(starts):
        cuts.append(start[cuts[-1] - 1])
    return np.array(cuts[:0:-1], np.intp)


def spider_cuts(
    tables: Sequence[RegionScores], regions: int, spiders: int, iterations: int, seed: int
) -> Indices:
    """A row of cuts for each table of `region_scores`.

    Every image's web gets the same random numbers, so its result does not depend on the others.
    """
    webs, generator, shape = _Webs(tables, regions), np.random.RandomState(seed), (spiders, regions - 1)

    def draw(size: tuple[int, ...] = shape) -> Positions:
        return generator.random_sample(size).astype(np.float32)

    images = np.arange(len(tables))[:, None]
    positions = np.tile(np.sort(draw()), (len(tables), 1, 1))
    previous, targets, best = positions, positions, positions[:, 0]
    target_strength, idle = (
        np.zeros(positions.shape[:2], np.float32),
        np.zeros(positions.shape[:2], np.float32),
    )
    masks, least_cost = np.zeros(positions.shape, bool), np.full(len(tables), np.inf)
    for _ in range(iterations):
        costs = webs.costs(positions)
        leaders = costs.argmin(axis=1)[:, None]
        best = np.where(costs[images, leaders] < least_cost[:, None], positions[images, leaders][:, 0], best)
        least_cost = np.minimum(least_cost, costs.min(axis=1))

        # Each spider follows the strongest vibration that has ever reached it.
        felt = _vibrations(positions, costs)
        sources = felt.argmax(axis=2)
        strength = np.take_along_axis(felt, sources[:, :, None], 2)[:, :, 0]
        stronger = strength > target_strength
        targets = np.where(stronger[:, :, None], positions[images, sources], targets)
        target_strength, idle = np.maximum(strength, target_strength), np.where(stronger, 0, idle + 1)

        # The longer its target has stood, the likelier it takes some coordinates from other spiders.
        fresh = draw() < _MASK_DENSITY
        fresh[~fresh.any(axis=1), generator.randint(shape[1])] = True
        masks = np.where((draw(shape[:1]) > _MASK_KEEPING**idle)[:, :, None], fresh, masks)
        others = positions[:, generator.randint(spiders, size=shape), np.arange(shape[1])]
        followed = np.where(masks, others, targets)
        moved = positions + (positions - previous) * draw((spiders, 1)) + (followed - positions) * draw()
        # One that would leave the web stops at random on the way to its edge.
        edges = moved.clip(0, 1)
        previous, positions = (
            positions,
            np.sort(np.where(moved == edges, moved, positions + (edges - positions) * draw())),
        )
    return webs.cuts(best[:, None])[:, 0]


class _Webs:
    def __init__(self, tables: Sequence[RegionScores], regions: int) -> None:
        self.regions = regions
        self.scores = np.concatenate([table.ravel() for table in tables])
        self.levels = np.array([len(table) for table in tables])[:, None, None]
        self.offsets = (self.levels**2).cumsum(axis=0) - self.levels**2
        # No total is higher than that of flat regions of equal width.
        self.ceiling = regions * np.log(self.levels[:, :, 0] / regions)

    def cuts(self, positions: Positions) -> Indices:
        """Rising positions from 0 to 1, as cuts that leave each region a level."""
        spare = self.levels - self.regions
        return np.minimum((positions * (spare + 1)).astype(np.intp), spare) + np.arange(1, self.regions)

    def costs(self, positions: Positions) -> NDArray[np.float64]:
        cuts = self.cuts(positions)
        edge = np.zeros_like(cuts[:, :, :1])
        starts, ends = (
            np.concatenate([edge, cuts], axis=2),
            np.concatenate([cuts, edge + self.levels], axis=2),
        )
        return self.ceiling - self.scores[self.offsets + starts * self.levels + ends - 1].sum(axis=2)


@cache
def _upper_triangle(side: int) -> NDArray[np.bool_]:
    return np.triu(np.ones((side, side), bool))


def _vibrations(positions: Positions, costs: NDArray[np.float64]) -> Positions:
    """At [image, spider, source], the source's intensity after fading over the distance between the two."""
    intensity = np.log1p(1 / costs.clip(min=_TINY)).astype(np.float32)
    coordinates = np.ascontiguousarray(positions.transpose(2, 0, 1))
    spread = coordinates.std(axis=2).mean(axis=0).clip(min=_TINY) * _ATTENUATION
    distances = sum(np.abs(coordinate[:, :, None] - coordinate[:, None, :]) for coordinate in coordinates)
    return intensity[:, None, :] * np.exp(distances / -spread[:, None, None])
