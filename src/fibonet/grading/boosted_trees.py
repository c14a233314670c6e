"""The two boosted rivals. Each round grows the trees of several folds at once.

`in_training` marks each fold's rows, and the result has each fold's class for every row of the table.
"""

import numpy as np
from numpy.typing import NDArray

from fibonet.data.grouping.similarity import Indices
from fibonet.grading.trees import SortedTable

ROUNDS = 100
SPLITS = 20
LEARNING_RATE = 0.1
_LEAST_LOSS = 1e-10


def adaboost(table: SortedTable, in_training: NDArray[np.bool_], seed: int) -> Indices:
    """SAMME, as in `AdaBoostClassifier`."""
    generator, classes = np.random.RandomState(seed), np.arange(table.classes)[:, None, None]
    weights, votes = in_training.astype(float), np.zeros((table.classes, *in_training.shape))
    folds = np.arange(len(in_training))
    for number in range(ROUNDS):
        guesses = table.leaf_shares(weights, SPLITS, generator).argmax(axis=0)
        wrong = guesses != table.targets
        odds = (weights * wrong).sum(axis=1) / (weights * ~wrong).sum(axis=1) / (table.classes - 1)
        # A faultless tree is a fold's last. So is one at chance, which has a say only if it is the first.
        goes_on = (odds > 0) & (odds < 1)
        says = np.where(
            goes_on, -LEARNING_RATE * np.log(np.where(goes_on, odds, 1)), (odds == 0) | (not number)
        )
        votes[:, folds] += says[:, None] * (guesses == classes)
        weights *= np.exp(says[:, None] * wrong)
        folds, weights = folds[goes_on], weights[goes_on]
        if not len(folds):
            break
        weights /= weights.sum(axis=1, keepdims=True)
    return votes.argmax(axis=0)


def rusboost(table: SortedTable, in_training: NDArray[np.bool_], seed: int) -> Indices:
    """AdaBoost.M2 in which each round learns from equally many rows of each class (Seiffert et al. 2010)."""
    generator, is_true = np.random.RandomState(seed), table.targets == np.arange(table.classes)[:, None, None]
    by_class = is_true & in_training
    smallest = by_class.sum(axis=2).min(axis=0)[:, None]
    # One weight for each fold's pair of a row and a wrong class.
    weights, votes = (~is_true & in_training).astype(float), np.zeros(by_class.shape)
    for _ in range(ROUNDS):
        weights /= weights.sum(axis=(0, 2), keepdims=True)
        queue, drawn = generator.permutation(len(table.targets)), np.empty_like(in_training)
        queued = by_class[:, :, queue]
        drawn[:, queue] = (queued & (queued.cumsum(axis=2) <= smallest)).any(axis=0)
        shares = table.leaf_shares(weights.sum(axis=0) * drawn, SPLITS, generator)
        losses = (1 - (shares * is_true).sum(axis=0) + shares) / 2
        # A learner that is no better than chance gets no say, and the next draw may do better.
        loss = (weights * losses).sum(axis=(0, 2), keepdims=True).clip(_LEAST_LOSS, 0.5)
        says = LEARNING_RATE * np.log((1 - loss) / loss)
        weights *= np.exp(says * (losses - 1))
        votes += says * shares
    return np.asarray(votes.argmax(axis=0))


BOOSTED_RIVALS = {"RUS boosted trees": rusboost, "Boosted trees": adaboost}
