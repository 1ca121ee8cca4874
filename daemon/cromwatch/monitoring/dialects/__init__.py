"""The log formats that we read. A new one takes a file here, a row below and a fixture."""

import re
from collections.abc import Callable
from typing import NamedTuple

from cromwatch.model import KIB, MIB
from cromwatch.monitoring.dialects import broad1, broad2, caper, cromwatch, percent, pumbaa, skylab, wustl
from cromwatch.monitoring.samples import Samples
from cromwatch.monitoring.text import Batch


class Dialect(NamedTuple):
    name: str
    read: Callable[[Batch], Samples]
    evidence: tuple[re.Pattern[bytes], ...]  # all of it must be found
    coarse_disk: bool  # it rounds disk use up so far that a disk with room left can look full


def _dialect(
    name: str, read: Callable[[Batch], Samples], *evidence: bytes, coarse_disk: bool = False
) -> Dialect:
    return Dialect(name, read, tuple(map(re.compile, evidence)), coarse_disk)


DIALECTS = (
    _dialect("cromwatch", cromwatch.read, rb"# cromwatch-monitor 1 "),
    _dialect("pumbaa", pumbaa.read, rb"timestamp\tcpu_percent\tmem_used_mb\t"),
    _dialect("caper", caper.read, rb"time\tmem\tdisk\tcpu_pct"),
    _dialect("wustl", wustl.read, rb"Seconds\tMemory_Percent\t", coarse_disk=True),
    _dialect("broad2", broad2.read, rb"Num processors:|ElapsedTime\tCPU\tMem\t", coarse_disk=True),
    _dialect("skylab", skylab.read, rb"Total Memory \(MB\):"),
    _dialect("broad1", broad1.read, rb"#CPU:", rb"Total Memory: *[\d.,]+ GiB", coarse_disk=True),
    _dialect("percent", percent.read, rb"#CPU:", rb"Total Memory: *[\w.,]* *[\r\n]", coarse_disk=True),
)


def detect(log: bytes) -> Dialect | None:
    # A header is nearly always at the top, but a task's own output can come before it.
    for reach in (KIB // 2, MIB):
        for dialect in DIALECTS:
            for sign in dialect.evidence:
                if not sign.search(log, 0, reach):
                    break
            else:
                return dialect
    return None
