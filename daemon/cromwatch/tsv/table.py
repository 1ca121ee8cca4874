"""A report's cells, as Pumbaa wrote them or as a spreadsheet saved them again."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from cromwatch.errors import BadInput
from cromwatch.spreadsheet import NOT_A_NUMBER, unguarded, without_unit
from cromwatch.tsv import columns

MAX_LINES = 500_000
HEADER_WITHIN_LINES = 50
_SEPARATORS = "\t;,|"
_NEEDED = ("task_name", "memory_peak_mb")
_SUMMARIES = ("total", "totals", "grand_total", "subtotal", "sum", "average", "mean")
_BLANKS = ("", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none")
_LARGEST = 2**60

_DECORATION = re.compile(r"[\s'\u2019%]")
# Numbers that only one choice of decimal mark can explain.
_PROOF = (
    r"-?(?:[\d{group}]*\d{mark}(?:\d{{1,2}}|\d{{4,}}|\d+[eE][-+]?\d+)"
    r"|(?:0|\d{{4,}}|\d+{group}[\d{group}]+){mark}\d+|\d+(?:{group}\d{{3}}){{2,}})"
)
_FORM = r"[-+]?(?:\d*|\d{{1,3}}(?:{group}\d{{2,3}})*{group}\d{{3}})(?:{mark}\d*)?(?:[eE][-+]?\d+)?"
_GROUPING = {".": ",", ",": "."}
_PROOFS, _FORMS = (
    {mark: re.compile(text.format(mark=f"\\{mark}", group=f"\\{group}")) for mark, group in _GROUPING.items()}
    for text in (_PROOF, _FORM)
)


class BadRow(Exception):
    """The message names the column, and the value only where it is a number."""


@dataclass
class Row:
    cells: dict[str, str]
    decimal_mark: str | None  # None where nothing in the file settles it

    def text(self, name: str) -> str | None:
        return unguarded(self.cells.get(name, "")) or None

    def number(self, name: str, least: int = 0) -> float | None:
        cell = _plain(self.cells.get(name, ""))
        if cell.lower() in _BLANKS:
            return None
        if cell[-1].isalpha():
            cell = without_unit(cell, name)
        marks = [mark for mark in self.decimal_mark or ".," if _FORMS[mark].fullmatch(cell[:100])]
        try:
            readings = {float(cell.replace(_GROUPING[mark], "").replace(mark, ".")) for mark in marks}
        except ValueError:
            readings = set()
        if len(readings) > 1:
            raise BadRow(
                f"{name} {cell} could hold a decimal or a thousands mark: save it without the latter"
            )
        if not readings:
            raise BadRow(f"{name} {NOT_A_NUMBER}")
        if not least <= (number := readings.pop()) < _LARGEST:
            raise BadRow(f"{name} {number:g} is out of range")
        return number

    def restored(self, name: str, number: int, unit: int) -> int:
        """A whole number of units, where a spreadsheet has shortened just that, as in 1.07374E+11."""
        mantissa, is_shortened, _ = self.cells[name].lower().partition("e")
        decimals, nearest = sum(map(str.isdigit, mantissa[:30])) - 1, round(number / unit) * unit
        return nearest if is_shortened and float(f"{nearest:.{max(decimals, 0)}e}") == number else number


class Table:
    def __init__(self, text: str) -> None:
        if max(text.count("\n"), text.count("\r")) > MAX_LINES:
            raise BadInput(f"the report is over the limit of {MAX_LINES:,} lines")
        self._lines = re.split(r"\r\n|\r|\n", text)
        self._first, self._separator, self.names = self._header()
        self._decimal_mark = self._settle_decimal_mark()

    def lines(self) -> Iterator[tuple[int, str]]:
        """The numbered lines below the header that hold something."""
        for number, line in enumerate(self._lines[self._first :], self._first + 1):
            if line.strip(f' "{self._separator}'):
                yield number, line

    def row(self, line: str) -> Row | None:
        """None for a header that is repeated where reports were joined."""
        cells = _split(line, self._separator)
        row = Row(dict(zip(self.names, cells, strict=False)), self._decimal_mark)
        if _name(row.cells.get("task_name", "")) == "task_name":
            return None
        if any(cells[len(self.names) :]):
            raise BadRow("it has more cells than the header")
        if row.cells.get("inputs_json") == "" and _name(row.cells.get("task_name", "")) in _SUMMARIES:
            raise BadRow("it sums up other rows")
        # Editors trim the tabs before empty cells. A row that lacks more has been cut off.
        lacking = self.names[len(cells) :]
        is_ours = any(map(row.cells.get, ("workflow", "status")))
        if any(name in columns.PUMBAA[:-1] for name in lacking) or (is_ours and columns.ROOT in lacking):
            raise BadRow("it has fewer cells than the header")
        return row

    def _header(self) -> tuple[int, str, list[str]]:
        for number, line in enumerate(islice(self._lines, HEADER_WITHIN_LINES), 1):
            for separator in _SEPARATORS:
                names = [_name(cell) for cell in _split(line[:10_000], separator)]
                if all(name in names for name in _NEEDED):
                    if twice := [name for name in columns.PUMBAA if names.count(name) > 1]:
                        raise BadInput(f"the header on line {number} has two columns named {twice[0]}")
                    return number, separator, names
        raise BadInput(f"not a TSV report: no header in UTF-8 names the columns {' and '.join(_NEEDED)}")

    def _settle_decimal_mark(self) -> str | None:
        proven: set[str] = set()
        for _, line in self.lines():
            for cell in map(_plain, _split(line, self._separator)):
                if len(cell) < 40 and not cell.isdigit():
                    proven.update(mark for mark, proof in _PROOFS.items() if proof.fullmatch(cell))
        return proven.pop() if len(proven) == 1 else None


def _split(line: str, separator: str) -> list[str]:
    # Line by line: reports are unquoted, so a stray quote in `error` must not swallow the next rows.
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:  # a cell too long for the csv module, which no spreadsheet has held either
        return [cell.strip() for cell in line.split(separator)]


def _name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip("#\ufeff ").lower())


def _plain(cell: str) -> str:
    return _DECORATION.sub("", cell).replace("\u2212", "-")
