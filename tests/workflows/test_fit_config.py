import numpy as np
import pytest
from lightning.pytorch.callbacks import EarlyStopping

from fibonet.config.fit import FitConfig
from fibonet.errors import FibonetError
from fibonet.models import Fibonacci


def parse(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    return FitConfig(["--config", str(tmp_path / "mine.yaml")])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_configs_as_people_save_them(tmp_path, encoding):
    text = "data:\n  root: été\nmodel:\n  lr: 1e-4\n  network:\n    blocks: 6\ntrainer:\n  # none\n"
    model, data, trainer, _ = parse(tmp_path, text.replace("\n", "\r\n"), encoding).instantiate()
    assert (model.hparams.lr, model.architecture, trainer["max_epochs"]) == (1e-4, Fibonacci(blocks=6), 30)
    assert data.source.root.endswith("été")


@pytest.mark.parametrize("text", ["", "# nothing\n", "data:\nmodel:\n  network:\ntrainer:\n"])
def test_empty_sections_keep_the_defaults(tmp_path, text):
    assert parse(tmp_path, text).to_yaml() == FitConfig().to_yaml()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model:\n  loss:\n", "model.loss is empty"),
        ("model:\n  network:\n    init_args:\n      stem:\n", "stem is empty"),
        ("data:\n  split_seed: 7\ndata:\n  root: x\n", "line 3: `data` appears twice"),
        ("data:\n\troot: x\n", "line 2.*Indent with spaces"),
        ('data:\n  root: "C:\\Users"\n', "single quotes"),
        ("data:\n  rot: x\n", "'rot'"),
        ("path,label\n", "holds no settings"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(FibonetError, match=rf"mine\.yaml.*{message}"):
        parse(tmp_path, text, "cp1252")


def test_settings_from_python_are_stored_readably(tmp_path):
    trainer = {"callbacks": [EarlyStopping("val/loss")], "max_epochs": np.int64(3), "gradient_clip_val": 1.0}
    text = FitConfig(overrides={"model": {"lr": np.float64(0.01)}, "trainer": trainer}).to_yaml()
    values = parse(tmp_path, text).values
    assert (values.model.lr, values.trainer.max_epochs, values.trainer.gradient_clip_val) == (0.01, 3, 1.0)
    assert "profiler" not in text


def test_dotted_and_nested_keywords_add_up():
    data = FitConfig([], {"data.split_seed": 3, "data": {"image_size": 48}, "data.crop": True}).values.data
    assert (data.split_seed, data.image_size, data.crop) == (3, 48, True)
