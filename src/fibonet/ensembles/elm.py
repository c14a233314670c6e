"""The extreme learning machine (Huang et al. 2006): random hidden nodes, and least squares on top."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import linalg
from sklearn.utils import check_random_state

from fibonet.data.grouping.similarity import Indices
from fibonet.ensembles.base import Matrix, ScoringClassifier, row_blocks

_NODES_AT_ONCE = 1000


class ELM(ScoringClassifier):
    """Nodes are tanh of standardised features. The ridge `alpha` stands in for the pseudo-inverse's cut-off.

    A smaller machine's nodes are the first of a larger one's. They are redrawn from a seed, not stored.
    """

    def __init__(self, hidden_nodes: int = 5000, alpha: float = 1e-2, random_state: Any = None) -> None:
        self.hidden_nodes = hidden_nodes
        self.alpha = alpha
        self.random_state = random_state

    def staged_scores(
        self, features: Matrix, targets: Indices, others: Matrix, sizes: Sequence[int]
    ) -> Iterator[Matrix]:
        """The scores of `others` for each of the rising `sizes`, from one pass over the nodes."""
        self._prepare(features)
        gram, cross = np.zeros((len(features),) * 2), np.zeros((len(others), len(features)))
        for nodes, (hidden, other_hidden) in self._hidden([features, others], sizes):
            gram += hidden @ hidden.T
            cross += other_hidden @ hidden.T
            if nodes in sizes:
                yield cross @ self._solve(gram.copy(), _one_hot(targets), nodes)

    def _fit(self, features: Matrix, targets: Indices) -> None:
        self._prepare(features)
        nodes, wanted = self.hidden_nodes, _one_hot(targets)
        # The smaller of the two Gram matrices gives the same solution.
        if len(features) <= nodes:
            hidden = self._whole_layer(features)
            gram = (hidden @ hidden.T).astype(np.float64)
            self.coef_ = hidden.T @ self._solve(gram, wanted, nodes)
            return
        gram, moments = np.zeros((nodes, nodes)), np.zeros((nodes, wanted.shape[1]))
        for rows in row_blocks(len(features), nodes // 4):
            hidden = self._whole_layer(features[rows])
            gram += hidden.T @ hidden
            moments += hidden.T @ wanted[rows]
        self.coef_ = self._solve(gram, moments, nodes)

    def _scores(self, features: Matrix) -> Matrix:
        blocks = row_blocks(len(features), self.hidden_nodes // 4)
        return np.concatenate([self._whole_layer(features[rows]) @ self.coef_ for rows in blocks])

    def _prepare(self, features: Matrix) -> None:
        if self.hidden_nodes < 1 or not self.alpha > 0:
            raise ValueError("hidden_nodes and alpha must be above 0.")
        self.seed_ = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.mean_, deviation = features.mean(axis=0), features.std(axis=0)
        # A feature that is nearly always 0 would otherwise swamp the others when it is not.
        deviation = np.maximum(deviation, 0.1 * deviation.mean() or 1.0)
        # Uniform weights have a variance of a third, so each node's input gets a variance of 1.
        self.scale_ = (3 / features.shape[1]) ** 0.5 / deviation

    def _whole_layer(self, features: Matrix) -> Matrix:
        return np.hstack([hidden for _, (hidden,) in self._hidden([features], [self.hidden_nodes])])

    def _hidden(self, inputs: Sequence[Matrix], sizes: Sequence[int]) -> Iterator[tuple[int, list[Matrix]]]:
        """Block by block, the number of nodes so far and the block's output for each of `inputs`."""
        # RandomState's stream is the same in every NumPy release, which a stored model relies on.
        generator = np.random.RandomState(self.seed_)
        scaled = [(rows - self.mean_) * self.scale_ for rows in inputs]
        for start, end in pairwise(sorted({*range(0, max(sizes), _NODES_AT_ONCE), *sizes})):
            drawn = generator.uniform(-1, 1, (end - start, len(self.mean_) + 1)).astype(self.mean_.dtype)
            yield end, [np.tanh(rows @ drawn[:, 1:].T + drawn[:, 0]) for rows in scaled]

    def _solve(self, gram: Matrix, wanted: Matrix, nodes: int) -> Matrix:
        """Overwrites `gram`."""
        gram[np.diag_indices(len(gram))] += self.alpha * nodes
        return linalg.cho_solve(linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False), wanted)


def _one_hot(targets: Indices) -> Matrix:
    return np.eye(targets.max() + 1)[targets]
