"""A new kind of run, added by one row."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import fibonet
from fibonet import kinds
from fibonet.cli.main import main
from fibonet.data.cohort import Cohort
from fibonet.data.manifests.source import Source
from fibonet.data.preprocessing import Preprocessing
from fibonet.data.record import DataRecord
from fibonet.data.splitting.plan import SplitPlan
from fibonet.data.splitting.splits import save_split
from fibonet.evaluation.results import describe, save_result
from fibonet.evaluation.scoring import score
from fibonet.inference.scans import ScanPredictor
from fibonet.runs.folder import RunFolder, write_description

ROW = kinds.RunKind(
    command="toy",
    help="tell classes apart by their brightness",
    function="toy:toy",
    config="toy:toy_config",
    run="toy:run_toy",
    stored_as="brightness",
    predictor="toy:BrightnessPredictor",
)


class BrightnessPredictor(ScanPredictor):
    def __init__(self, data, means):
        self.data, self.means = data, means

    @classmethod
    def load(cls, folder, description, accelerator):
        return cls(DataRecord.from_plain(description["data"]), description["means"])

    def predict_images(self, images):
        nearness = 1 / (1 + np.abs([image.mean() - np.array(self.means) for image in images]))
        return (nearness / nearness.sum(axis=1, keepdims=True)).astype(np.float32)


def toy_config(arguments):
    return dict(zip(("root", "output"), arguments, strict=True))


def run_toy(config):
    return toy(**config)


def toy(root, output):
    run, source = RunFolder(Path(output)), Source(str(root))
    cohort = Cohort(source.load(), Preprocessing(32))
    split = SplitPlan().draw(cohort)
    data = DataRecord.of(source, cohort, split)
    labels = np.array([cohort.manifest.scans[row].label for row in split.rows("train")])
    means = [cohort.scans.images(split.rows("train"))[labels == name].mean() for name in data.classes]
    write_description(run.model, {"kind": "brightness", "data": data.to_plain(), "means": means})
    save_split(run.split, cohort.manifest, split.groups, split.parts)
    scored_set, _ = BrightnessPredictor(data, means).held_out("test", cohort)
    return save_result(run, describe(data, []) | {"test": score(scored_set)}, scored_set)


@pytest.fixture(autouse=True)
def with_the_row(monkeypatch):
    monkeypatch.setitem(sys.modules, "toy", sys.modules[__name__])
    kinds.KINDS.append(ROW)
    yield
    kinds.KINDS.remove(ROW)


def test_it_gets_a_command(phantoms, capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    assert ROW.help in capsys.readouterr().out
    assert main(["toy", str(phantoms), "run"]) == 0
    assert "Test accuracy" in capsys.readouterr().out


def test_the_other_commands_take_its_runs(phantoms):
    result = fibonet.toy(phantoms, "run")
    expected = result.predictions
    assert fibonet.test("run", output="again").predictions.predicted == expected.predicted
    assert fibonet.validate("run").metrics["val"]["images"] == 16
    answers = fibonet.predict("run", [phantoms.parent / path for path in expected.paths])
    np.testing.assert_allclose(answers.probabilities, expected.probabilities, atol=1e-6)
    assert fibonet.compare(["run", "again"]).differences[0]["accuracy"] == 0


@pytest.mark.parametrize("kind", ["toy:BrightnessPredictor", None, ["brightness"]])
def test_a_stored_kind_only_picks_a_row(kind):
    Path("run/model").mkdir(parents=True)
    Path("run/model/model.json").write_text(json.dumps({"format_version": 2, "kind": kind}))
    with pytest.raises(fibonet.FibonetError, match="unknown kind"):
        fibonet.load_predictor("run")
