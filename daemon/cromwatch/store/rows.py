"""Flat attempt rows to and from what SQLite holds."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from cromwatch.frames import COLUMN_TYPES, COLUMNS

COLUMN_LIST = ", ".join(f"attempt_rows.{name}" for name in COLUMNS)

# The columns that hold JSON.
DECODERS: dict[str, Callable[[str], Any]] = {
    name: msgspec.json.Decoder(COLUMN_TYPES[name]).decode for name in ("inputs", "other_disks")
}
_DECODER_AT = {COLUMNS.index(name): decode for name, decode in DECODERS.items()}


def to_sql(row: Sequence[Any]) -> list[Any]:
    values = list(row)
    for index in _DECODER_AT:
        values[index] = msgspec.json.encode(values[index]).decode()
    return values


def from_sql(row: Sequence[Any]) -> list[Any]:
    values = list(row)
    for index, decode in _DECODER_AT.items():
        values[index] = decode(values[index])
    return values
