"""From the rows of `scans.csv` to each run's means, with intervals that resample whole groups."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fibonet.evaluation.metrics import accuracy_interval, mean_interval
from fibonet.explain.faithfulness import BLANKED_SHARE, Falls
from fibonet.explain.localisation import Hit

Row = dict[str, Any]


def summarise(rows: Sequence[Row], centre: Sequence[Row]) -> dict[str, Any]:
    """`centre` has the centre guess's row for each scan that is scored on its mask."""
    localisation = _by_run(rows, Hit._fields)
    if localisation:
        localisation["centre"] = _means(centre, Hit._fields)
    paired = [row | {"fall_difference": row["fall_hottest"] - row["fall_random"]} for row in rows]
    faithfulness = _by_run(paired, (*Falls._fields, "fall_difference"))
    if faithfulness:
        faithfulness["blanked_share"] = BLANKED_SHARE
    return {"localisation": localisation, "outlines": _by_run(rows, ("dice",)), "faithfulness": faithfulness}


def _by_run(rows: Sequence[Row], scores: Sequence[str]) -> dict[str, Any] | None:
    """Over the rows that have these scores. None if there is no such row."""
    by_run = defaultdict(list)
    for row in rows:
        if scores[0] in row:
            by_run[row["run"]].append(row)
    if not by_run:
        return None
    runs = {run: _means(own, scores) for run, own in by_run.items()}
    return {"images": max(map(len, by_run.values())), "runs": runs}


def _means(rows: Sequence[Mapping[str, Any]], scores: Sequence[str]) -> dict[str, Any]:
    groups = [row["group"] for row in rows]
    means, intervals = {}, {}
    for score in scores:
        values = np.array([row[score] for row in rows])
        interval_of = accuracy_interval if values.dtype == bool else mean_interval
        means[score], intervals[score] = float(values.mean()), interval_of(values, groups)
    return {**means, "intervals": intervals}
