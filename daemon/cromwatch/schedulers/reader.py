"""What a scheduler's module declares. `cromwatch cost` makes its command from this."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cromwatch.schedulers.jobs import Jobs, ReadLog, ReadOptions


class Option(NamedTuple):
    flag: str
    help: str
    takes: type[Path] | type[float] | Sequence[str] = Path  # a path, an amount of GiB, or one of some words


class Query(NamedTuple):
    """How to ask the scheduler itself."""

    program: str
    saved_as: Option
    command: Callable[[ReadOptions, float | None, float | None], Sequence[str]]  # for a start and an end


@dataclass(frozen=True)
class Reader:
    summary: str
    read: Callable[[Path, ReadOptions, ReadLog], Iterator[Jobs]]
    expected: str  # for the message about a file with no usable job
    source: Option
    options: Mapping[str, Option] = field(default_factory=dict)  # by the field of ReadOptions that each sets
    query: Query | None = None
