"""Stored attempts as jobs."""

from functools import reduce

import numpy as np
import pandas as pd

from cromwatch.model import GIB
from cromwatch.pricing.pricer import CACHE_HIT, DEFAULT_CPUS, DEFAULT_MEMORY_GIB
from cromwatch.schedulers.jobs import NEVER_STARTED, UNREQUESTED_MEMORY_MARGIN, Floats, Jobs, ReadLog, settled
from cromwatch.simulation.simulator import RightSizing

NOT_TIMED = "no dates or run time recorded"

BY_ADVICE = RightSizing(
    lambda jobs: (jobs.details["advised_cpu"], jobs.details["advised_gib"]),
    "Right-sized, each attempt asks for the CPUs and memory that today's advice gives for its inputs. "
    "Tasks without advice keep their requests.",
)


def jobs_of_history(history: pd.DataFrame, log: ReadLog) -> Jobs:
    """Takes an assessment's history. A job's queue is its backend, and its project is its workflow."""

    def numbers(name: str) -> Floats:
        return history[name].to_numpy(dtype=float)

    seconds = _first_known(numbers("billed_seconds"), numbers("run_seconds"), numbers("running_seconds"))
    began, wait = numbers("started_at"), np.nan_to_num(numbers("queued_seconds"))
    started = np.fmax(numbers("ended_at") - np.nan_to_num(numbers("finishing_seconds")) - seconds, began)
    cpu, requested_gib = numbers("cpu_request"), numbers("memory_request_bytes") / GIB
    used_gib = numbers("memory_peak_bytes") / GIB * UNREQUESTED_MEMORY_MARGIN
    jobs = Jobs.of(
        {"advised_cpu": numbers("advised_cpu"), "advised_gib": numbers("advised_memory_bytes") / GIB},
        line=np.arange(1, len(history) + 1),
        job_id=history["workflow_id"].to_numpy(dtype=object),
        cores=_first_known(cpu, np.fmax(np.round(numbers("cpu_mean_cores")), DEFAULT_CPUS)),
        memory_gib=_first_known(requested_gib, np.fmax(used_gib, DEFAULT_MEMORY_GIB)),
        submitted=started - wait,
        started=started,
        run_seconds=seconds,
        queue=[backend or "" for backend in history["backend"].to_numpy(dtype=object)],
        project=history["workflow"].to_numpy(dtype=object),
    )
    if ((np.isnan(cpu) | np.isnan(requested_gib)) & (seconds > 0)).any():
        log.note(
            f"Attempts with no recorded request get {DEFAULT_CPUS:g} CPU and {DEFAULT_MEMORY_GIB:g} GiB, "
            "or what they used if that is more."
        )
    problems = [
        (history["cache_hit"].to_numpy(dtype=bool), CACHE_HIT),
        (numbers("billed_seconds") == 0, NEVER_STARTED),
        (np.isnan(started + seconds), NOT_TIMED),
    ]
    return settled(jobs, log, problems)


def _first_known(*columns: Floats) -> Floats:
    return reduce(lambda chosen, other: np.where(np.isnan(chosen), other, chosen), columns)
