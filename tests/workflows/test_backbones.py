import subprocess
import sys

import numpy as np
import pytest
import timm
import torch

import fibonet
from fibonet.config.fit import FitConfig
from fibonet.errors import FibonetError
from fibonet.models import Backbone, Fibonacci


def parts(*arguments):
    return FitConfig(list(arguments)).instantiate()


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("name=inception_v3", (299, 3e-4, "adamw")),
        ("name=pit_ti_224", (224, 5e-5, "adamw")),
        ("frozen=true", (224, 3e-3, "muon")),
    ],
)
def test_the_backbone_decides_the_defaults(flag, expected):
    model, data, *_ = parts("--model.network=Backbone", f"--model.network.{flag}")
    assert (data.image_size, model.hparams.lr, model.hparams.optimizer) == expected


def test_a_fine_tuned_run_opens_and_continues_without_its_pretrained_weights(phantoms, tmp_path):
    weights = tmp_path / "weights.pth"
    torch.save(timm.create_model("test_resnet").state_dict(), weights)
    network = Backbone("test_resnet", weights_file=str(weights))
    data = {"root": phantoms, "image_size": 32}
    result = fibonet.fit(model={"network": network}, data=data, trainer={"max_epochs": 1})
    weights.unlink()
    again = fibonet.test(result.folder).predictions
    np.testing.assert_allclose(again.probabilities, result.predictions.probabilities, atol=1e-5)
    assert fibonet.fit(ckpt_path=result.folder, trainer={"max_epochs": 2}).metrics["training"]["epochs"] == 2


def test_every_row_of_the_tables_keeps_the_papers_recipe(repository):
    networks = {}
    for file in repository.glob("configs/paper/*/*.yaml"):
        model, data, trainer, _ = parts(f"--config={file}")
        assert (data.image_size, data.batch_size, data.plan.method) == (224, 8, "random")
        assert (model.hparams.lr, model.hparams.optimizer, trainer["max_epochs"]) == (1e-4, "adamw", 25)
        assert model.hparams.schedule == ("constant" if file.parent.name == "baselines" else "paper")
        networks[file.stem] = model.architecture
    assert len({repr(network) for network in networks.values()}) == 14
    assert networks["skip_3_5_16"] == Fibonacci(7, 3, "pooled", skip_2_to_4=False, skip_width=16)


def test_a_config_cannot_extend_itself(tmp_path):
    (tmp_path / "loop.yaml").write_text("extends: loop.yaml\n")
    with pytest.raises(FibonetError, match=r"loop\.yaml: `extends`"):
        parts(f"--config={tmp_path}/loop.yaml")


def test_the_table_script_keeps_finished_rows(repository, phantoms, tmp_path):
    command = [
        sys.executable,
        repository / "scripts/paper_table.py",
        "I",
        "--root",
        phantoms,
        "--epochs",
        "1",
    ]
    for rows in (["abiwinanda"], []):
        subprocess.run([*command, "--output", tmp_path, "--rows", *rows], check=True, capture_output=True)
    (table,) = tmp_path.glob("*/table-I/table.md")
    measured = [line.split()[1] for line in table.read_text().splitlines()[2:] if "not measured" not in line]
    assert measured == ["abiwinanda"]
    assert all((table.parent / "compare" / f"{name}.pdf").exists() for name in ("curves", "macro"))
