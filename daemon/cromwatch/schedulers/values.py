"""Columns of text as columns of numbers. A blank is NaN, and text that cannot be read is UNREADABLE."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from math import inf, isfinite, nan
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cromwatch.errors import BadInput
from cromwatch.model import DAY
from cromwatch.schedulers.delimited import column_key
from cromwatch.schedulers.jobs import EARLIEST_MOMENT, Flags, Floats, Integers, Jobs, ReadOptions
from cromwatch.schedulers.table import Column, Table
from cromwatch.spreadsheet import without_unit

UNREADABLE = -inf
UNIT_BYTES = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40, "P": 2**50}

_BLANKS = {"", "none", "unknown", "n/a", "na", "nan", "null", "-", "invalid"}
_SIZE = re.compile(r"(\d++\.?\d*+(?:E[-+]?\d\d?)?) ?([KMGTP]?)(?:I?B)?")
_DURATION = re.compile(r"(?:(\d+)-|(-?\d+) days?,? )?(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)")
_YEAR_LAST = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})\b,?")
_ISO_LENGTH, _UNIX_LENGTH = len("2024-01-31T12:00:00"), len("1706702400")
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 (a wall clock)
_LAST_MOMENT = 7_258_118_400  # 2200
_QUARTER_HOUR = 900  # every zone changes its clocks on one
_REMEMBERED = 50_000


class Parser(dict[str, Any]):
    """Parses a column. Accounting repeats itself, so each distinct text is parsed once."""

    def __init__(self, parse: Callable[[str], Any], kind: type = float) -> None:
        self._parse, self._kind = parse, kind

    def __missing__(self, text: str) -> Any:
        try:
            value = self._parse(text.strip())
        except (ValueError, OverflowError):
            value = nan if text.strip().lower() in _BLANKS else UNREADABLE
        self[text] = value
        return value

    def __call__(self, column: Column) -> Any:
        if len(self) > _REMEMBERED:
            self.clear()
        texts, codes = column.distinct()
        return np.fromiter(map(self.__getitem__, texts), self._kind, len(texts))[codes]


def is_unreadable(values: Floats) -> Flags:
    unreadable: Flags = values == UNREADABLE
    return unreadable


def known(values: Floats) -> Floats:
    """For figures that a job can be costed without."""
    return np.where(values >= 0, values, nan)


def number(text: str) -> float:
    value = float(text)
    if not isfinite(value) or "_" in text:
        raise ValueError(text)
    return value


class Numbers:
    """Parses a CSV file's columns of numbers. Semicolons between the cells allow decimal commas."""

    def __init__(self) -> None:
        self._parsers: dict[tuple[str, str], Parser] = {}

    def __call__(self, table: Table, heading: str) -> Floats:
        if (key := (heading, table.separator)) not in self._parsers:
            self._parsers[key] = Parser(partial(_cell_number, *key))
        numbers: Floats = self._parsers[key](table.column(column_key(heading)))
        return numbers


def _cell_number(heading: str, separator: str, text: str) -> float:
    if separator == ";" and "," in text:
        text = text.replace(".", "").replace(",", ".")
    try:
        return number(text)
    except ValueError:
        return number(without_unit(text, heading))


def size(text: str) -> float:
    """A number with an optional binary K, M, G, T or P. Slurm writes large counts this way too."""
    if text[-1:] in UNIT_BYTES and text[:-1].isdigit():  # nearly always, and quicker than the pattern
        return float(text[:-1]) * UNIT_BYTES[text[-1]]
    if not (match := _SIZE.fullmatch(text.upper())):
        raise ValueError(text)
    return float(match[1]) * UNIT_BYTES[match[2]]


def duration(text: str) -> float:
    """Seconds, from [D-][H:]M:S, Python's `-1 day, 23:59:21`, or a plain number."""
    if not (match := _DURATION.fullmatch(text)):
        return number(text)
    days, python_days, hours, minutes, seconds = match.groups("0")
    whole_minutes = (int(days) + int(python_days)) * 1440 + int(hours) * 60 + int(minutes)
    return whole_minutes * 60 + float(seconds.replace(",", "."))


class Moments:
    """Parses a column of timestamps or Unix times. 0 and -1 are missing."""

    def __init__(self, options: ReadOptions) -> None:
        self._zone, self._date_order = options.timezone, options.date_order
        self._parser = Parser(self._moment)

    def __call__(self, column: Column, lines: Integers) -> Floats:
        moments, done = np.empty(len(column)), np.zeros(len(column), dtype=bool)
        for length, parse in ((_ISO_LENGTH, self._iso_column), (_UNIX_LENGTH, _unix_column)):
            rows = column.lengths == length
            # One odd value sends its block the slow way, where it alone fails.
            with suppress(ValueError, Warning):
                moments[rows] = parse(column.take(rows).leading_bytes(length))
                done |= rows
        if not done.all():
            try:
                moments[~done] = self._parser(column.take(~done))
            except _AmbiguousDate as error:
                line = lines[[text.strip() for text in column.texts()].index(error.args[0])]
                raise BadInput(
                    f"line {line}: in dates such as {error.args[0]!r}, either the day or the month may come "
                    "first. Give --date-order dmy or mdy, or write them as YYYY-MM-DDTHH:MM:SS"
                ) from None
        return moments

    def _iso_column(self, texts: NDArray[np.bytes_]) -> Floats:
        with warnings.catch_warnings(action="error"):  # numpy only warns that it drops an offset
            wall_clock: Floats = texts.astype("datetime64[s]").astype(np.int64).astype(float)
        if self._zone is UTC:
            return wall_clock
        moments: Floats = wall_clock - _by_quarter_hour(wall_clock, self._offset_at_wall_clock)
        return moments

    def _offset_at_wall_clock(self, seconds: float) -> float:
        return _offset_seconds((_EPOCH + timedelta(seconds=seconds)).replace(tzinfo=self._zone))

    def _moment(self, text: str) -> float:
        if text.lstrip("-").replace(".", "", 1).isdigit():
            return float(text) if float(text) > 0 else nan
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = self._spelt_moment(text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp()

    def _spelt_moment(self, text: str) -> datetime:
        if match := _YEAR_LAST.match(text):
            first, separator, second, year = match.groups()
            order = self._date_order or ("dmy" if separator == "." else None)
            if order is None:
                raise _AmbiguousDate(text)
            day, month = (first, second) if order == "dmy" else (second, first)
            if int(month) > 12:
                raise ValueError(text)
            text = f"{year.rjust(3, '0').rjust(4, '2')}-{month}-{day}{text[match.end() :]}"
        # Without a year or a time of day, pandas would make one up.
        if len(text) > 60 or ":" not in text or not re.search(r"\d{4}", text):
            raise ValueError(text)
        return pd.Timestamp(text).to_pydatetime(warn=False)


class _AmbiguousDate(Exception):
    pass


def resolve_repeated_hour(jobs: Jobs, zone: tzinfo) -> None:
    """When clocks go back, a local time names two moments. Takes the pair that agrees with the run time."""
    if zone is UTC:
        return

    def repeat_seconds(seconds: float) -> float:
        local = datetime.fromtimestamp(seconds, zone)
        return _offset_seconds(local) - _offset_seconds(local.replace(fold=1))

    start_shift, end_shift = (
        _by_quarter_hour(each, repeat_seconds) for each in (jobs.started, jobs.finished)
    )
    with np.errstate(invalid="ignore"):
        excess = jobs.finished - jobs.started - jobs.run_seconds
        later = (np.abs(excess - start_shift) < np.abs(excess)) | (jobs.started < jobs.submitted)
        jobs.started = jobs.started + np.where(later, start_shift, 0)
        too_short = jobs.finished - jobs.started < np.fmax(jobs.run_seconds - end_shift / 2, 0)
    jobs.finished = jobs.finished + np.where(too_short, end_shift, 0)


def _unix_column(texts: NDArray[np.bytes_]) -> Floats:
    return texts.astype(np.int64).astype(float)


def _offset_seconds(moment: datetime) -> float:
    return (moment.utcoffset() or timedelta()).total_seconds()


def _by_quarter_hour(seconds: Floats, function: Callable[[float], float]) -> Floats:
    sane = np.nan_to_num(seconds).clip(EARLIEST_MOMENT - DAY, _LAST_MOMENT)
    quarters, rows = np.unique(sane // _QUARTER_HOUR, return_inverse=True)
    return np.array([function(quarter * _QUARTER_HOUR) for quarter in quarters.tolist()], dtype=float)[rows]
