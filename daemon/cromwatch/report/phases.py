"""The phases of an attempt, as pages name them."""

from typing import NamedTuple

from cromwatch.rows import PHASE_COLUMNS


class Phase(NamedTuple):
    name: str
    colour: str  # a CSS variable


def _phase(column: str) -> Phase:
    key = column.removesuffix("_seconds")
    name = "PreparingJob" if key == "preparing" else key.replace("_", " ").capitalize()
    return Phase(name, f"phase-{key.replace('_', '-')}")


PHASES = tuple(map(_phase, PHASE_COLUMNS))
PREPARING = PHASE_COLUMNS.index("preparing_seconds")
UNRECORDED = Phase("Not recorded", "phase-unrecorded")
