"""Takes jobs a block at a time, and keeps only their totals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cromwatch.model import HOUR
from cromwatch.schedulers.jobs import Ending, Floats, Integers, Jobs, ReadLog
from cromwatch.simulation.config import Config, Market
from cromwatch.simulation.filters import OTHER_PROJECT, OTHER_QUEUE, NameFilter
from cromwatch.simulation.hours import Ledger
from cromwatch.simulation.pool import NO_MACHINE, Pool, billed_minutes
from cromwatch.simulation.result import Result, Scenario
from cromwatch.simulation.sizes import Sizes

FITS_NO_MACHINE = "fits no machine type"
PEAK_MARGIN = 1.2


class RightSizing(NamedTuple):
    # The cores and GiB that each job should have asked for. NaN leaves its request as it is.
    requests: Callable[[Jobs], tuple[Floats, Floats]]
    description: str


def _sized_by_peak(jobs: Jobs) -> tuple[Floats, Floats]:
    proven = jobs.peak_is_whole & (jobs.ending == Ending.SUCCEEDED)
    memory = np.where(proven, np.minimum(jobs.memory_gib, jobs.peak_gib * PEAK_MARGIN), np.nan)
    return np.full(len(jobs), np.nan), memory


BY_PEAK = RightSizing(
    _sized_by_peak,
    f"Right-sized, each successful job with a recorded peak asks for at most {PEAK_MARGIN:g} times that "
    "memory, and keeps its cores. That is hindsight, so better memory requests would save less.",
)


class Placement(NamedTuple):
    jobs: Jobs
    minutes: Floats
    offers: Integers
    right_sized_offers: Integers | None  # None where nothing is known about any job's needs


def place(jobs: Jobs, pool: Pool, right_sizing: RightSizing, log: ReadLog) -> Placement:
    minutes = billed_minutes(jobs.run_seconds)
    offers = pool.place(jobs.cores, jobs.memory_gib, jobs.hosts, minutes)
    fits = offers != NO_MACHINE
    jobs, minutes, offers = log.without(jobs, [(~fits, FITS_NO_MACHINE)]), minutes[fits], offers[fits]
    cores, memory = right_sizing.requests(jobs)
    if np.isnan(cores).all() and np.isnan(memory).all():
        return Placement(jobs, minutes, offers, None)
    cores, memory = np.where(cores > 0, cores, jobs.cores), np.where(memory > 0, memory, jobs.memory_gib)
    resized = pool.place(cores, memory, jobs.hosts, minutes)
    return Placement(jobs, minutes, offers, np.where(resized == NO_MACHINE, offers, resized))


class Simulator:
    def __init__(
        self, market: Market, config: Config, log: ReadLog, right_sizing: RightSizing = BY_PEAK
    ) -> None:
        self.pool = Pool(market, config)
        self._market, self._config, self._log, self._right_sizing = market, config, log, right_sizing
        self._queues, self._projects = NameFilter(config.queues), NameFilter(config.projects)
        self._requested, self._resized = (
            Ledger(self.pool.offers, config.start, config.end) for _ in range(2)
        )
        self._sizes = Sizes(config)
        self._jobs, self._running, self._can_compare = 0, 0, False
        self._core_hours = self._costed_core_hours = 0.0

    def add(self, jobs: Jobs) -> Placement:
        unwanted = [(self._queues.refuses(jobs.queue), OTHER_QUEUE)] if self._config.queues else []
        unwanted += [(self._projects.refuses(jobs.project), OTHER_PROJECT)] if self._config.projects else []
        jobs = self._log.without(jobs, unwanted)
        self._core_hours += _core_hours(jobs)
        jobs, minutes, offers, resized = placement = place(jobs, self.pool, self._right_sizing, self._log)
        self._jobs += len(jobs)
        self._running += int((jobs.ending == Ending.RUNNING).sum())
        self._costed_core_hours += _core_hours(jobs)
        self._can_compare |= resized is not None
        self._requested.add(offers, jobs.started, minutes, jobs.hosts)
        self._resized.add(offers if resized is None else resized, jobs.started, minutes, jobs.hosts)
        exact_minutes = jobs.run_seconds / 60
        cells = self._sizes.cells(jobs.memory_gib / jobs.hosts, exact_minutes)
        self._sizes.add(cells, exact_minutes, jobs.wait_seconds / 60)
        return placement

    def result(self) -> Result:
        notes = list(self._log.notes)
        if unplaced := self._log.reasons[FITS_NO_MACHINE]:
            notes.append(
                f"No chosen machine type is large enough for {unplaced:,} of the jobs, so their "
                f"{self._core_hours - self._costed_core_hours:,.1f} core hours are not in the cost. "
                "--instance-prefixes can add larger types."
            )
        hourly = self._requested.hourly()
        shapes = self._market.catalog.shapes
        arm = {
            each.family for each in hourly.offer_hours if shapes[each.machine_type].architecture == "arm64"
        }
        if arm:
            notes.append(
                f"Some jobs are priced on Arm processors ({', '.join(sorted(arm))}), where x86 programs "
                "do not run. --instance-prefixes can leave those out."
            )
        if self._running:
            notes.append(
                f"Jobs that were still running ({self._running:,}) are costed for their time so far."
            )
        return Result(
            self._market,
            self._config,
            as_requested=Scenario(hourly),
            right_sized=Scenario(self._resized.hourly()) if self._can_compare else None,
            right_sizing=self._right_sizing.description,
            sizes=self._sizes,
            jobs=self._jobs,
            job_core_hours=self._core_hours,
            skipped=dict(self._log.reasons.most_common()),
            notes=notes,
        )


def _core_hours(jobs: Jobs) -> float:
    return float((jobs.cores * jobs.run_seconds).sum()) / HOUR
