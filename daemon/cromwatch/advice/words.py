"""Numbers as they read in a sentence."""

from collections.abc import Sequence

from cromwatch.model import HOUR


def size(gib: float) -> str:
    """Never in TiB, since it stands beside requests in GiB."""
    if gib >= 1 or gib == 0:
        return f"{gib:,.0f} GiB" if gib >= 100 else f"{round(gib, 1):g} GiB"
    return f"{gib * 1024:.0f} MiB" if gib >= 1 / 1024 else f"{max(1, gib * 2**20):.0f} KiB"


def size_range(smallest: float, largest: float) -> str:
    return size(largest) if size(smallest) == size(largest) else f"{size(smallest)} to {size(largest)}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 2 * HOUR else f"{seconds / HOUR:,.1f} h"


def dollars(usd: float) -> str:
    if usd == 0:
        return "$0"
    sign, amount = "\N{MINUS SIGN}" if usd < 0 else "", abs(usd)
    if amount < 0.0001:
        return "$0" if sign else "<$0.0001"
    if amount < 0.0995:
        # Short runs cost fractions of a cent, and still have to be told apart.
        return f"{sign}${amount:.{3 if amount >= 0.00995 else 4}f}"
    return f"{sign}${amount:,.{0 if amount >= 99.995 else 2}f}"


def counted(count: float, noun: str = "") -> str:
    """A request for CPUs may be a fraction."""
    figure = f"{count:,g}" if count < 1e5 else f"{count:,.0f}"
    return f"{figure} {noun}{'' if count == 1 else 's'}" if noun else figure


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
