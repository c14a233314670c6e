"""The frames of a DICOM file as slices: which are scans, their order, and how each is turned."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fibonet.readers.geometry import SAME_PLACE, Block, Space, StoredFrame, affine_of, pixel_area
from fibonet.readers.orientation import Turn, from_lps, plane_across, turn_of_volume, turn_to_plane, turned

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
_EVEN_TOLERANCE = 0.05


class Facing(NamedTuple):
    """`steps` are of length 1, and the first leads to the next slice as a viewer counts them."""

    plane: int
    steps: NDArray[np.float64]
    turn: Turn


@dataclass(frozen=True)
class Frame:
    """A stored picture.

    Attributes:
        index: Its place in the file.
        kind: What it is if it is no scan; otherwise ''.
        facing: None where the header does not say.
        place: How far along its stack it lies.
        corner: The position of its first pixel; empty where the header does not say.
        repeat: Orders the echoes or times at one place.
        spacing: Between its rows, and between its columns.
        rescale: The part of the header that has its slope and intercept.
    """

    index: int
    kind: str
    stack: str
    facing: Facing | None
    place: float
    corner: tuple[float, ...]
    repeat: tuple[float, ...]
    spacing: tuple[float, ...]
    rescale: Any

    @property
    def plane(self) -> int | None:
        return self.facing.plane if self.facing else None

    def upright(self, pixels: NDArray[Any]) -> NDArray[Any]:
        return turned(pixels[None], self.facing.turn)[0] if self.facing else pixels


def frames_of(data: Any, count: int) -> list[Frame]:
    """Stack by stack and by position. Frames that are no scans are left out, unless there are no others."""
    shared, per_frame = (data.get(f"{name}FunctionalGroupsSequence") or [] for name in ("Shared", "PerFrame"))
    kind = _kind_of_file(data)
    frames = [_frame(data, index, [*per_frame[index : index + 1], *shared], kind) for index in range(count)]
    scouts = scout_planes(frame.plane for frame in frames if not frame.kind)
    frames = [
        replace(frame, kind=frame.kind or SCOUTS) if frame.plane in scouts else frame for frame in frames
    ]
    return sorted(
        [frame for frame in frames if not frame.kind] or frames,
        key=lambda frame: (_stack_of(frame), round(frame.place / SAME_PLACE), frame.repeat),
    )


def slices_of(frames: Sequence[Frame], pictures: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    if (turn := _volume_turn(frames)) is not None:
        return list(turned(np.stack(pictures), turn))
    return [frame.upright(picture) for frame, picture in zip(frames, pictures, strict=True)]


def stack_sizes(frames: Sequence[Frame], rows: int, columns: int) -> tuple[int, ...]:
    """How many of the `slices_of` the frames lie in each stack."""
    if (turn := _volume_turn(frames)) is not None:
        return ((len(frames), rows, columns)[turn[:, 0].argmin()],)
    return tuple(len(list(stack)) for _, stack in groupby(frames, _stack_of))


def blocks_of(frames: Sequence[Frame], rows: int, columns: int) -> list[Block]:
    """Where the `slices_of` the frames come from, in their order."""

    def alone(frame: Frame, turn: Turn | None) -> Block:
        area = math.prod(frame.spacing) if frame.spacing else None
        return Block((1, rows, columns), turn, area, frames=(_stored(frame, rows, columns),))

    if (steps := _volume_steps(frames)) is None:
        return [alone(frame, frame.facing.turn if frame.facing else None) for frame in frames]
    turn = turn_of_volume(steps)
    new_axis, direction = turn[0]
    if new_axis == 0:
        return [alone(frame, turn) for frame in frames[:: int(direction)]]
    stored = tuple(_stored(frame, rows, columns) for frame in frames)
    return [Block((len(frames), rows, columns), turn, pixel_area(steps, turn), frames=stored)]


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


def _kind_of_frame(data: Any, frame_type: Any) -> str:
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


def _kind_of_file(data: Any) -> str:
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


def _values(element: Any) -> list[str]:
    values = [element] if isinstance(element, str) else element or []
    return [str(value).strip().upper().replace("_", " ") for value in values]


def _stack_of(frame: Frame) -> tuple[int, str, int]:
    # The ids are numbers as text, and 10 follows 9.
    return len(frame.stack), frame.stack, frame.plane or 0


def _stored(frame: Frame, rows: int, columns: int) -> StoredFrame:
    if not (frame.facing and frame.corner and frame.spacing):
        return StoredFrame(frame.index + 1)
    steps = (frame.facing.steps * [1, *frame.spacing])[:, ::-1]
    origin = from_lps(np.reshape(frame.corner, (3, 1)))[:, 0]
    return StoredFrame(frame.index + 1, Space((columns, rows, 1), affine_of(steps, origin)))


def _volume_turn(frames: Sequence[Frame]) -> Turn | None:
    steps = _volume_steps(frames)
    return None if steps is None else turn_of_volume(steps)


def _volume_steps(frames: Sequence[Frame]) -> NDArray[np.float64] | None:
    """For one evenly spaced stack, which is what a NIfTI file of it would hold; otherwise None."""
    first, gaps = frames[0], np.diff([frame.place for frame in frames])
    # Without a corner, a place is a number in the stack, which is no distance.
    if not (first.facing and first.corner and first.spacing and len(gaps)) or gaps.min() < SAME_PLACE:
        return None
    steps = first.facing.steps
    are_parallel = all(frame.facing and np.allclose(frame.facing.steps, steps, atol=1e-3) for frame in frames)
    if not are_parallel or np.ptp(gaps) > _EVEN_TOLERANCE * gaps.mean():
        return None
    return steps * [gaps.mean().round(4), *first.spacing]


def _frame(data: Any, index: int, groups: Sequence[Any], kind: str) -> Frame:
    def item(sequence: str) -> Any:
        """The frame's, or else the one that all frames share, or else the file, as in a classic one."""
        return next((group.get(sequence)[0] for group in groups if group.get(sequence)), data)

    content = item("FrameContentSequence")
    facing = _facing(_numbers(item("PlaneOrientationSequence"), "ImageOrientationPatient", 6))
    position = _numbers(item("PlanePositionSequence"), "ImagePositionPatient", 3)
    spacing = _numbers(item("PixelMeasuresSequence"), "PixelSpacing", 2)
    if facing and position:
        place = float(from_lps(facing.steps)[:, 0] @ position)
    else:
        (place,) = _numbers(content, "InStackPositionNumber", 1) or (0.0,)
    return Frame(
        index=index,
        kind=kind or _kind_of_frame(data, item("MRImageFrameTypeSequence")),
        stack=str(content.get("StackID") or ""),
        facing=facing,
        place=place,
        corner=position,
        repeat=_numbers(content, "TemporalPositionIndex") + _numbers(content, "DimensionIndexValues"),
        spacing=spacing if all(step > 0 for step in spacing) else (),
        rescale=item("PixelValueTransformationSequence"),
    )


@lru_cache(256)
def _facing(cosines: tuple[float, ...]) -> Facing | None:
    if not cosines:
        return None
    along_row, down_column = np.reshape(cosines, (2, 3))
    normal = np.cross(along_row, down_column)
    # Some anonymisers write zeros.
    if not np.isclose(np.linalg.norm(normal), 1, atol=0.1):
        return None
    steps = from_lps(np.column_stack([normal, down_column, along_row]))
    plane = plane_across(steps, 0)
    steps[:, 0] *= turn_to_plane(steps, plane)[0, 1]
    return Facing(plane, steps, turn_to_plane(steps, plane))


def _numbers(item: Any, key: str, count: int | None = None) -> tuple[float, ...]:
    """Empty where the element is absent or malformed, as the pixels may still be sound."""
    try:
        numbers = np.array(item.get(key), float).ravel()
    except TypeError, ValueError:
        return ()
    is_sound = np.isfinite(numbers).all() and count in (None, len(numbers))
    return tuple(numbers.tolist()) if is_sound else ()
