"""Two tables as one, where the first gives each scan's patient and the second each patient's label."""

from dataclasses import replace

from fibonet.data.manifests.ids import given, id_key
from fibonet.data.manifests.words import mostly, says_key, says_person
from fibonet.tables import Sheet, header_key


def joined(sheet: Sheet, key: str, other: Sheet) -> Sheet | None:
    """`sheet` with the columns of `other`, if a column besides its `key` names single rows of that."""
    for name, cells in sheet.columns.items():
        for other_name, ids in other.columns.items() if name != key and says_key(name) else ():
            if header_key(name) != header_key(other_name) and not all(map(says_person, (name, other_name))):
                continue
            rows = {id_key(cell): row for row, cell in enumerate(ids) if given(cell)}
            keys = list(map(id_key, cells))
            if len(rows) == len(list(filter(given, ids))) and mostly(rows.__contains__, keys):
                added = {
                    column: [values[rows[one]] if one in rows else "" for one in keys]
                    for column, values in other.columns.items()
                    if column != other_name and column not in sheet.columns
                }
                both = replace(sheet, columns=sheet.columns | added, joined=(*sheet.joined, other.file))
                return both if added else None
    return None
