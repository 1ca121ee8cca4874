"""A task's attempts as CSV."""

from itertools import groupby
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cromwatch.report.figures import dates
from cromwatch.rows import PHASE_COLUMNS
from cromwatch.spreadsheet import csv_cells

COLUMNS = (
    *("root_workflow_id", "workflow_id", "workflow", "task", "shard", "attempt", "backend", "job_id"),
    *("ended_at", "status", "failure_cause", "cache_hit", "cpu_request", "memory_request_bytes"),
    *("disk_request_bytes", "input_bytes", "run_seconds", "cpu_mean_cores", "cpu_p95_cores"),
    *("memory_peak_bytes", "disk_peak_bytes", "cost_usd", "wasted_usd", "usage_source", "usage_problem"),
    *PHASE_COLUMNS,
)
ROWS_AT_ONCE = 10_000


def attempts_csv(history: pd.DataFrame) -> bytes:
    """Written by column: the csv module's cost for each cell was most of the time spent on a page."""
    # Without the byte-order mark, Excel guesses another encoding.
    parts = [f"{','.join(COLUMNS)}\r\n".encode("utf-8-sig")]
    columns = {name: history[name].to_numpy() for name in COLUMNS}
    for start in range(0, len(history), ROWS_AT_ONCE):
        parts.append(_lines({name: values[start : start + ROWS_AT_ONCE] for name, values in columns.items()}))
    return b"".join(parts)


def _lines(columns: dict[str, NDArray[Any]]) -> bytes:
    """Many columns hold one value. Each stretch of those is written once, and repeated."""
    count = len(columns["task"])
    stretches: list[list[str]] = []
    for is_constant, names in groupby(columns, key=lambda name: _is_constant(columns[name])):
        if is_constant:
            stretches.append([",".join(_cells(name, columns[name][:1])[0] for name in names)] * count)
        else:
            stretches += (_cells(name, columns[name]) for name in names)
    return "\r\n".join([*map(",".join, zip(*stretches, strict=True)), ""]).encode()


def _is_constant(values: NDArray[Any]) -> bool:
    if values.dtype == object:
        return bool(values[0] == values[-1] and values.tolist().count(values[0]) == len(values))
    return bool((values == values[0]).all() or np.isnan(values).all())


def _cells(name: str, values: NDArray[Any]) -> list[str]:
    if name == "ended_at":
        return [text and f"{text}Z" for text in dates(values)]
    if values.dtype == object:
        texts = values.tolist()
        distinct = dict.fromkeys(texts)
        return list(map(dict(zip(distinct, csv_cells(distinct), strict=True)).__getitem__, texts))
    numbers = msgspec.json.encode(values.astype(float).round(8 if name.endswith("_usd") else 3).tolist())
    return f"{numbers.decode()[1:-1]},".replace(".0,", ",").replace("null", "").split(",")[:-1]
