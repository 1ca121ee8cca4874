"""Cells on their way to a spreadsheet, which must not run them, and back from one."""

import re
from collections.abc import Iterable

NOT_A_NUMBER = "is not a number, or has another unit than its column"

# An opening quote counts too: in an unquoted file it would swallow the cells after it.
_FORMULA = r'(?:[\t\r]|\s*[-=+@"])'
_IS_FORMULA, _HOLDS_FORMULA = re.compile(_FORMULA), re.compile(rf"\x00{_FORMULA}")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_AMOUNT = re.compile(r"\$?([^a-z]*\d(?:e[-+]?\d+)?) ?([a-z]*)")


def guarded(column: Iterable[str | None]) -> list[str]:
    """Puts an apostrophe before each text that would be run as a formula. None becomes an empty cell."""
    texts = [text or "" for text in column]
    # Few columns hold any, and one search is much quicker than one for each cell.
    if not _HOLDS_FORMULA.search("\0" + "\0".join(texts)):
        return texts
    return [f"'{text}" if _IS_FORMULA.match(text) else text for text in texts]


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _IS_FORMULA.match(cell, 1) else cell


def csv_cells(column: Iterable[str | None]) -> list[str]:
    """Guarded, and quoted where CSV needs it, so that a row is its cells joined by commas."""
    texts = guarded(column)
    if not _NEEDS_QUOTES.search("".join(texts)):
        return texts
    return ['"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text for text in texts]


def without_unit(cell: str, heading: str) -> str:
    """Drops a dollar sign, or the unit that the heading ends with: `4 GiB` is 4 under `memory (GB)`."""
    if match := _AMOUNT.fullmatch(cell.lower()):
        last_word = re.sub(r".*[^a-z]", "", heading.lower().rstrip(")"))
        if last_word.startswith(match[2].replace("ib", "b")):
            return match[1]
    return cell
