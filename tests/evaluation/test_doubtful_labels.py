from pathlib import Path

import numpy as np
import pytest

from fibonet.data.cohort import Cohort
from fibonet.data.manifests.manifest import Manifest, Scan
from fibonet.data.preprocessing import Preprocessing
from fibonet.evaluation.doubtful_labels import DoubtfulLabels
from fibonet.evaluation.scoring import ScoredSet


def test_a_patient_who_is_wrong_throughout_ranks_above_one_hard_slice(make_tree):
    scans = [Scan(f"{row}.png", "aaaabb"[row], patient=str(row // 2)) for row in range(6)]
    cohort = Cohort(Manifest(make_tree(*(scan.path for scan in scans)), scans), Preprocessing(32))

    def answers(chances_of_b):
        probabilities = np.array([[1 - p, p] for p in chances_of_b], np.float32)
        return ScoredSet.of(cohort, list(range(6)), ["a", "b"], probabilities, None)

    repeats = {(1, 1): answers([0.9, 0.1, 0.7, 0.8, 0.9, 1]), (2, 1): answers([0.9, 0.1, 0.9, 0.7, 0.9, 1])}
    doubts = DoubtfulLabels(ScoredSet.pooled(repeats), cohort)
    assert [doubt.row for doubt in doubts.ranking] == [2, 3, 0, 1, 4, 5]
    assert doubts.ranking[0].doubt == pytest.approx(2 * (0.8 + 0.775) / 2 - 1)

    (first, neighbours), (second, _) = doubts.worst_of_each_group(5)
    assert (first.row, first.suggestion, second.row) == (2, "b", 0)
    assert len(set(neighbours) - {2, 3}) == 3
    doubts.save(Path("doubts.csv"))
    assert Path("doubts.csv").read_text().splitlines()[1] == "2.png,a,b,0.575"


def test_a_slice_that_is_no_example_of_its_class_is_no_neighbour(make_tree):
    scans = [Scan(f"{row}.png", "ab"[row % 2], patient=str(row)) for row in range(4)]
    scans += [Scan(f"{row}.png", "b", "1", "excluded", is_context=True) for row in range(4, 12)]
    cohort = Cohort(Manifest(make_tree(*(scan.path for scan in scans)), scans), Preprocessing(32))
    probabilities = np.array([[0.1, 0.9]] * 4, np.float32)
    doubts = DoubtfulLabels(ScoredSet.of(cohort, [0, 1, 2, 3], ["a", "b"], probabilities, None), cohort)
    assert [sorted(rows) for _, rows in doubts.worst_of_each_group(5)] == [[1, 2, 3], [0, 1, 3]]
