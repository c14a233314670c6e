"""What a run recorded as it trained: the curves in `history.csv`, and the heat maps in `gradcam/`."""

import json
from dataclasses import dataclass

from PIL import Image

from fibonet.errors import FibonetError
from fibonet.runs.folder import RunFolder
from fibonet.storage import write_json, write_picture
from fibonet.tables import read_table

# For each column, its value by epoch.
Curves = dict[str, dict[int, float]]


def read_curves(run: RunFolder) -> list[Curves]:
    """One set for a network, one for each run of a series, and none where nothing was trained by epochs."""
    found = []
    for file in (member.history for member in list(run.members.values()) or [run]):
        if not file.is_file():
            continue
        table = read_table(file, {"epoch": ()}, required=("epoch",))
        try:
            found.append(
                {
                    name: {
                        int(table.rows[line]["epoch"]): float(cell) for line, cell in cells.items() if cell
                    }
                    for name, cells in table.others.items()
                }
            )
        except ValueError as error:
            raise FibonetError(f"{file} holds a cell that is not a number. Restore or remove it.") from error
    return found


@dataclass(frozen=True)
class HeatHistory:
    """Each row is a PNG with one square for each of `labels`."""

    labels: list[str]
    method: str
    rows: dict[str, bytes]


def save_heat(
    run: RunFolder,
    epoch: int,
    labels: list[str],
    method: str,
    scans: Image.Image,
    maps: Image.Image,
    outlines: Image.Image | None,
) -> None:
    """Each epoch keeps its `maps`. Of the `outlines`, only the latest are kept."""
    # Rows of other scans, from before the settings changed, would stand under the wrong ones.
    if (stored := read_heat(run)) is None or (stored.labels, stored.method) != (labels, method):
        for file in run.heat.glob("epoch-*.png"):
            file.unlink()
    write_picture(run.heat / "scans.png", scans)
    write_picture(run.heat / f"epoch-{epoch:04}.png", maps)
    if outlines:
        write_picture(run.heat / "outlines.png", outlines)
    else:
        (run.heat / "outlines.png").unlink(missing_ok=True)
    write_json(run.heat / "legend.json", {"labels": labels, "method": method})


def read_heat(run: RunFolder) -> HeatHistory | None:
    """None where nothing was drawn, or where the user has since cleared part of it away."""
    try:
        rows = {"Scan": (run.heat / "scans.png").read_bytes()}
        for file in sorted(run.heat.glob("epoch-*.png")):
            rows[f"Epoch {file.stem.removeprefix('epoch-').lstrip('0')}"] = file.read_bytes()
        if (outlines := run.heat / "outlines.png").is_file():
            rows["Outlines"] = outlines.read_bytes()
        return HeatHistory(**json.loads((run.heat / "legend.json").read_bytes()), rows=rows)
    except FileNotFoundError, ValueError, TypeError:
        return None
