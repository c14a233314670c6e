"""The one rule for copies: plain ones by their thumbnails, altered ones by registration or by their names."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fibonet.data.grouping.altered_copies import altered_across, altered_within
from fibonet.data.grouping.copy_names import source_names
from fibonet.data.grouping.plain_copies import plain_pairs, plain_pairs_across
from fibonet.data.grouping.previews import Previews
from fibonet.data.grouping.similarity import Indices, joined, joined_by, numbered
from fibonet.data.manifests.manifest import Scan


class Copies(NamedTuple):
    """For each image, the number of its set: of all copies, of plain ones, and of upright plain ones."""

    sets: Indices
    plain_sets: Indices
    upright_sets: Indices


def find_copies(previews: Previews, scans: Sequence[Scan] = ()) -> Copies:
    """Without `scans`, by the pixels alone."""
    found = previews.cached("copies", [], "<i4", lambda: np.array(_copies_by_pixels(previews)))
    copies = Copies(*found.astype(np.intp).reshape(len(Copies._fields), -1))
    names = [] if previews.by_earlier_rule else source_names(scans)
    if named := [row for row, name in enumerate(names) if name]:
        sources = numbered([names[row] for row in named])
        return copies._replace(sets=joined_by(copies.sets, np.array(named), sources))
    return copies


def copies_across(ours: Previews, theirs: Previews) -> tuple[Indices, Indices]:
    """For each of our images a copy among theirs, and for each of theirs one among ours; or -1."""
    (our_rows, our_places), (their_rows, their_places) = ours.distinct, theirs.distinct
    altered = altered_across(
        ours.heads_of(our_rows),
        ours.landmarks[our_rows],
        theirs.landmarks[their_rows],
        theirs.heads_of(their_rows),
    )
    plain = plain_pairs_across(ours.unframed[our_rows], theirs.unframed[their_rows])
    of_ours, of_theirs = np.full(len(our_rows), -1), np.full(len(their_rows), -1)
    # The plain ones last, as they are the closer.
    for first, second in (altered.T, *plain):
        of_ours[first], of_theirs[second] = their_rows[second], our_rows[first]
    return of_ours[our_places], of_theirs[their_places]


def _copies_by_pixels(previews: Previews) -> Copies:
    rows, places = previews.distinct
    plain_sets = upright_sets = np.arange(len(rows))
    for first, second, upright in plain_pairs(previews.unframed[rows], previews.by_earlier_rule):
        plain_sets = joined(plain_sets, first, second)
        upright_sets = joined(upright_sets, first[upright], second[upright])
    sets = plain_sets
    if not previews.by_earlier_rule:
        sets = joined(sets, *altered_within(previews.heads_of(rows), previews.landmarks[rows], sets).T)
    return Copies(sets[places], plain_sets[places], upright_sets[places])
