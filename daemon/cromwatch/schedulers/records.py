"""What a scheduler tells about one job, and about how it measures."""

import re
from typing import NamedTuple

from cromwatch.schedulers.jobs import Ending

_JOB_ID = re.compile(r"[0-9]{1,10}(_[0-9]{1,7}|\[[0-9]{1,10}\])?")


class Record(NamedTuple):
    """One run of one job. Unknown is None."""

    ending: Ending
    submitted: float
    started: float
    finished: float
    run_seconds: float
    cores: float
    requested_gib: float | None
    peak_gib: float | None
    peak_is_whole: bool
    cpu_seconds: float | None


class Sampling(NamedTuple):
    """How the scheduler measures memory."""

    seconds: float
    counts_cache: bool


def is_job_id(text: str | None) -> bool:
    """Ids come from workflow metadata and go on a command line."""
    return bool(text and _JOB_ID.fullmatch(text))
