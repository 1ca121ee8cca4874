"""String operations on every line of many logs at once.

CSV readers need one clean table. Logs are cut off, restarted and mixed with stderr, and three formats are
not tables at all. Here a damaged piece of text becomes NaN, and costs no more than a sound one.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cromwatch.monitoring.digits import decimals_before

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Flags = NDArray[np.bool_]
Characters = NDArray[np.uint8]

_REACH = 48  # how far any operation looks from the start or end of a piece
_MARGIN = b" " * _REACH
_WITH_EXPONENT = re.compile(rb"\d+(?:[.,]\d*)?[eE][-+]\d\d")
_CUT_OFF = b"?"
_TAB, _NEWLINE = b"\t\n"


@dataclass(frozen=True)
class Pieces:
    """At most one piece of text from each line, in the order of the lines."""

    text: Characters
    log: Indexes  # which log each piece is from
    start: Indexes
    end: Indexes

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, which: Flags | Indexes) -> "Pieces":
        return Pieces(self.text, self.log[which], self.start[which], self.end[which])

    def after(self, prefix: bytes) -> "Pieces":
        """The rest of the pieces that start with `prefix`."""
        found = self[self._matching(self.start, prefix)]
        return Pieces(self.text, found.log, found.start + len(prefix), found.end)

    def ending(self, suffix: bytes) -> "Pieces":
        return self[self._matching(self.end - len(suffix), suffix)]

    def split(self, separator: bytes) -> tuple["Pieces", "Pieces"]:
        """The text on each side of the first `separator`, one character. Both are empty without one."""
        at = self.start + (self._windows(self.start, _REACH) == ord(separator)).argmax(axis=1)
        found = (self.text[at] == ord(separator)) & (at < self.end)
        return (
            Pieces(self.text, self.log, self.start, np.where(found, at, self.start)),
            Pieces(self.text, self.log, np.where(found, at + 1, self.end), self.end),
        )

    def before(self, separator: bytes) -> "Pieces":
        return self.split(separator)[0]

    def number(self) -> Floats:
        """NaN unless the whole piece is an unsigned decimal. Some locales make awk write a decimal comma."""
        value = decimals_before(self.text, self.end, self.end - self.start)
        if len(others := np.flatnonzero(np.isnan(value))):
            value[others] = self[others]._with_exponent()
        return value

    def clock(self) -> Floats:
        """The seconds in the HH:MM:SS that ends each piece, or NaN."""
        characters = np.ascontiguousarray(self._windows(self.end - 8, 8).T)
        digits = characters[[0, 1, 3, 4, 6, 7]] - np.uint8(ord("0"))
        sound = (digits < 10).all(axis=0) & (characters[[2, 5]] == ord(":")).all(axis=0)
        hours, minutes, seconds = (digits[::2] * np.uint8(10) + digits[1::2]).astype(np.int32)
        return np.where(sound, hours * 3600 + minutes * 60 + seconds, np.nan)

    def first_clock(self) -> Floats:
        """The seconds in the HH:MM:SS around the first colon of each piece, or NaN."""
        return Pieces(self.text, self.log, self.start, self.before(b":").end + len(":MM:SS")).clock()

    def _with_exponent(self) -> Floats:
        """As awk prints large and small numbers. They are rare enough to read one by one."""
        value = np.full(len(self), np.nan)
        is_likely = (self.text.take(self.end - 4) | 0x20 == ord("e")) & (self.end - self.start <= _REACH)
        for index in np.flatnonzero(is_likely).tolist():
            piece = self.text[self.start[index] : self.end[index]].tobytes()
            if _WITH_EXPONENT.fullmatch(piece):
                value[index] = float(piece.replace(b",", b"."))
        return value

    def _matching(self, at: Indexes, expected: bytes) -> Indexes:
        likely = np.flatnonzero(self.text.take(at + len(expected) - 1) == expected[-1])
        windows = self._windows(at[likely], len(expected)).view(f"S{len(expected)}")
        return likely.compress(windows[:, 0] == expected)

    def _windows(self, at: Indexes, width: int) -> Characters:
        # Seen as overlapping records, the text gives up each window in one copy.
        records = np.ndarray(len(self.text) - width + 1, f"V{width}", self.text, strides=(1,))
        return records[at].view(np.uint8).reshape(-1, width)


@dataclass(frozen=True)
class Table:
    """Lines that have the same number of tab-separated cells."""

    lines: Pieces
    _breaks: Indexes
    _break_before: Indexes

    def __getitem__(self, which: Flags | Indexes) -> "Table":
        return Table(self.lines[which], self._breaks, self._break_before[which])

    def column(self, index: int) -> Pieces:
        start = self._breaks[index:].take(self._break_before) + 1
        end = self._breaks[index + 1 :].take(self._break_before)
        return Pieces(self.lines.text, self.lines.log, start, np.minimum(end, self.lines.end))


class Batch:
    """Logs of one dialect, joined."""

    def __init__(self, logs: Sequence[bytes]) -> None:
        self.logs = [_terminated(log) for log in logs]
        self.garbled: set[int] = set()  # the logs in which `level` could not read a number
        text = np.frombuffer(b"".join([_MARGIN, b"\n", *self.logs, _MARGIN]), np.uint8)
        self._breaks = np.flatnonzero((text == _TAB) | (text == _NEWLINE))
        self._line_breaks = np.flatnonzero(text.take(self._breaks) == _NEWLINE)
        newlines = self._breaks.take(self._line_breaks)
        log_ends = _REACH + np.cumsum([0, *map(len, self.logs)])
        log = np.repeat(np.arange(len(logs)), np.diff(newlines.searchsorted(log_ends)))
        self.lines = Pieces(text, log, newlines[:-1] + 1, _before_trailing_spaces(text, newlines[1:]))

    def table(self, columns: int) -> Table:
        return Table(self.lines, self._breaks, self._line_breaks[:-1])[np.diff(self._line_breaks) == columns]

    def level(self, pieces: Pieces) -> Floats:
        """Readings of memory or disk. One that is there but cannot be read may have been the peak."""
        values = pieces.number()
        unread = pieces[np.flatnonzero(np.isnan(values))]
        opens_as_number = (unread.text.take(unread.start) - np.uint8(ord("0")) < 10) & (
            unread.start < unread.end
        )
        is_garbled = opens_as_number & (unread.text.take(unread.end - 1) != ord(_CUT_OFF))
        self.garbled.update(unread.log[is_garbled].tolist())
        return values

    def largest(self, log: Indexes, values: Floats) -> Floats:
        """The largest of each log's values; NaN where it has none."""
        result = np.full(len(self.logs), np.nan)
        starts = np.flatnonzero(changes(log))
        result[log[starts]] = np.fmax.reduceat(values, starts)
        return result


def changes(keys: Indexes) -> Flags:
    """Which keys differ from the one before. The first does."""
    return np.concatenate([np.ones(min(len(keys), 1), bool), keys[1:] != keys[:-1]])


def _before_trailing_spaces(text: Characters, ends: Indexes) -> Indexes:
    for _ in range(_REACH):
        is_space = text.take(ends - 1) == ord(" ")
        if not is_space.any():
            break
        ends = ends - is_space
    return ends


def _terminated(log: bytes) -> bytes:
    """An unfinished last line may end in half a number, so its last cell is spoilt on purpose."""
    if b"\r" in log:
        log = log.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return log if log.endswith(b"\n") else log + _CUT_OFF + b"\n"
