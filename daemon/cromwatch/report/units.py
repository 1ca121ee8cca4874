"""Numbers as people read them. Unknown is a dash, never 0."""

import math
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple, TypeGuard

from cromwatch.advice import words
from cromwatch.model import DAY, GIB, HOUR, KIB, MIB, TIB

UNKNOWN = "\N{EN DASH}"


class Unit(NamedTuple):
    size: float
    name: str


_BYTE_UNITS = (Unit(TIB, "TiB"), Unit(GIB, "GiB"), Unit(MIB, "MiB"), Unit(KIB, "KiB"), Unit(1, "B"))
_TIME_UNITS = (Unit(DAY, "d"), Unit(HOUR, "h"), Unit(60, "min"), Unit(1, "s"))


def known(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def byte_unit(largest: float) -> Unit:
    for unit in _BYTE_UNITS:
        if largest >= unit.size:
            break
    return unit


def time_unit(longest: float) -> Unit:
    """For an axis, which reads better as 90 min than as 1.5 h."""
    return next((unit for unit in _TIME_UNITS if longest >= 3 * unit.size), _TIME_UNITS[-1])


def number(value: float | None) -> str:
    """About three figures, with no trailing zeros."""
    if not known(value):
        return UNKNOWN
    if abs(value) >= 100:
        return f"{value:,.0f}"
    if 0 < value < 0.005:
        return "<0.01"
    return f"{value:.{1 if abs(value) >= 1 else 2}f}".rstrip("0").rstrip(".")


def count(value: float, noun: str = "") -> str:
    return words.counted(round(value), noun)


def cores(value: float | None) -> str:
    if not known(value):
        return UNKNOWN
    return "1 core" if number(value) == "1" else f"{number(value)} cores"


def size(value: float | None) -> str:
    if not known(value):
        return UNKNOWN
    unit = byte_unit(value)
    return f"{number(value / unit.size)} {unit.name}"


def dollars(value: float | None) -> str:
    return words.dollars(value) if known(value) else UNKNOWN


def percent(share: float | None) -> str:
    """Never rounds to none or to all."""
    if not known(share):
        return UNKNOWN
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


def duration(seconds: float | None) -> str:
    if not known(seconds):
        return UNKNOWN
    if seconds < 10:
        return f"{number(seconds)} s"
    for large, small in pairwise(_TIME_UNITS):
        if seconds >= large.size:
            whole, rest = divmod(round(seconds / small.size), round(large.size / small.size))
            return f"{whole} {large.name}" + (f" {rest} {small.name}" if rest else "")
    return f"{seconds:.0f} s"


def moment(unix_time: float | None) -> str:
    if not known(unix_time):
        return UNKNOWN
    at = datetime.fromtimestamp(unix_time, UTC)
    return f"{at.day} {at:%b %Y, %H:%M}"


def share(part: float | None, whole: float | None) -> float | None:
    return part / whole if known(part) and known(whole) and whole > 0 else None


FILTERS = {
    each.__name__: each for each in (number, count, cores, size, dollars, percent, duration, moment, share)
}
