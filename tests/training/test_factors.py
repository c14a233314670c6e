import numpy as np
import pytest

from fibonet.inference.checkpoint import read_checkpoint
from fibonet.training.callbacks import additive_projection


def test_the_projection_is_the_least_squares_fit_of_two_factors():
    classes = [
        f"{kind} {sequence}" for kind in ("low grade", "high grade", "_NORMAL") for sequence in ("T1", "T2")
    ]
    table = np.random.default_rng(0).normal(size=(3, 2))
    expected = table.mean(axis=0) + table.mean(axis=1, keepdims=True) - table.mean()
    np.testing.assert_allclose(
        additive_projection(classes).numpy() @ table.ravel(), expected.ravel(), atol=1e-6
    )


@pytest.mark.parametrize("classes", [["yes", "no"], ["glioma_tumor", "no_tumor"], ["a T1", "a T2", "b"]])
def test_classes_that_are_not_pairs_are_left_alone(classes):
    np.testing.assert_array_equal(additive_projection(classes), np.eye(len(classes)))


def test_a_trained_head_is_additive(quick_fit, make_tree):
    root = make_tree(
        *(f"{kind}_{sequence}/{n}.png" for kind in "ab" for sequence in ("T1", "T2") for n in range(6))
    )
    result = quick_fit(**{"data.root": root, "data.split": "random", "model.factors": True})
    head = read_checkpoint(result.folder / "checkpoints/last.ckpt").weights["head.weight"].numpy()
    assert np.abs(head[0] - head[1]).max() > 0.01
    np.testing.assert_allclose(head[0] - head[1], head[2] - head[3], atol=1e-5)
