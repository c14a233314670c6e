import csv
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import fibonet
from fibonet.errors import FibonetError


def test_predict_repeats_the_test_predictions(trained, phantoms):
    files = [phantoms.parent / path for path in trained.predictions.paths]
    expected = trained.predictions.probabilities
    np.testing.assert_allclose(fibonet.predict(trained.folder, files).probabilities, expected, atol=2e-3)
    alone = fibonet.load_predictor(trained.folder, "cpu").predict_files(files[:1])
    np.testing.assert_allclose(alone, expected[:1], atol=1e-5)


def test_a_bad_file_is_named_and_the_rest_are_classified(trained, make_tree, tmp_path):
    root = make_tree("é, 1.png", "deep/2.png", "z.png")
    (root / "m.jpg").write_text("no image")
    with pytest.raises(FibonetError, match=r"m\.jpg: not a JPEG"):
        fibonet.predict(trained.folder, root, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["path"] for row in rows] == [str(root / name) for name in ("deep/2.png", "z.png", "é, 1.png")]
    last = fibonet.predict(trained.folder, root / "é, 1.png")
    assert float(rows[-1]["confidence"]) == pytest.approx(last.probabilities.max(), abs=1e-4)


def test_only_an_earlier_prediction_table_is_replaced(trained, make_tree, phantoms, tmp_path):
    root = make_tree("1.png")
    for _ in range(2):
        fibonet.predict(trained.folder, root, tmp_path / "out.csv")
    labelled = tmp_path / "out.csv"
    labelled.write_text(labelled.read_text().replace("1.png,,", "1.png,glioma,"))
    for precious in (labelled, shutil.copy(phantoms, tmp_path), trained.folder / "predictions.csv"):
        with pytest.raises(FibonetError, match="Choose another --output"):
            fibonet.predict(trained.folder, root, precious)


def test_many_batches_keep_their_order_and_torchs_threads(trained):
    predictor, threads = fibonet.load_predictor(trained.folder, "cpu"), torch.get_num_threads()
    images = np.random.default_rng(0).integers(0, 255, (1500, 32, 32), np.uint8)
    with torch.no_grad():
        expected = predictor.model(torch.from_numpy(images)[:, None] / 255)
    np.testing.assert_allclose(predictor.logits(iter(images)), expected, rtol=1e-3, atol=1e-3)
    assert torch.get_num_threads() == threads


def test_no_kind_of_run_needs_lightning_to_predict():
    """import-linter cannot follow the table's names."""
    code = (
        "import sys; from fibonet.kinds import KINDS, resolve; "
        "[resolve(kind.predictor) for kind in KINDS if kind.predictor]; sys.exit('lightning' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
