"""Which inputs explain a task's usage."""

from typing import NamedTuple

import numpy as np

from cromwatch.advice.inputs import Floats, Input, Mask
from cromwatch.advice.lines import Trend, trend, varies
from cromwatch.advice.runs import FEWEST_RUNS, Runs

WEAK_CORRELATION = 0.3
# Steeper than this, a small file merely goes with usage, and an unusual one would ask for terabytes.
STEEPEST_SLOPE = 200
MOST_PREDICTORS, MOST_CANDIDATES = 3, 8
SMALLEST_RISE_GIB = 0.25  # a formula's own step


class Driver(NamedTuple):
    """The weighted sum of inputs that explains usage."""

    inputs: list[Input]
    weights: Floats  # the largest is 1
    gib: Floats
    line: Trend


def best_driver(runs: Runs, y: Floats, rows: Mask) -> Driver | None:
    """Adds inputs to a sum for as long as each one clearly explains more."""
    rows = rows & ~np.isnan(y)
    enough = max(FEWEST_RUNS, rows.sum() / 2)
    readings: dict[str, Floats] = {}
    for each in runs.inputs.values():
        if each.form and len(readings) < MOST_CANDIDATES:
            values = each.reading() * each.gib_per_reading(rows)
            if (known := rows & ~np.isnan(values)).sum() >= enough and varies(values[known]):
                readings[each.name] = values

    def driver(inputs: list[Input]) -> Driver | None:
        columns = np.column_stack([readings[each.name] for each in inputs])
        known = rows & ~np.isnan(columns).any(axis=1)
        if known.sum() < enough:
            return None
        weights = _weights(columns[known], y[known])
        gib = columns @ weights
        line = _credible_trend(gib[known], y[known])
        return line and Driver(inputs, weights, gib, line)

    best: Driver | None = None
    unused = list(readings)
    for _ in range(MOST_PREDICTORS):
        chosen = best.inputs if best else []
        options = list(filter(None, (driver([*chosen, runs.inputs[name]]) for name in unused)))
        if not options:
            break
        # An index file tracks its data file, so among near equals the largest input wins.
        top = min(_unexplained(each.line) for each in options)
        option = next(each for each in options if _unexplained(each.line) <= 1.1 * top + 0.02)
        if best and not _is_clearly_better(option.line, best.line):
            break
        best = option
        unused.remove(option.inputs[-1].name)
    return best


def _weights(columns: Floats, y: Floats) -> Floats:
    """Equal, which reads best, unless there are runs enough to show that some inputs count for more."""
    equal = np.ones(columns.shape[1])
    if len(equal) == 1 or len(np.unique(columns.sum(axis=1))) < FEWEST_RUNS * len(equal):
        return equal
    # Relative errors, or the one largest run would choose the weights.
    scale = 1 / np.maximum(y, 0.2 * np.abs(y).mean() + 1e-9)
    slopes = np.linalg.lstsq(np.column_stack([columns, np.ones(len(y))]) * scale[:, None], y * scale)[0][:-1]
    if slopes.min() <= 0:
        return equal
    weights = np.asarray(slopes / slopes.max())
    return weights if _is_clearly_better(trend(columns @ weights, y), trend(columns @ equal, y)) else equal


def _is_clearly_better(line: Trend, other: Trend) -> bool:
    return _unexplained(line) <= 0.7 * _unexplained(other) - 0.001


def _unexplained(line: Trend) -> float:
    return 1 - line.correlation**2


def _credible_trend(x: Floats, y: Floats) -> Trend | None:
    if (line := trend(x, y)).correlation < WEAK_CORRELATION:
        return None
    # Shards that share a file are one observation of its size.
    freedom = max(1, len(np.unique(x)) - 2)
    is_significant = line.correlation**2 * freedom >= 4 * _unexplained(line)
    rise = line.slope * np.ptp(x)
    matters = rise >= SMALLEST_RISE_GIB or (line.slope >= 0.01 and rise >= 0.05 * y.max())
    return line if is_significant and matters and line.slope <= STEEPEST_SLOPE else None
