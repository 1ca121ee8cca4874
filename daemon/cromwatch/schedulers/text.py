"""Accounting files as blocks of lines, and lines with a separator as records."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, compress, repeat
from pathlib import Path
from typing import IO, NamedTuple, cast

import numpy as np

from cromwatch.errors import BadInput
from cromwatch.schedulers.jobs import COMMENTED_OUT, Integers, ReadLog
from cromwatch.schedulers.table import Table, plain_row

BLOCK_CHARACTERS = 2**21
LONGEST_LINE = 16 * 2**20
HEADER_WITHIN_LINES = 200
MOST_LINES_IN_A_RECORD = 100
SEPARATORS = "|,;\t"

csv.field_size_limit(LONGEST_LINE)  # an LSF record holds the job's whole script


class Block(NamedTuple):
    first_line: int
    lines: list[str]


class Rows(NamedTuple):
    """Records that each have exactly the layout's fields, and no quoting."""

    lines: Integers
    texts: list[str]


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked if it is gzipped."""
    try:
        with path.open("rb") as file:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def blocks(path: Path) -> Iterator[Block]:
    with opened(path) as file:
        yield from blocks_of(file, path.name)


def blocks_of(file: IO[bytes], name: str) -> Iterator[Block]:
    first_line = 1
    with io.TextIOWrapper(file, "utf-8-sig", "replace") as text:
        while content := text.read(BLOCK_CHARACTERS):
            if first_line == 1 and content.startswith("\ufffd\ufffd") and "\0" in content[:4]:
                raise BadInput(f"{name} is UTF-16 text: save it as UTF-8")
            rest = text.readline(LONGEST_LINE)
            lines = (content + rest).removesuffix("\n").split("\n")
            if len(rest) == LONGEST_LINE:
                raise BadInput(
                    f"{name} line {first_line + len(lines) - 1} is over {LONGEST_LINE >> 20} MiB long"
                )
            yield Block(first_line, lines)
            first_line += len(lines)


def column_key(name: str) -> str:
    """Letter case, spaces and punctuation in a header do not matter."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def is_blank(line: str) -> bool:
    return not line.strip(' "' + SEPARATORS) or line.lstrip().startswith("#")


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


def headed_tables(
    path: Path, is_header: Callable[[list[str]], bool], log: ReadLog
) -> tuple[str, Iterator[Table]] | None:
    """The separator and the tables of a CSV file, or None if it has no such header."""
    rest = blocks(path)
    first = next(rest, Block(1, []))
    if not (found := find_header(first, is_header)):
        return None
    index, separator, names = found
    below = Block(index + 2, first.lines[index + 1 :])
    found_rows = plain_rows(chain([below], rest), Layout(separator, names), log, first.lines[index])
    return separator, (Table(names, separator, *rows) for rows in found_rows)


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
