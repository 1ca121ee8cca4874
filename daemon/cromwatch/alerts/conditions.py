"""What each kind of alert makes of a task's advice."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from cromwatch.advice.result import ALERT_WINDOW_DAYS, TaskAdvice, Verdict, window_name
from cromwatch.model import DAY
from cromwatch.settings import Settings

RECENT_DAYS = 7
WINDOW = window_name(ALERT_WINDOW_DAYS)


class Reading(Enum):
    LOUD = auto()  # worth a message
    PRESENT = auto()  # not worth one, and not mended
    UNCLEAR = auto()
    GONE = auto()


class Condition(NamedTuple):
    read: Callable[[TaskAdvice, Settings, float], Reading]
    firing: Callable[[TaskAdvice, float], str]
    resolved: Callable[[TaskAdvice], str]


def _read_waste(advice: TaskAdvice, settings: Settings, now: float) -> Reading:
    if advice.status is Verdict.UNKNOWN:
        return Reading.UNCLEAR
    if advice.status is not Verdict.CRITICAL:
        return Reading.PRESENT if advice.still_wasteful else Reading.GONE
    is_recent = (advice.last_ran_at or 0) >= now - RECENT_DAYS * DAY
    # Not the waste from before an earlier fix, or one run of an old WDL would fire again.
    is_costly = advice.windows[WINDOW].saving_usd > settings.alerts.min_waste_usd
    return Reading.LOUD if is_recent and is_costly and not advice.provisional else Reading.PRESENT


def _describe_waste(advice: TaskAdvice, now: float) -> str:
    totals = advice.windows[WINDOW]
    findings = [each.message for each in advice.findings if each.code.endswith("over-provisioned")]
    cost = (
        f"{advice.key} asks for far more than it uses: ${totals.saving_usd:,.2f} of the "
        f"${totals.cost_usd:,.2f} that it cost in the last {ALERT_WINDOW_DAYS} days was avoidable."
    )
    caution = "Make any -Xmx or thread count in the command fit the new request."
    return " ".join([cost, *findings, caution])


def _recent_kills(advice: TaskAdvice, now: float) -> int:
    return sum(moment >= now - RECENT_DAYS * DAY for moment in advice.out_of_memory_at)


def _read_kills(advice: TaskAdvice, settings: Settings, now: float) -> Reading:
    if _recent_kills(advice, now) >= settings.alerts.out_of_memory_workflows:
        return Reading.LOUD
    return Reading.PRESENT if advice.out_of_memory_at else Reading.GONE


def _describe_kills(advice: TaskAdvice, now: float) -> str:
    findings = [each.message for each in advice.findings if each.code == "out-of-memory"]
    kills = _recent_kills(advice, now)
    count = f"{advice.key} ran out of memory in {kills} of its workflows in the last {RECENT_DAYS} days."
    return " ".join([count, *findings])


CONDITIONS = {
    "over-provisioned": Condition(
        _read_waste, _describe_waste, lambda advice: f"{advice.key} is no longer Critical. {advice.summary}"
    ),
    "out-of-memory": Condition(
        _read_kills, _describe_kills, lambda advice: f"{advice.key} no longer runs out of memory."
    ),
}
