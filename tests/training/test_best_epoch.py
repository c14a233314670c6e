from types import SimpleNamespace

import pytest
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from fibonet import ScanDataModule
from fibonet.inference.loading import load_network
from fibonet.runs.folder import RunFolder
from fibonet.runs.history import read_curves
from fibonet.training.recording import CheckpointKeeper

EPOCHS = [(0.9, 0.5, 0.6), (0.7, 0.8, 0.7), (0.6, 0.6, 0.9), (0.5, 0.5, float("nan"))]


@pytest.mark.parametrize(("merit", "best"), [("accuracy", 0), ("balanced_accuracy", 1), ("auc", 2)])
def test_the_chosen_score_picks_the_epoch(merit, best, tmp_path):
    keeper = CheckpointKeeper(run := RunFolder(tmp_path), merit)
    for epoch, scores in enumerate(EPOCHS):
        logged = dict(zip(("val/accuracy", "val/balanced_accuracy", "val/auc"), scores, strict=True))
        trainer = SimpleNamespace(
            sanity_checking=False,
            is_global_zero=True,
            callback_metrics=logged | {"val/loss": 1},
            save_checkpoint=lambda file, epoch=epoch, **_: file.write_text(str(epoch)),
        )
        keeper.on_validation_end(trainer, None)
        keeper.on_train_epoch_end(trainer, None)
    assert run.checkpoint("best").read_text() == str(best)


def test_the_history_has_the_scores_of_the_final_validation(quick_fit, phantoms):
    result = quick_fit(
        best_by="auc", **{"trainer.max_epochs": 1, "trainer.precision": 32, "model.flip_average": False}
    )
    (curves,) = read_curves(RunFolder(result.folder))
    assert curves["val/balanced_accuracy"][1] == pytest.approx(result.metrics["val"]["balanced_accuracy"])
    # Before calibration, which can reorder the scans of one class against the rest.
    network, data = load_network(result.folder), ScanDataModule(phantoms, image_size=32)
    rows = data.split.rows("val")
    probabilities = softmax(network.logits(data.scans.images(rows)), axis=1)
    expected = roc_auc_score(data.targets[rows], probabilities, multi_class="ovr")
    assert curves["val/auc"][1] == pytest.approx(expected, abs=0.01)
