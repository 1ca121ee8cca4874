"""Accounting files as blocks of lines."""

import csv
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast

from cromwatch.errors import BadInput

BLOCK_CHARACTERS = 2**21
LONGEST_LINE = 16 * 2**20
SEPARATORS = "|,;\t"

csv.field_size_limit(LONGEST_LINE)  # an LSF record holds the job's whole script


class Block(NamedTuple):
    first_line: int
    lines: list[str]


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
            rest = text.readline(LONGEST_LINE)
            lines = (content + rest).removesuffix("\n").split("\n")
            if len(rest) == LONGEST_LINE:
                raise BadInput(
                    f"{name} line {first_line + len(lines) - 1} is over {LONGEST_LINE >> 20} MiB long"
                )
            yield Block(first_line, lines)
            first_line += len(lines)


def is_blank(line: str) -> bool:
    return not line.strip(' "' + SEPARATORS) or line.lstrip().startswith("#")
