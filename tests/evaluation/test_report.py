import json
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from fibonet.data.cohort import Cohort
from fibonet.data.manifests.manifest import Manifest, Scan
from fibonet.data.preprocessing import Preprocessing
from fibonet.evaluation.results import save_result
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
    metrics = trained.metrics | {"classes": classes, "test": score(scored_set), "notes": ["<iframe>"]}
    run = RunFolder(tmp_path / "run")
    save_result(run, metrics, scored_set)

    page = Page(run.report)
    assert page.tags.isdisjoint({"script", "iframe", "onload", "onclick"})
    assert all(text in page.text for text in (*classes[:3], "Normal T2", paths[0], "Test accuracy 0.000"))
    assert all(source.startswith("data:image/") for source in page.sources)
    assert sum("jpeg" in source[:20] for source in page.sources) == min(len(classes), 18)
    assert json.loads(run.metrics.read_text())["test"]["pixel_matcher"]["accuracy"] == 1


def test_figures_are_fit_for_a_paper(trained):
    for name in ("curves", "confusion", "roc", "reliability"):
        assert Image.open(trained.folder / "figures" / f"{name}.png").info["dpi"][0] > 299
        assert b"/Type3" not in (trained.folder / "figures" / f"{name}.pdf").read_bytes()
