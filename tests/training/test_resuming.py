import csv
import shutil

import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import EarlyStopping

import fibonet


def weights(run):
    return torch.load(run / "checkpoints/last.ckpt", weights_only=True)["state_dict"]


class Rates(Callback):
    seen = None

    def on_train_start(self, trainer, module):
        Rates.seen = []

    def on_before_optimizer_step(self, trainer, module, optimizer):
        Rates.seen.append(optimizer.param_groups[0]["lr"])


@pytest.mark.parametrize(("accumulated", "steps"), [(1, 3), (3, 1)])
def test_an_extended_run_follows_the_stretched_schedule_from_its_first_step(trained, accumulated, steps):
    trainer = {"max_epochs": 10, "accumulate_grad_batches": accumulated, "callbacks": [Rates()]}
    result = fibonet.fit(ckpt_path=trained.folder, trainer=trainer)
    # Two of ten epochs are left, of a schedule that falls over the last nine.
    expected = [3e-3 * left / (9 * steps) for left in range(2 * steps, 0, -1)]
    assert Rates.seen == pytest.approx(expected)
    with (result.folder / "history.csv").open() as file:
        assert float(list(csv.DictReader(file))[8]["lr"]) == pytest.approx(expected[0])


def test_the_patience_that_is_asked_for_wins_over_the_stored_one(quick_fit):
    def never_satisfied(patience):
        return [EarlyStopping("val/loss", min_delta=1e9, patience=patience)]

    first = quick_fit(**{"trainer.callbacks": never_satisfied(1), "trainer.max_epochs": 9})
    assert first.metrics["training"]["epochs"] == 2
    again = fibonet.fit(ckpt_path=first.folder, trainer={"callbacks": never_satisfied(4)})
    assert again.metrics["training"]["epochs"] == 5


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_a_state_in_the_layout_of_mps_continues_as_the_cpus_own(quick_fit, tmp_path, optimizer):
    run = quick_fit(**{"model.optimizer": optimizer, "trainer.max_epochs": 2}).folder
    moved = shutil.copytree(run, tmp_path / "from-mps")
    stored = torch.load(moved / "checkpoints/last.ckpt", weights_only=True)
    for state in stored["optimizer_states"][0]["state"].values():
        state.update({name: value.contiguous() for name, value in state.items()})
    torch.save(stored, moved / "checkpoints/last.ckpt")
    expected, found = (fibonet.fit(ckpt_path=own, trainer={"max_epochs": 3}).folder for own in (run, moved))
    torch.testing.assert_close(weights(found), weights(expected), rtol=0, atol=0)


def test_clipping_that_is_added_on_resuming_unfuses_the_optimiser(trained):
    trainer = {"max_epochs": 9, "gradient_clip_val": 1.0}
    run = fibonet.fit(ckpt_path=trained.folder, trainer=trainer).folder
    groups = torch.load(run / "checkpoints/last.ckpt", weights_only=True)["optimizer_states"][0][
        "param_groups"
    ]
    assert [group["fused"] for group in groups] == [False, False]
