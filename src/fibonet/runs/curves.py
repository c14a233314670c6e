"""The learning curves that a run's `history.csv` holds."""

from fibonet.errors import FibonetError
from fibonet.runs.folder import RunFolder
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
