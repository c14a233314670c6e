"""The scripts behind the published figures, and the pages that repeat them."""

import csv
import importlib
import json
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml

REPOSITORY = Path(__file__).parents[1]
TINY = {
    "data": {"image_size": 32},
    "gradcam": {"scans": 0},
    "trainer": {"max_epochs": 1, "accelerator": "cpu"},
}


def rows_of(file):
    with Path(file).open() as text:
        return list(csv.DictReader(text))


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "scripts")
    return importlib.import_module


@pytest.mark.parametrize(
    "name",
    [file.stem for file in sorted(REPOSITORY.glob("scripts/*.py")) if "ArgumentParser" in file.read_text()],
)
def test_each_script_loads_and_explains_itself(name, script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "--help"])
    with pytest.raises(SystemExit, match="0"):
        script(name).main()
    assert f"scripts/{name}.py" in "".join(capsys.readouterr().out.split())


def test_reproduce_tests_only_on_request_and_keeps_its_rows(script, phantoms, monkeypatch):
    reproduce = script("reproduce")
    shutil.copytree(phantoms.parent, "data/cheng")
    for name in ("4class.yaml", "efficientnet.yaml"):
        Path(name).write_text(yaml.safe_dump(TINY))
    monkeypatch.setattr(reproduce, "CONFIGS", Path())

    def run(*flags):
        chosen = "data --sets cheng --splits grouped --models distilled --output out --table table.csv"
        monkeypatch.setattr(sys, "argv", ["reproduce", *chosen.split(), *flags])
        reproduce.main()

    student = Path("out/cheng-grouped-distilled-seed0")
    run("--validate")
    assert "test" not in json.loads((student / "metrics.json").read_text())
    assert (
        "cheng-grouped-efficientnet-seed0" in yaml.safe_load((student / "config.yaml").read_text())["teacher"]
    )

    run()
    (row,) = rows_of("table.csv")
    right = [scan["label"] == scan["prediction"] for scan in rows_of(student / "predictions.csv")]
    assert float(row["low"]) <= float(row["accuracy"]) <= float(row["high"])
    assert row["accuracy"] == f"{sum(right) / len(right):.3f}"

    shutil.rmtree("out")
    run()
    assert rows_of("table.csv") == [row]
    assert not Path("out").exists()


def table_rows(text):
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in re.findall(r"(?m)^\|.*", text)]


def test_the_results_page_and_the_readme_agree_with_the_results_table():
    page = (REPOSITORY / "docs/results.md").read_text(encoding="utf-8")
    sections = dict(zip(("grouped", "random"), page.split("### Random splits"), strict=True))
    headline = table_rows((REPOSITORY / "README.md").read_text(encoding="utf-8"))
    sets = {"4 classes": "brain-4", "15 classes": "brain-15", "44 classes": "brain-44"}
    listed = {
        split: [cells for cells in table_rows(text) if cells[0] in (*sets.values(), "cheng")]
        for split, text in sections.items()
    }
    names = {"paper": "The paper's recipe", "efficientnet": "EfficientNet"}
    accuracies, expected = {}, {split: [] for split in sections}
    for row in rows_of(REPOSITORY / "docs/results.csv"):
        cells = [
            row["set"],
            names.get(row["model"], row["model"].capitalize()),
            row["val_accuracy"],
            "{accuracy} ({low} to {high})".format(**row),
            row["pixel_matcher"],
            f"{int(row['parameters']) / 1e6:.2f}",
            f"{int(row['seconds']) / 60:.1f}",
        ]
        expected[row["split"]].append(cells)
        accuracies[row["set"], row["split"], row["model"]] = row["accuracy"]
    for split in sections:
        assert sorted(listed[split]) == sorted(expected[split])

    repeated = [cells for cells in headline if cells[0] in ("Leak-aware", "True patients", "Random")]
    assert repeated
    for split, name, *figures in repeated:
        cell = sets.get(name, "cheng"), "random" if split == "Random" else "grouped"
        assert figures[:2] == [accuracies[*cell, model] for model in ("small", "efficientnet")]
