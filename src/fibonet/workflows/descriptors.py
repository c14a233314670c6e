"""`descriptors`: the eight features of BraTS label volumes."""

from pathlib import Path

from fibonet.errors import FibonetError
from fibonet.grading.cases import Cases, load_cases
from fibonet.storage import PathLike


def descriptors(
    root: PathLike,
    output: PathLike | None = None,
    labels: int | str | None = None,
    grades: PathLike | None = None,
) -> Cases:
    """`labels` names the volumes' label numbers: a BraTS year, ped2024 or decathlon."""
    target = Path(output).expanduser() if output else None
    if target and target.exists():
        raise FibonetError(f"{target} exists. Choose another --output, or remove it.")
    cases = load_cases(Path(root).expanduser(), labels, Path(grades).expanduser() if grades else None)
    if target:
        cases.save(target)
    return cases
