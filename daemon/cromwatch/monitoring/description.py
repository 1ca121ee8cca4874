"""One log file, explained to a person."""

import csv
import io
from contextlib import suppress
from itertools import product
from pathlib import Path

import msgspec

from cromwatch.errors import BadInput
from cromwatch.model import KIB, MIB, UsageProblem
from cromwatch.monitoring.dialects import DIALECTS, detect
from cromwatch.monitoring.reading import MAX_LOG_BYTES, MAX_LOG_LINES, MAX_LOG_TABS, read_logs

# None of these quotes the file, which may be anything.
_REFUSALS = {
    UsageProblem.UNKNOWN_FORMAT: "unknown log format; the known ones, with their columns named and ordered "
    "as their monitors write them, in UTF-8, are " + ", ".join(dialect.name for dialect in DIALECTS),
    UsageProblem.LOG_TOO_LARGE: f"log too large; the limits are {MAX_LOG_BYTES // MIB} MiB, "
    f"{MAX_LOG_LINES:,} lines and {MAX_LOG_TABS:,} tabs",
    UsageProblem.NOT_MONITORED: "the monitor could not see the task's work, which ran in a container "
    "or on another node; put monitor.sh inside the container or the job step",
}
_CHANGED_ROWS = "other columns or other times, as after a spreadsheet. Give the file that the monitor wrote"
_LOWER_BOUNDS = "lower bounds: the log is cut off, or a memory or disk reading is not a plain number"


def describe(path: Path, cpus: float | None) -> dict[str, object]:
    """Every figure of the log by name. A log without samples has no figures."""
    log = _as_written(_read(path))
    dialect = detect(log)
    # Most formats give CPU as a share of the machine, which is what cores are on a machine of one CPU.
    usage, on_one_cpu = read_logs([log], [cpus])[0], read_logs([log], [1])[0]
    if dialect and usage is UsageProblem.UNKNOWN_FORMAT:
        raise BadInput(f"{path}: it has the header of a {dialect.name} log, but {_CHANGED_ROWS}")
    if isinstance(usage, UsageProblem) and usage in _REFUSALS:
        raise BadInput(f"{path}: {_REFUSALS[usage]}")
    figures: dict[str, object] = {"dialect": dialect and dialect.name, "samples": 0}
    if isinstance(usage, UsageProblem) or isinstance(on_one_cpu, UsageProblem):
        return figures | {"problem": usage, "memory_peak_bytes": None, "disk_peak_bytes": None}
    for field in msgspec.structs.fields(usage):
        if field.name not in ("source", "series"):
            figures[field.name] = getattr(usage, field.name)
    if usage.saw_end is False:
        figures["problem"] = _LOWER_BOUNDS
    cores, machine = on_one_cpu.cpu_mean_cores, on_one_cpu.machine_cpus
    return figures | {"cpu_mean_percent": None if cores is None else 100 * cores / (machine or 1)}


def _read(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise BadInput(f"{path} is not a regular file")
        with path.open("rb") as file:
            return file.read(MAX_LOG_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None


def _as_written(log: bytes) -> bytes:
    """Undoes what saving a table from a spreadsheet does to its separators, quotes and letter case."""
    if len(log) > MAX_LOG_BYTES or detect(log):
        return log
    for text, separator in product((log, log.lower()), "\t;,"):
        with suppress(csv.Error):
            if detect(_with_tabs(text[: 64 * KIB], separator)):
                return _with_tabs(text, separator)
    return log


def _with_tabs(table: bytes, separator: str) -> bytes:
    rows = csv.reader(io.StringIO(table.decode("utf-8-sig", "ignore"), newline=""), delimiter=separator)
    return "".join("\t".join(map(str.strip, row)) + "\n" for row in rows).encode()
