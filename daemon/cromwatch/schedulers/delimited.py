"""Lines with a separator as records, whatever a spreadsheet or a person has put around them."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cromwatch.errors import BadInput
from cromwatch.schedulers.jobs import COMMENTED_OUT, Integers, ReadLog
from cromwatch.schedulers.table import Table, plain_row
from cromwatch.schedulers.text import SEPARATORS, Block, blocks, is_blank

HEADER_WITHIN_LINES = 200
MOST_LINES_IN_A_RECORD = 100


class Rows(NamedTuple):
    """Records that each have exactly the layout's fields, and no quoting."""

    lines: Integers
    texts: list[str]


def column_key(name: str) -> str:
    """Letter case, spaces and punctuation in a header do not matter."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


@dataclass(frozen=True)
class Layout:
    separator: str
    names: Sequence[str]  # as column keys
    quoted: bool = True
    # Given a row of the wrong width, returns it at the right one, or None.
    mend: Callable[[list[str]], list[str] | None] = lambda cells: None

    def cells(self, record: str) -> list[str]:
        return _split(record, self.separator) if self.quoted else record.split(self.separator)

    def split(self, record: str) -> list[str] | None:
        """The record's cells, if they can be made to fit."""
        width = len(self.names)
        if self.quoted and record.count('"') % 2 and re.search(f'(^|[{self.separator}]) *"', record):
            return None
        cells = self.cells(record)
        if len(cells) == width:
            return cells
        if mended := self.mend(cells):
            return mended
        if len(cells) > width:
            return None if any(cells[width:]) else cells[:width]
        # Only unnamed columns may be missing: anything else could be a record that was cut short.
        return None if any(self.names[len(cells) :]) else cells + [""] * (width - len(cells))


def find_header(block: Block, is_header: Callable[[list[str]], bool]) -> tuple[int, str, list[str]] | None:
    """The header's place in the block, its separator and its column keys. Lines above it are a title."""
    for index, line in enumerate(block.lines[:HEADER_WITHIN_LINES]):
        for separator in SEPARATORS:
            if is_header(names := [column_key(name) for name in _split(line[:100_000], separator)]):
                return index, separator, names
    return None


def csv_tables(path: Path, needed: Sequence[str], log: ReadLog) -> Iterator[Table]:
    """The records under a header that names these columns."""
    log.reading(path)
    rest, keys = blocks(path), set(map(column_key, needed))
    first = next(rest, Block(1, []))
    expected = f"Expected UTF-8 text with the columns {', '.join(needed)}"
    if not (
        found := find_header(first, lambda names: len(keys.intersection(names)) > min(len(keys) // 2, 2))
    ):
        raise BadInput(f"{path.name} has no header. {expected}")
    index, separator, names = found
    if missing := [name for name in needed if column_key(name) not in names]:
        raise BadInput(f"{path.name} has no column {', '.join(missing)}. {expected}")
    below = Block(index + 2, first.lines[index + 1 :])
    for rows in plain_rows(chain([below], rest), Layout(separator, names), log, first.lines[index]):
        yield Table(names, separator, *rows)


def plain_rows(source: Iterator[Block], layout: Layout, log: ReadLog, header: str = "") -> Iterator[Rows]:
    """Ignores blank rows, remarks and repeats of the header, and logs rows that do not fit the layout."""
    width, separator = len(layout.names), layout.separator
    empty_row = separator * (width - 1)
    # Any later header holds this name too, whatever its order.
    header_mark = next(filter(None, map(str.strip, _split(header, separator))), "")
    held: list[str] = []
    following = next(source, None)
    while block := following:
        following = next(source, None)
        lines, first_line = held + block.lines, block.first_line - len(held)
        plain = np.fromiter(map(str.count, lines, repeat(separator)), int, len(lines)) == width - 1
        plain &= ~np.fromiter(map(str.startswith, lines, repeat(("#", empty_row))), bool, len(lines))
        if header_mark:
            plain &= ~np.fromiter(map(str.__contains__, lines, repeat(header_mark)), bool, len(lines))
        if layout.quoted:
            plain &= ~np.fromiter(map(str.__contains__, lines, repeat('"')), bool, len(lines))

        odd_rows: dict[int, list[str]] = {}
        resume, held = 0, []
        for index in np.flatnonzero(~plain).tolist():
            if index < resume:
                continue
            line, number = lines[index], first_line + index
            if is_blank(line):
                # It may be a job whose first field begins with #.
                if line.count(separator) == width - 1 and re.search(r"\d{4}", line):
                    log.skip(number, "", COMMENTED_OUT)
                continue
            if header_mark and header_mark in line and _repeats_header(line, number, layout, log):
                continue
            cells, resume = _record_at(index, lines, layout)
            if cells:
                odd_rows[index] = cells
                plain[index:resume] = False
            elif following and len(lines) - index < MOST_LINES_IN_A_RECORD:
                held, plain[index:] = lines[index:], False  # it may go on in the next block
                break
            else:
                log.skip(number, "", f"not a record of {width} fields")

        for index, cells in odd_rows.items():
            plain[index], lines[index] = True, plain_row(cells, separator)
        if plain.any():
            yield Rows(np.flatnonzero(plain) + first_line, list(compress(lines, plain.tolist())))


def _repeats_header(line: str, number: int, layout: Layout, log: ReadLog) -> bool:
    """Refuses a header of other columns, whose rows would be read as the wrong fields."""
    names, own = (
        [key for key in map(column_key, cells) if key] for cells in (layout.cells(line), layout.names)
    )
    if names != own and len(set(names) & set(own)) > 2:
        raise BadInput(
            f"{log.source} line {number} is a second header, with other columns or another order. "
            "Export every part with the same columns"
        )
    return names == own


def _record_at(index: int, lines: list[str], layout: Layout) -> tuple[list[str] | None, int]:
    """The record that starts on this line, which may hold line breaks, and the line after it."""
    record = lines[index]
    if cells := layout.split(record):
        return cells, index + 1
    for end in range(index + 1, min(index + MOST_LINES_IN_A_RECORD, len(lines))):
        is_open = record.count('"') % 2 if layout.quoted else 0 < record.count("|") < len(layout.names) - 1
        closes_quote = layout.quoted and lines[end].count('"') % 2
        if not is_open or (not closes_quote and layout.split(lines[end])):
            break
        record += "\n" + lines[end]
        if cells := layout.split(record):
            return cells, end + 1
    return None, index + 1


def _split(record: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([record], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
