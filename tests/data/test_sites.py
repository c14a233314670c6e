from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fibonet.data.manifests.manifest import Manifest, Scan
from fibonet.data.manifests.sites import in_order, site_column, sites_by_pattern, tidy_sites
from fibonet.data.manifests.source import Source
from fibonet.data.manifests.summary import understood
from fibonet.data.splitting import plan
from fibonet.data.splitting.plan import SplitPlan
from fibonet.data.splitting.splits import summarise
from fibonet.errors import FibonetError


def cohort_of(labels, sites, groups=None, splits=None):
    rows = zip(labels, sites, splits or [""] * len(sites), strict=True)
    scans = [Scan(f"{n}", label, split=split, site=site) for n, (label, site, split) in enumerate(rows)]
    return SimpleNamespace(manifest=Manifest(Path("set"), scans), groups=groups or list(range(len(scans))))


def splits_of(cohort, **settings):
    return [member.draw(cohort) for member in SplitPlan("sites", **settings).members(cohort).values()]


@pytest.mark.parametrize(
    ("columns", "wanted"),
    [
        ({"Site ID": ["1", "2"]}, "Site ID"),
        ({"hospital": ["a", "b"], "SITE": ["c", "d"]}, "SITE"),
        ({"Institution": ["Brain Hospital A", "Brain Hospital B"]}, "Institution"),
        ({"site": ["Left frontal lobe", "Cerebellum"], "Centre": ["Leeds", "York"]}, "Centre"),
        ({"site": ["C71.1", "C71.2"]}, None),
        ({"center": ["(12, 40)", "(51, 7)"]}, None),
        ({"tumor_site": ["a", "b"], "hospital_stay": ["3", "9"], "site_1": ["0", "1"]}, None),
        ({"site": ["", "NA"]}, None),
    ],
)
def test_which_column_is_the_site(columns, wanted):
    assert site_column(columns) == wanted


def test_spellings_are_joined_and_numbers_sorted():
    cells = ["Leeds", "LEEDS ", "Leeds", "07", "7.0", "07", "n/a", "Unknown"]
    assert tidy_sites(cells) == ["Leeds"] * 3 + ["07"] * 3 + ["", ""]
    assert in_order(["s10", "", "S9", "s10", "a"]) == ["a", "S9", "s10"]


def test_patterns():
    assert sites_by_pattern(["x/TCGA_CS_1", "tcga_du_2", "other"], "TCGA_(..)_") == ["CS", "du", ""]
    for pattern, fault in (("(", "not a regular expression"), ("zz", "finds no site in a")):
        with pytest.raises(FibonetError, match=fault):
            sites_by_pattern(["a"], pattern)


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("manifest.csv", "path;label;patient;Hospital", "{label}/p{n}_x.png;{label};p{n};{site}"),
        ("clinical.csv", "Patient,diagnosis,centre", "p{n},{label},{site}"),
        ("clinical.csv", "Patient,site", "p{n},{site}"),
    ],
)
def test_sites_come_from_any_table(make_tree, name, header, row):
    labels, cells = ["glioma", "healthy"] * 3, ["York", "york", "York", "Ulm", "Ulm", ""]
    root = make_tree(*(f"{label}/p{n}_x.png" for n, label in enumerate(labels)))
    rows = [row.format(n=n, label=labels[n], site=site) for n, site in enumerate(cells)]
    (root / name).write_text("\n".join([header, *rows]))
    source = Source(str(root), label_column="diagnosis" if "diagnosis" in header else None)
    manifest = source.load()
    assert {Path(scan.path).name[1]: scan.site for scan in manifest.scans} == dict(
        zip("012345", ["York"] * 3 + ["Ulm"] * 2 + [""], strict=True)
    )
    assert "Sites: 2, with these scans: Ulm (2), York (3); not known for 1 scans." in understood(manifest)
    assert {scan.site for scan in replace(source, site_pattern="^(.)").load().scans} == {"g", "h"}


@given(st.integers(0, 999))
def test_no_site_or_group_is_both_learnt_and_tested(seed):
    generator = np.random.default_rng(seed)
    groups = np.repeat(np.arange(45), 3).tolist()
    # A tenth of the scans stray from their group's site.
    sites = [
        generator.choice(["A", "B", "C", ""]) if generator.random() < 0.1 else "ABC"[g % 3] for g in groups
    ]
    given = ["excluded" if row % 11 == 0 else "" for row in range(len(groups))]
    splits = splits_of(cohort_of(["xy"[g % 2] for g in groups], sites, groups, given), seed=seed)
    for site, split in zip("ABC", splits, strict=True):
        tested = [row for row in range(len(groups)) if sites[row] == site and not given[row]]
        related = {groups[row] for row in tested}
        assert split.rows("test") == tested
        assert split.rows("train", "val") == [
            row for row, group in enumerate(groups) if sites[row] and not given[row] and group not in related
        ]
        assert {groups[row] for row in split.rows("train")}.isdisjoint(groups[r] for r in split.rows("val"))


def test_small_sites_are_tested_and_the_only_site_of_a_class_is_not():
    cohort = cohort_of([*"xy" * 8, "x", "z"], [*"A" * 8, *"B" * 8, "C", "B"])
    splits = splits_of(cohort)
    assert [split.rows("test") for split in splits] == [list(range(8)), [16]]
    assert "The site B is never held out, as the class z" in splits[0].notes[0]
    summary = summarise(splits, list(map(str, range(18))), "2 folds")
    assert "(fold 1: A, fold 2: C)" in summary["description"]
    assert [split.tested_sites for split in splits_of(cohort, fold=2, repeats=2)] == [["C"], ["C"]]


def test_what_an_earlier_run_has_seen_of_the_held_out_site_is_not_learnt(monkeypatch):
    monkeypatch.setattr(plan, "_seen_before", lambda *_: np.arange(16) == 0)
    (split,) = splits_of(cohort_of("xy" * 8, "A" * 8 + "B" * 8), fold=1, seen={"train": []})
    assert list(split.parts[:8]) == ["excluded"] + ["test"] * 7


@pytest.mark.parametrize(
    ("sites", "settings", "fault"),
    [
        ([""] * 12, {}, "has no sites"),
        ("A" * 12, {}, "only the site A"),
        ("AB" * 6, {}, "no site can be left out"),
        (["A", "", "B", ""] * 3, {}, "no site is known for the class y"),
        ("AABB" * 3, {"fold": 3}, "from 1 to 2, for the sites A, B"),
        ("AABB" * 3, {"folds": 2}, "Leave out data.folds"),
        ("AABB" * 3, {"file": "split.csv"}, "data.split_file"),
        ("AABB" * 3, {"val_fraction": 0, "test_fraction": 0}, "holds scans out"),
    ],
)
def test_refusals(sites, settings, fault):
    with pytest.raises(FibonetError, match=fault):
        splits_of(cohort_of("xy" * 6, sites), **settings)


def test_a_given_test_set_is_not_trained_on():
    with pytest.raises(FibonetError, match="would train on a given test set"):
        splits_of(cohort_of("xy" * 6, "AABB" * 3, splits=["train"] * 8 + ["test"] * 4))
