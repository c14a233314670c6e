"""Which DICOM pictures are no slices of anatomy: scouts, phase maps, mosaics and projections."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

SCOUTS = "scouts"
_COMPLEX = "phase, real or imaginary maps"
_MOSAICS = "mosaics"
_PROJECTIONS = "projections"

# Whole values of ImageType and its kin, so that a Dixon scan's IN_PHASE is no phase map.
_VALUES = {
    SCOUTS: re.compile(r"LOCALIZER|POSDISP"),
    _COMPLEX: re.compile(r"PHASE|REAL|IMAGINARY|(PHASE|VELOCITY) MAP|PHASE SUBTRACT|SW P"),
    _MOSAICS: re.compile(r"MOSAIC"),
    _PROJECTIONS: re.compile(
        r"PROJECTION IMAGE|PJN|COLLAPSE|(CSA |HD )?(MIP|MNIP|MIN ?IP|MAX IP)( \w+)?|(VOLUME|SURFACE) RENDER"
    ),
}
# Siemens has the letter alone. Philips also joins it to the technique, as in P_FFE.
_COMPLEX_LETTER = re.compile(r"[PRI]( [A-Z]+)?")
# GE's ImageType does not tell. This private element is 0 for magnitude, then phase, real and imaginary.
_GE_COMPONENT = (0x0043, 0x2F, "GEMS_PARM_01")

_SCOUT_WORDS = re.compile(
    r"scout|survey|surview|lo[ck]ali[sz]+(er|at[eo]u?r|ador)|smart ?brain|plan ?scan|topogram"
    r"|rep[eé]rage|[uü]e?bersicht|centra(tura|ggio)|локала|локализатор|定位|位置決め"
    r"|(?<![a-z])((3 ?pl(ane)?)?loc|locator|(tri)?pilot|scano(gram)?)(?![a-z])"
)
# A scan that is only planned on a scout, or that localises a lesion for surgery, also names its contrast.
_SCAN_WORDS = re.compile(
    r"(?<![a-z])[es]?t[12](?!\d)|flair|mp ?rage|bravo|spgr|stereota|stealth"
    r"|(?<![a-z])(dwi|dti|adc|swi|pd|post|gd|gad|gado)(?![a-z])"
)
_MOST_IN_A_SCOUT_PLANE = 15
_MOST_REFERENCE_PICTURES, _SLICES_A_REFERENCE_PICTURE = 3, 8


def kind_of_frame(data: Any, frame_type: Any) -> str:
    """'' for a scan. `frame_type` is an enhanced file's MR Image Frame Type item, and otherwise the file."""
    types = _values(frame_type.get("FrameType") or data.get("ImageType"))
    others = [
        value
        for key in ("ComplexImageComponent", "VolumeBasedCalculationTechnique")
        for value in _values(frame_type.get(key) or data.get(key))
    ]
    for kind, pattern in _VALUES.items():
        if any(map(pattern.fullmatch, types + others)):
            return kind
    if "M" not in types and any(map(_COMPLEX_LETTER.fullmatch, types[2:4])):
        return _COMPLEX
    return ""


def kind_of_file(data: Any) -> str:
    """What holds for all its frames; '' for a scan."""
    # GE's protocol name is the whole examination's, so it only stands in.
    description = str(data.get("SeriesDescription") or data.get("ProtocolName") or "")
    words = re.sub(r"[\W_]+", " ", description.casefold())
    if _SCOUT_WORDS.search(words) and not _SCAN_WORDS.search(words):
        return SCOUTS
    try:
        component = data.get_private_item(*_GE_COMPONENT).value
    except KeyError:
        return ""
    return _COMPLEX if component in (1, 2, 3) else ""


def scout_planes(planes: Iterable[int | None]) -> set[int]:
    """Given the plane of each slice of a series, the planes whose slices are scouts."""
    counts = Counter(plane for plane in planes if plane is not None)
    if len(counts) < 2:
        return set()
    ((main, most),) = counts.most_common(1)
    strays = counts.total() - most
    # A scan may come with a picture that shows where its slices lie.
    if strays <= min(_MOST_REFERENCE_PICTURES, most // _SLICES_A_REFERENCE_PICTURE):
        return set(counts) - {main}
    return set(counts) if most <= _MOST_IN_A_SCOUT_PLANE else set()


def _values(element: Any) -> list[str]:
    values = [element] if isinstance(element, str) else element or []
    return [str(value).strip().upper().replace("_", " ") for value in values]
