"""Matching another data set's labels to a model's classes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import yaml

from fibonet.data.manifests.catalogue import TUMOUR_TYPES, without_sequence
from fibonet.data.manifests.manifest import folded
from fibonet.errors import FibonetError, some

ClassMap = Mapping[str, str | None]

_WORDS = {name.strip("_").lower(): english.lower() for name, english in TUMOUR_TYPES.items()}
_SYNONYMS = {
    **dict.fromkeys(("no", "non", "not", "healthy", "normal"), "normal"),
    **dict.fromkeys(("yes", ""), "tumour"),
    "pituitary adenoma": "pituitary",
}
_USAGE = "Write --data.class_map 'theirs=ours,other=ours', with nothing after = to leave a class out."


def match_classes(
    labels: Iterable[str], classes: Sequence[str], class_map: ClassMap, where: Path
) -> ClassMap:
    """The model's class for each label, or None for one that `class_map` leaves out."""
    labels = sorted(set(labels))
    matches = {label: matching_class(label, classes) for label in labels}
    chosen = set()
    for theirs, ours in class_map.items():
        label, target = (
            matching_class(str(theirs), labels),
            matching_class(str(ours), classes) if ours else None,
        )
        if label is None:
            raise FibonetError(f"data.class_map: {where} has no class {theirs!r}. It has {some(labels, 10)}.")
        if ours is not None and target is None:
            raise FibonetError(
                f"data.class_map: the model has no class {ours!r}. It has {some(classes, 10)}."
            )
        matches[label] = target
        chosen.add(label)
    if unknown := [label for label in labels if matches[label] is None and label not in chosen]:
        raise FibonetError(
            f"{where} has classes that the model lacks: {some(unknown)}. "
            f"The model has {some(classes, 10)}. {_USAGE}"
        )
    return matches


def is_healthy(name: str) -> bool:
    """Also for the 44-class set's `_NORMAL T1`."""
    return _meaning(without_sequence(name)) == "normal"


def positive_class(classes: Sequence[str]) -> str | None:
    """Of two classes, the one that is not healthy, or not low grade; None where the names do not say."""
    negatives = [name for name in classes if _meaning(name) in ("normal", "lgg", "negative", "0")]
    return (
        next(name for name in classes if name not in negatives)
        if (len(classes), len(negatives)) == (2, 1)
        else None
    )


def parse_class_map(text: str) -> ClassMap:
    """From `a=b,c=d`, or from a JSON or YAML mapping."""
    try:
        if "=" in text and not text.lstrip().startswith("{"):
            parsed = dict(pair.split("=") for pair in re.split("[,;]", text) if pair.strip())
        else:
            # The base loader keeps the classes `yes` and `no` as text.
            parsed = yaml.load(text, yaml.BaseLoader)
        pairs = {theirs.strip(): ours.strip() for theirs, ours in parsed.items()}
    except (ValueError, AttributeError, yaml.YAMLError) as error:
        raise FibonetError(f"Cannot read the class map {text!r}. {_USAGE}") from error
    return {theirs: None if ours in ("", "null") else ours for theirs, ours in pairs.items()}


def matching_class(name: str, known: Sequence[str]) -> str | None:
    """The one known class that has this name, or else this meaning."""
    for key in (folded, _meaning):
        if len(found := [candidate for candidate in known if key(candidate) == key(name)]) == 1:
            return found[0]
    return None


def _meaning(name: str) -> str:
    """Equal for `glioma_tumor` and `Glioma`, or `notumor` and `healthy`."""
    # A sign stays with its word: `IDH+` is not `IDH-`.
    words = re.findall(r"[^\W_]+(?:\+|-(?!\w))?|[^\w\s.-]", re.sub(r"-?tumou?rs?\b", " ", folded(name)))
    meaning = " ".join(_WORDS.get(word, word) for word in words)
    return _SYNONYMS.get(meaning, meaning) if words or "tumo" in folded(name) else name
