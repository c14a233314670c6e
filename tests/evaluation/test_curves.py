import pytest

from fibonet.cli.summary import print_result
from fibonet.evaluation.figures import learning_curves
from fibonet.evaluation.results import Result
from fibonet.runs.folder import RunFolder
from fibonet.runs.history import read_curves


def test_the_figure_sets_plain_cross_entropy_beside_plain_cross_entropy(quick_fit):
    def first_epoch(smoothing):
        # At rate 0 both runs keep the same weights, so only the objective differs.
        settings = {"model.lr": 0.0, "model.label_smoothing": smoothing, "trainer.max_epochs": 1}
        return read_curves(RunFolder(quick_fit(**settings, **{"model.locate": False}).folder))[0]

    plain, smoothed = first_epoch(0.0), first_epoch(0.9)
    assert smoothed["train/loss"][1] != pytest.approx(plain["train/loss"][1], abs=1e-4)
    training, validation = learning_curves([smoothed]).axes[0].lines
    assert list(training.get_ydata()) == pytest.approx([plain["train/loss"][1]], abs=1e-5)
    assert list(validation.get_ydata()) == [smoothed["val/loss"][1]]


def test_the_summary_says_how_its_validation_accuracy_differs_from_the_epochs(trained, capsys):
    training = trained.metrics["training"]
    history = read_curves(RunFolder(trained.folder))[0]
    assert training["val_accuracy"] == history["val/accuracy"][training["epoch"]]

    changed = training | {"epoch": 3, "val_accuracy": 0.123, "precision": "32-true"}
    print_result(Result(trained.metrics | {"training": changed}, None, None))
    expected = (
        "epoch 3, whose val/accuracy in training was 0.123, as that is computed without flip averaging."
    )
    assert expected in capsys.readouterr().out
