import lightning
import pytest

import fibonet
from fibonet import FibonetError
from fibonet.cli.main import main
from fibonet.cli.summary import print_result
from fibonet.data.phantoms import write_phantoms

EVERY_SCAN = {"data.val_fraction": 0, "data.test_fraction": 0}


@pytest.fixture(scope="module")
def final(quick_fit, tmp_path_factory):
    return quick_fit(output=tmp_path_factory.mktemp("final"), **EVERY_SCAN, **{"gradcam.scans": 4})


def test_it_learns_every_scan_and_claims_no_score(final, capsys):
    assert final.metrics["split"]["images"] == {"train": 80, "val": 0, "test": 0, "excluded": 0}
    assert final.metrics.keys().isdisjoint({"val", "test"})
    assert final.predictions is None
    assert "without a score" in (final.folder / "report.html").read_text()
    print_result(final)
    assert "ccuracy" not in capsys.readouterr().out


def test_it_predicts_compares_and_trains_on(final, trained, phantoms):
    assert len(fibonet.predict(final.folder, phantoms.parent / "images").paths) == 80
    assert fibonet.compare([final.folder, trained.folder], "compared").table[0]["accuracy"] is None
    further = fibonet.fit(ckpt_path=final.folder, output="further", **{"trainer.max_epochs": 4})
    assert further.metrics["training"]["epochs"] == 4
    assert further.metrics["split"] == final.metrics["split"]


def test_only_new_scans_score_it(final, phantoms, tmp_path):
    for command in ("validate", "test"):
        assert main([command, str(final.folder)]) == 1
    with pytest.raises(FibonetError, match="has learnt all of its scans"):
        fibonet.test(final.folder, phantoms)
    more = write_phantoms(tmp_path, patients_a_class=12, slices=2, size=64)
    assert fibonet.test(final.folder, more).metrics["test"]["images"] == 16

    model = fibonet.Classifier.load_from_checkpoint(final.folder / "checkpoints/last.ckpt")
    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    with pytest.raises(FibonetError, match="no image that the run has not met"):
        trainer.test(model, datamodule=fibonet.ScanDataModule(phantoms))


def test_a_given_test_folder_is_learnt_too(make_tree):
    root = make_tree(
        *(f"{part}/{label}/{n}.png" for part in ("train", "test") for label in "ab" for n in range(4))
    )
    assert set(fibonet.ScanDataModule(root, val_fraction=0, test_fraction=0).split.parts) == {"train"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data.folds": 2}, "one model learns every scan"),
        ({"data.repeats": 2}, "one model learns every scan"),
        ({"data.test_fraction": 0.2}, "set both to 0"),
        (
            {"trainer.callbacks": [{"class_path": "EarlyStopping", "init_args": {"monitor": "val/loss"}}]},
            "no val/loss without validation scans",
        ),
    ],
)
def test_what_needs_held_out_scans_is_refused(quick_fit, settings, message):
    with pytest.raises(FibonetError, match=message):
        quick_fit(**EVERY_SCAN | settings)


def test_nothing_is_chosen_without_validation(phantoms):
    with pytest.raises(FibonetError, match="validation scans"):
        fibonet.ensemble(**EVERY_SCAN, **{"data.root": phantoms})
    with pytest.raises(FibonetError, match="validation scans"):
        fibonet.sweep("configs/sweeps/fibonacci.yaml", **EVERY_SCAN, **{"data.root": phantoms})
