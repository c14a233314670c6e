import json
from pathlib import Path

import onnx
import pytest

import fibonet
from fibonet.runs.folder import RunFolder, read_description
from fibonet.sweeping.ledger import Ledger

READERS = {
    "metrics.json": lambda folder: RunFolder(folder).read_metrics(),
    "model.json": read_description,
    "sweep.json": lambda folder: Ledger(folder, {}),
}


@pytest.mark.parametrize("file", READERS)
@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"format_version": 99}, "a later fibonet. Upgrade"),
        ({"format_version": 99, "version": "9.0"}, "fibonet 9.0. Upgrade"),
        ({"format_version": "one"}, "damaged"),
        ([], "damaged"),
    ],
)
def test_a_later_format_is_told_from_a_damaged_file(tmp_path, file, header, message):
    (tmp_path / file).write_text(json.dumps(header))
    with pytest.raises(fibonet.FibonetError, match=message):
        READERS[file](tmp_path)


def test_a_later_export_is_refused():
    model = onnx.load(Path(__file__).parent / "stored/format-3/model.onnx")
    onnx.helper.set_model_props(model, {"fibonet": json.dumps({"format_version": 99, "version": "9.0"})})
    onnx.save(model, "later.onnx")
    with pytest.raises(fibonet.FibonetError, match=r"fibonet 9\.0\. Upgrade"):
        fibonet.load_predictor("later.onnx")
