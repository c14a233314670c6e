from pathlib import Path

import pytest

from fibonet.data.manifests.class_names import match_classes, parse_class_map
from fibonet.errors import FibonetError

FOUR = ["glioma_tumor", "meningioma_tumor", "no_tumor", "pituitary_tumor"]


@pytest.mark.parametrize(
    ("label", "classes", "expected"),
    [
        ("Glioma", FOUR, "glioma_tumor"),
        ("glioma-tumor", FOUR, "glioma_tumor"),
        ("non-tumour", FOUR, "no_tumor"),
        ("notumor", FOUR, "no_tumor"),
        ("No Tumour", FOUR, "no_tumor"),
        ("healthy", FOUR, "no_tumor"),
        ("glioma_tumor", ["glioma", "pituitary"], "glioma"),
        ("tumor", ["no", "yes"], "yes"),
        ("Astrocytoma T1C+", ["Astrocitoma T1", "Astrocitoma T1C+"], "Astrocitoma T1C+"),
        ("normal", ["no", "normal"], "normal"),
    ],
)
def test_names_and_aliases(label, classes, expected):
    assert match_classes([label], classes, {}, Path("set")) == {label: expected}


@pytest.mark.parametrize(
    ("label", "classes"),
    [("yes", FOUR), ("glioblastoma", FOUR), ("IDH-", ["IDH+", "other"]), ("healthy", ["no", "normal"])],
)
def test_what_is_not_certain_is_refused(label, classes):
    with pytest.raises(FibonetError, match=r"model lacks.*class_map"):
        match_classes([label], classes, {}, Path("set"))


@pytest.mark.parametrize(
    "text",
    [
        "glioma=yes, Meningioma = yes,pituitary=",
        "{glioma: yes, meningioma: YES, pituitary: null}",
        '{"glioma_tumor": "yes", "meningioma_tumor": "yes", "pituitary_tumor": null}',
    ],
)
def test_a_class_map_merges_and_drops(text):
    matches = match_classes(FOUR, ["no", "yes"], parse_class_map(text), Path("set"))
    assert list(matches.values()) == ["yes", "yes", "no", None]


@pytest.mark.parametrize("text", ["glioma", "a=b=c", "{a: [b]}", "gloima=yes", "glioma=maybe"])
def test_a_wrong_class_map_is_named(text):
    with pytest.raises(FibonetError, match="class_map"):
        match_classes(["glioma"], ["no", "yes"], parse_class_map(text), Path("set"))
