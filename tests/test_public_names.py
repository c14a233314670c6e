import ast
import subprocess
import sys
from pathlib import Path

import pytest

import fibonet

STUB = ast.parse(Path(fibonet.__file__).with_suffix(".pyi").read_text())
MODULES = {node.names[0].asname: node.module for node in STUB.body if isinstance(node, ast.ImportFrom)}


def test_type_checkers_and_editors_see_every_public_name():
    assert sorted(MODULES) == sorted(fibonet.__all__)
    assert set(fibonet.__all__) <= set(dir(fibonet))


@pytest.mark.parametrize("name", fibonet.__all__)
def test_it_is_what_type_checkers_see(name):
    assert getattr(fibonet, name).__module__ == MODULES[name]


def test_a_lazy_import_leaves_the_random_state():
    code = (
        "import random, fibonet; state = random.getstate(); "
        "fibonet.ScanDataModule, fibonet.Classifier, fibonet.fit; assert random.getstate() == state"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
