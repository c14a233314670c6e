import json
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image

from fibonet.cli.summary import print_result
from fibonet.data.cohort import Cohort
from fibonet.data.manifests.manifest import Manifest, Scan
from fibonet.data.preprocessing import Preprocessing
from fibonet.evaluation import figures, fonts
from fibonet.evaluation.pages import without_folders
from fibonet.evaluation.results import Result, save_result
from fibonet.evaluation.scoring import ScoredSet, score
from fibonet.runs.folder import RunFolder


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(file.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("more_classes", [0, 40])
def test_names_stay_text_and_the_page_is_self_contained(trained, make_tree, tmp_path, more_classes):
    classes = ["<script>alert(1)</script>", '" onload="x', r"$\bad{$ 脳", "_NORMAL T2"]
    classes += [f"class {number}" for number in range(more_classes)]
    paths = [f"<b onclick=x>{number}.png" for number in range(len(classes))]
    scans = [Scan(path, label, path) for path, label in zip(paths, classes, strict=True)]
    cohort, rows = Cohort(Manifest(make_tree(*paths), scans), Preprocessing(32)), list(range(len(classes)))
    wrong = np.roll(np.eye(len(classes), dtype=np.float32), 1, axis=1)
    scored_set = ScoredSet.of(cohort, rows, classes, wrong, (cohort, rows))
    metrics = trained.metrics | {
        "classes": classes,
        "test": score(scored_set),
        "notes": ["<iframe>", f"See {tmp_path}/a.png."],
    }
    site = {"images": 4, "patients": None, "accuracy": 0.375, "interval": None, "balanced_accuracy": None}
    metrics["test"]["sites"] = {
        "<script>A": site | {"auc_macro": None},
        "B": site | {"auc_macro": 0.5, "dice": 0.625},
    }
    run = RunFolder(tmp_path / "run")
    save_result(run, metrics, scored_set)

    page = Page(run.report)
    assert page.tags.isdisjoint({"script", "iframe", "onload", "onclick"})
    assert all(text in page.text for text in (*classes[:3], "Normal T2", paths[0], "Test accuracy 0.000"))
    assert all(text in page.text for text in ("<script>A4–0.375", "0.625", "See a.png."))
    assert str(tmp_path) not in page.text
    assert all(source.startswith("data:image/") for source in page.sources)
    assert sum("jpeg" in source[:20] for source in page.sources) == min(len(classes), 18)
    assert json.loads(run.metrics.read_text())["test"]["pixel_matcher"]["accuracy"] == 1


def test_patients_come_first_with_each_classes_intervals(trained, phantoms, capsys):
    print_result(trained)
    page, summary = Page(trained.folder / "report.html").text, capsys.readouterr().out
    for text in (page, summary):
        assert 0 <= text.index("By patient, test accuracy") < text.index("Test accuracy")
        for scores in trained.metrics["test"]["patients"]["per_class"].values():
            for key, (low, high) in scores["intervals"].items():
                assert f"{scores[key]:.3f} ({low:.3f} to {high:.3f})" in text
    assert str(phantoms.parent.parent) not in page


def test_a_summary_fits_a_screen(trained, capsys):
    split = trained.metrics["split"] | {"caveats": ["Too few: " + ", ".join(f"class {n}" for n in range(99))]}
    notes = [f"Note {number}." for number in range(40)]
    print_result(Result(trained.metrics | {"split": split, "notes": notes}, None, trained.folder))
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) < 250
    assert "  The report lists 40 note(s) on this run." in lines


def test_patient_scores_of_an_earlier_release_are_printed(trained, capsys):
    test = trained.metrics["test"]
    patients = test["patients"] | {"per_class": {"a": {"recall": 0.25, "specificity": None, "auc": 0.75}}}
    print_result(Result(trained.metrics | {"test": test | {"patients": patients}}, None, None))
    assert ["a", "0.250", "0.750"] in [line.split() for line in capsys.readouterr().out.splitlines()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/ann/My scans/a.png", "a.png"),
        (r"Passed over C:\Users\ann\a.png, /data/b.png.", "Passed over a.png, b.png."),
        ("glioma/p1/a.png and val/loss, 1 / 2 / 3", "glioma/p1/a.png and val/loss, 1 / 2 / 3"),
    ],
)
def test_only_absolute_paths_lose_their_folders(text, expected):
    assert without_folders(text) == expected


def test_a_name_gets_a_font_that_has_its_letters_or_a_warning(caplog):
    fonts._warn_once.cache_clear()
    # matplotlib's default font lacks this script letter, which another of its own has. None has Tangsa.
    figure = figures.confusion_matrix([[1, 0], [0, 1]], ["\N{SCRIPT SMALL G}", "\N{TANGSA LETTER OZ}"])
    fonts.add_fallback_fonts(figure)
    label = next(text for text in figure.findobj(Text) if text.get_text() == "\N{SCRIPT SMALL G}")
    assert len(label.get_fontfamily()) > 1
    warned = [record.getMessage() for record in caplog.records if record.name == fonts.__name__]
    has_tangsa = any("Tangsa" in family for family in label.get_fontfamily())
    assert ["Noto Sans Tangsa" in message for message in warned] == ([] if has_tangsa else [True])


def test_figures_are_fit_for_a_paper(trained):
    for name in ("curves", "confusion", "roc", "reliability"):
        assert Image.open(trained.folder / "figures" / f"{name}.png").info["dpi"][0] > 299
        assert b"/Type3" not in (trained.folder / "figures" / f"{name}.pdf").read_bytes()
