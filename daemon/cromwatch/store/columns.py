"""Flat attempt rows to and from what SQLite holds."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from cromwatch.rows import COLUMN_TYPES, COLUMNS

COLUMN_LIST = ", ".join(f"attempt_rows.{name}" for name in COLUMNS)

# The columns that hold JSON.
DECODERS: dict[str, Callable[[str], Any]] = {
    name: msgspec.json.Decoder(COLUMN_TYPES[name]).decode for name in ("inputs", "other_disks")
}
_DECODER_AT = {COLUMNS.index(name): decode for name, decode in DECODERS.items()}


def to_sql(row: Sequence[Any]) -> list[Any]:
    # SQLite stores NaN as NULL, and sqlite3 binds it ten times as fast as None.
    values = [math.nan if value is None else value for value in row]
    for index in _DECODER_AT:
        values[index] = msgspec.json.encode(values[index]).decode()
    return values


def from_sql(row: Sequence[Any]) -> list[Any]:
    values = list(row)
    for index, decode in _DECODER_AT.items():
        values[index] = decode(values[index])
    return values
