"""Whole processes, beside the yardstick script. Runs alternate, and medians are compared."""

import os
import shutil
import sys
import time
from statistics import median
from typing import NamedTuple

from benchmarks.harness import Figure, build_estate, cromwatch, outside, replaying, seconds_of
from tests.support.daemon import Install

ATTEMPTS = 10_000


class Lap(NamedTuple):
    """In seconds. Ours count from the start of the process."""

    whole: float
    first_stored: float
    last_stored: float
    cpu: float  # of all its processes
    yardstick: float


def from_empty(scratch):
    install, lap = _race(scratch, delay=0, laps=9)
    yield _ratio("run --once / yardstick", lap, 0.25)
    yield Figure("until the first workflow is stored / yardstick", lap.first_stored / lap.yardstick)
    yield Figure("until the last workflow is stored / yardstick", lap.last_stored / lap.yardstick)
    yield Figure("CPU time of all processes / yardstick", lap.cpu / lap.yardstick)
    yield Figure("attempts a second, start-up included", ATTEMPTS / lap.whole)
    yield Figure("database bytes per attempt", (install.data_dir / "cromwatch.db").stat().st_size / ATTEMPTS)


def from_slow_cromwell(scratch):
    yield _ratio("run --once / yardstick, 0.3 s a reply", _race(scratch, delay=0.3, laps=3)[1], 0.23)


def showing_help(_scratch):
    pairs = [
        (seconds_of(cromwatch("--help")), seconds_of([sys.executable, "-c", "import pandas"]))
        for _ in range(9)
    ]
    ours, theirs = map(median, zip(*pairs, strict=True))
    yield Figure("--help / import pandas", ours / theirs, 0.5, detail=f"{ours:.2f} s, {theirs:.2f} s")


def _ratio(name, lap, target):
    return Figure(name, lap.whole / lap.yardstick, target, detail=f"{lap.whole:.2f} s, {lap.yardstick:.2f} s")


def _race(scratch, delay, laps):
    # The yardstick takes every text input for a file, and would stop at this one.
    (scratch / "PLANTED-SECRET").touch()
    with replaying(build_estate(scratch / "estate"), delay) as url:
        install = Install(scratch / "backfill", cromwell__url=url)

        def lap():
            shutil.rmtree(install.data_dir, ignore_errors=True)
            started, cpu = time.time(), _childrens_cpu_seconds()
            whole = seconds_of(cromwatch("run", "--once"), install.env)
            cpu = _childrens_cpu_seconds() - cpu
            [(first, last)] = install.sql("SELECT min(stored_at), max(stored_at) FROM workflows")
            assert install.sql("SELECT count(*), count(memory_peak_bytes) FROM attempts") == [
                (ATTEMPTS, 9700)
            ]
            assert "Align" in (install.data_dir / "site/index.html").read_text()
            yardstick = seconds_of([sys.executable, outside("bench/yardstick.py"), url], cwd=scratch)
            return Lap(whole, first - started, last - started, cpu, yardstick)

        lap()  # fills the replay's cache and the page cache
        return install, Lap(*map(median, zip(*(lap() for _ in range(laps)), strict=True)))


def _childrens_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system
