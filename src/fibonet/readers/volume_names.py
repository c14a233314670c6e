"""What a volume's file name says: its role, its subject and its patient."""

import re
from pathlib import PurePath

from fibonet.readers.base import VERSION
from fibonet.readers.formats import volume_suffix

_TRANSLATED_MASK = ("mascara", "máscara", "maschera", "maske", "masque", "маска", "掩膜")
_ROLES = {
    "label": {"seg", "dseg", "segm", "segmentation", "otmulticlass", "label", "labels", "truth"},
    "mask": {"mask", "brainmask", "roi", *_TRANSLATED_MASK},
    "scan": {"t1", "t1c", "t1ce", "t1gd", "t1n", "t1w", "t2", "t2f", "t2w", "t2star", "flair", "mprage"}
    | {"dwi", "dti", "adc", "swi", "asl"},
}
# Beside a sequence's name, these are more likely someone's initials.
_SHORT_LABEL_WORDS = {"ot", "gt"}
_WORDS = "|".join([*sorted(_SHORT_LABEL_WORDS.union(*_ROLES.values())), "brain", "tumou?r"])
_ROLE_SUFFIX = re.compile(rf"([-_. ]({_WORDS}))+$", re.IGNORECASE)
_ROLE_WORD = re.compile(rf"(?<![^\W_])({_WORDS})(?![^\W_])|(?<=\d)_000\d$", re.IGNORECASE)
LABEL_FOLDER = re.compile(r"masks?|labels(t[rs])?|segs|segmentations?|annotations", re.IGNORECASE)
IMAGE_FOLDER = re.compile(r"im(age|g)s?|imagest[rs]", re.IGNORECASE)
# After the patient comes the visit.
_PATIENT = re.compile(
    r"(brats-[a-z]+-\d+)-\d+|(brats\w*_pat\d+)_\d+|brats\d\d_((?!training|validation)\w+_\w+)_\d+|(sub-[^\W_]+)_.*"
)


def stem_of(file: PurePath) -> str:
    return file.name[: len(file.name) - len(volume_suffix(file.name))]


def role_of(file: PurePath, version: int = VERSION) -> str:
    """label, mask or scan; '' where the name does not say."""
    words = set(re.split(r"[\W_]+", stem_of(file).casefold()))
    if version == 1:
        words = words.difference(_TRANSLATED_MASK)
    otherwise = "label" if words & _SHORT_LABEL_WORDS else ""
    return next((role for role, known in _ROLES.items() if words & known), otherwise)


def is_mask(file: PurePath, version: int = VERSION) -> bool:
    """Of a tumour or of a brain, by its name or its folders'."""
    return role_of(file, version) in ("label", "mask") or any(map(LABEL_FOLDER.fullmatch, file.parts[:-1]))


def home_of[AnyPath: PurePath](file: AnyPath) -> AnyPath:
    """Its case's folder. BraTS 2015, BIDS and some unpacked archives put volumes one level further down."""
    folder = file.parent.name
    is_wrapped = folder == "anat" or volume_suffix(folder) or (folder == stem_of(file) and role_of(file))
    return file.parent.parent if is_wrapped else file.parent


def case_of(file: PurePath) -> str:
    """The name without the role at its end."""
    return _ROLE_SUFFIX.sub("", stem_of(file))


def subject_of(file: PurePath) -> str:
    """What the name has before its sequence or role, or else after it; '' if it has nothing else."""
    pieces = [piece.strip("-_. ") for piece in _ROLE_WORD.split(stem_of(file).casefold())[::2]]
    # The first piece with a number, as in `brain_tumor_017_t1`.
    return next((piece for piece in pieces if re.search(r"\d", piece)), next(filter(None, pieces), ""))


def words_beside_role(file: PurePath) -> frozenset[str]:
    """Equal for a scan and a mask whose names differ in nothing else."""
    return frozenset(re.findall(r"[^\W_]+", _ROLE_WORD.sub("", stem_of(file).casefold())))


def patient_of(case: str) -> str:
    """BraTS and BIDS name several visits of one patient."""
    match = _PATIENT.fullmatch(case.casefold())
    return match[match.lastindex or 0] if match else case.casefold()
