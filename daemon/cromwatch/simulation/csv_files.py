"""The CSV results, in HPC Cost Simulator's layouts."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from cromwatch.model import HOUR
from cromwatch.schedulers.jobs import Floats
from cromwatch.schedulers.jobs_csv import timestamps
from cromwatch.simulation.hours import Hourly
from cromwatch.simulation.pool import Offer
from cromwatch.simulation.simulator import Placement
from cromwatch.simulation.sizes import MEASURES, Sizes
from cromwatch.spreadsheet import csv_cells, guarded

HOURLY_COLUMNS = ("Relative Hour", "Total OnDemand Costs", "Total Spot Costs", "Instance Hours")
JOB_COLUMNS = (
    *("start_time", "Job id", "Num Hosts", "Runtime (minutes)", "memory (GB)", "Wait time (minutes)"),
    *("Instance type", "Instance Family", "Spot", "Hourly Rate", "Total Cost"),
)
_BUFFERED_CHARACTERS = 48 * 2**20


def write_hourly_stats(path: Path, hourly: Hourly) -> None:
    dollars = np.column_stack([hourly.on_demand_usd.sum(axis=1), hourly.spot_usd]).round(6)
    rows = np.column_stack([dollars, hourly.instance_hours, hourly.on_demand_usd.round(6)]).tolist()
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([*HOURLY_COLUMNS, *guarded(hourly.families)])
        writer.writerows([hour, *(value or 0 for value in row)] for hour, row in enumerate(rows))


def write_summary_stats(path: Path, hourly: Hourly) -> None:
    totals = {
        "Instance Hours": hourly.instance_hours.sum(),
        "OnDemand Instance Hours": hourly.offer_total(spot=False),
        "OnDemand Costs": hourly.on_demand_usd.sum(),
        "Spot Instance Hours": hourly.offer_total(spot=True),
        "Spot Costs": hourly.spot_usd.sum(),
    } | {
        f"{family} OD Costs": usd
        for family, usd in zip(hourly.families, hourly.on_demand_usd.sum(axis=0), strict=True)
    }
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["", *guarded(totals)])
        for name, hours in (("Total", 1), ("Hourly average", len(hourly))):
            writer.writerow(
                [name, *("" if each is None else round(float(each) / hours, 6) for each in totals.values())]
            )


def write_summary(path: Path, sizes: Sizes) -> None:
    lines = [
        "",
        "Note: All memory sizes are in GB, all times are in MINUTES (not hours)",
        " " * 16,
        "MemorySize," + "".join(f"{each} Minutes,<--,<--," for each in sizes.runtime_ranges),
        "," + "".join(f"{measure}," for measure in MEASURES) * len(sizes.runtime_ranges),
    ]
    for memory, row in zip(sizes.memory_ranges, sizes.totals.tolist(), strict=True):
        cells = (f"{count:.0f},{run},{wait}," if count else "0,0,0," for count, run, wait in row)
        lines.append(f"{memory}GB,{''.join(cells)}")
    path.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="")


class HourlyFiles:
    """Every job with its machine and cost, in a file for the hour in which it started."""

    def __init__(self, folder: Path, offers: Sequence[Offer]) -> None:
        folder.mkdir()
        self._folder = folder
        self._rates = np.array([offer.usd_per_hour for offer in offers])
        self._offers = [
            ",".join(csv_cells([each.machine_type, each.family, str(each.is_spot), str(each.usd_per_hour)]))
            for each in offers
        ]
        self._waiting, self._characters = defaultdict[int, list[str]](list), 0

    def add(self, placement: Placement) -> None:
        if not len(jobs := placement.jobs):
            return
        order = np.argsort(jobs.started // HOUR, kind="stable")
        started, hosts, minutes = jobs.started[order], jobs.hosts[order], placement.minutes[order]
        offers = placement.offers[order]
        columns = [
            timestamps(started),
            csv_cells(jobs.job_id[order].tolist()),
            _texts(hosts.astype(int)),
            _texts(minutes),
            _texts(jobs.memory_gib[order]),
            _texts((jobs.wait_seconds[order] / 60).round(4)),
            list(map(self._offers.__getitem__, offers.tolist())),
            _texts((self._rates[offers] * hosts * minutes / 60).round(6)),
        ]
        lines = list(map(",".join, zip(*columns, strict=True)))
        hours, firsts = np.unique((started // HOUR).astype(int), return_index=True)
        for hour, first, last in zip(
            hours.tolist(), firsts.tolist(), [*firsts[1:].tolist(), len(lines)], strict=True
        ):
            self._waiting[hour].append(text := "\n".join(lines[first:last]))
            self._characters += len(text) + 64
        # Jobs that are not in time order would otherwise reopen every file for every block.
        if self._characters > _BUFFERED_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        for hour, texts in self._waiting.items():
            with (self._folder / f"hourly-{hour}.csv").open("ab") as file:
                header = [] if file.tell() else [",".join(JOB_COLUMNS)]
                file.write("\n".join([*header, *texts, ""]).encode())
        self._waiting.clear()
        self._characters = 0


def _texts(values: Floats) -> list[str]:
    """msgspec prints the same digits as repr, several times faster."""
    return msgspec.json.encode(values.tolist())[1:-1].decode().split(",")
