"""What the model answers, the part of that which may be kept, and the ways in which it fails to."""

import math
import re
from itertools import accumulate

import msgspec
from msgspec import Struct

from cromwatch.commentary.facts import Facts

MAX_SUMMARY_LENGTH = 1500
MAX_RECOMMENDATION_LENGTH = 600
MAX_FORMULA_LENGTH = 200

_WHITESPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
_FORMULA_IN_PROSE = re.compile(r"\b(size|ceil)\(")
_SENTENCE_END = re.compile(r"(?<=[.!?]) ")
_DOLLARS = re.compile(r"\$([0-9][0-9,]*(?:\.[0-9]+)?)")


class Unavailable(Exception):
    """Nothing more should be asked for a while."""

    def __init__(self, reason: str, retry_seconds: float = 0) -> None:
        super().__init__(reason)
        self.retry_seconds = retry_seconds


class BadAnswer(Exception):
    """This question got no usable answer. Another may."""


class TooLong(BadAnswer):
    """A smaller question may succeed."""


class SummaryAnswer(Struct):
    summary: str

    def text(self, facts: Facts) -> str:
        """Without any sentence that quotes a sum of money which does not come from the facts."""
        savings = list(facts["largest_savings_usd"].values())
        totals = [
            abs(value) for name, value in facts.items() if isinstance(value, int | float) and "usd" in name
        ]
        given = [*totals, *savings, *accumulate(savings), facts["spend_usd"] - facts["avoidable_usd"]]

        def is_given(amount: str) -> bool:
            usd = float(amount.replace(",", ""))
            return any(usd == round(each) or math.isclose(usd, each, rel_tol=0.05) for each in given)

        sentences = _SENTENCE_END.split(_tidy(self.summary, MAX_SUMMARY_LENGTH))
        return " ".join(each for each in sentences if all(map(is_given, _DOLLARS.findall(each))))


class TaskAnswer(Struct):
    task: str
    cpu: str | None = None
    memory: str | None = None
    disk: str | None = None
    scaling: str | None = None
    memory_formula: str | None = None
    disk_formula: str | None = None

    def recommendations(self) -> dict[str, str]:
        """A formula in the prose would reach the reader without a backtest, so that topic goes."""
        topics = {"cpu": self.cpu, "memory": self.memory, "disk": self.disk, "scaling": self.scaling}
        texts = {topic: _tidy(text, MAX_RECOMMENDATION_LENGTH) for topic, text in topics.items()}
        return {topic: text for topic, text in texts.items() if text and not _FORMULA_IN_PROSE.search(text)}

    def formulas(self) -> dict[str, str]:
        texts = {"memory": self.memory_formula, "disk": self.disk_formula}
        formulas = {name: _tidy(text, MAX_FORMULA_LENGTH) for name, text in texts.items()}
        # Models write "none" or "N/A" where they were asked for nothing.
        return {name: formula for name, formula in formulas.items() if re.search(r"[0-9(]", formula)}


class TasksAnswer(Struct):
    # Left raw, so that one malformed entry does not cost the others.
    tasks: list[msgspec.Raw]


def _tidy(text: str | None, limit: int) -> str:
    """One line, of bounded length."""
    line = _WHITESPACE_OR_CONTROL.sub(" ", text or "").strip()
    return line if len(line) <= limit else f"{line[: limit - 1]}…"
