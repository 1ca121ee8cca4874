"""What an attempt cost, and what it would have cost with another request."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from msgspec import Struct
from numpy.typing import NDArray

from cromwatch.errors import BadUsage
from cromwatch.frames import Cost
from cromwatch.model import GIB, Attempt, Platform, UsageProblem
from cromwatch.pricing.aws import aws_tariff
from cromwatch.pricing.google import google_tariff
from cromwatch.pricing.site import site_tariff
from cromwatch.pricing.table import PriceTable, load_prices
from cromwatch.pricing.tariff import Offer, Placement, Tariff, TermsByRow
from cromwatch.settings.pricing import PricingSettings

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]

DEFAULT_CPUS, DEFAULT_MEMORY_GIB = 1.0, 2.0  # Cromwell's own
CACHE_HIT, NEVER_RAN, NO_DURATION = "cache hit", "never ran", "no price where the duration is unknown"
_REQUEST_COLUMNS = ("vm_usd_per_hour", "cpu_request", "memory_request_bytes")
_HELD_PHASES = ("provisioning", "image_pull", "localizing", "delocalizing")


class Rental(Struct, gc=False):
    """The machine that one request got."""

    tariff: Tariff
    basis: str
    cpus: float  # as requested
    memory_gib: float
    usd_per_hour: float
    modelled_usd_per_hour: float  # had no rate or machine been recorded


class Pricer:
    """Safe to share between threads."""

    def __init__(self, settings: PricingSettings) -> None:
        self.settings = settings
        self.table = load_prices(settings.table)
        _check_against_table(settings, self.table)
        self._tariff = lru_cache(maxsize=1024)(self._new_tariff)
        self.rental = lru_cache(maxsize=1024)(self._new_rental)

    def fingerprint(self) -> str:
        """Changes whenever stored costs need working out again."""
        # Sorted apart from the values, because setting a rate to its default changes the basis.
        described = f"{self.settings.model_dump_json()}{sorted(self.settings.model_fields_set)}"
        return hashlib.sha256(f"{self.table.fingerprint()}{described}".encode()).hexdigest()[:16]

    def cost(self, attempt: Attempt) -> Cost:
        if attempt.cache_hit:
            return 0.0, CACHE_HIT
        request, machine = attempt.request, attempt.machine
        seconds = machine.billed_seconds
        if seconds is None and attempt.run_seconds is not None:
            seconds = attempt.run_seconds + sum(getattr(attempt.phases, name) or 0 for name in _HELD_PHASES)
        if seconds is None:
            never_ran = attempt.usage_problem == UsageProblem.NEVER_RAN
            return (0.0, NEVER_RAN) if never_ran else (None, NO_DURATION)
        place = (
            machine.platform,
            attempt.backend,
            machine.zone,
            machine.preemptible,
            machine.machine_type,
            request.predefined_machine,
            request.cpu_platform,
            request.gpu_count,
            request.gpu_type,
            request.disk_type,
            request.boot_disk_bytes,
            request.other_disks,
        )
        rental = self.rental(place, machine.vm_usd_per_hour, request.cpu, request.memory_bytes)
        terms = rental.tariff.terms
        disk_gib = (request.disk_bytes or 0) / GIB or terms.default_disk_gib
        return terms.usd(rental.usd_per_hour, disk_gib, terms.hours(seconds)), rental.basis

    def _new_rental(
        self, place: tuple[Any, ...], vm_rate: float | None, cpus: float | None, memory_bytes: float | None
    ) -> Rental:
        """`place` has the fields of a Placement, which is slower to make than a plain tuple."""
        tariff = self._tariff(place, bool(vm_rate))
        basis = tariff.basis
        if not (vm_rate or tariff.recorded or (cpus and memory_bytes)):
            basis += ", taking 1 core or 2 GiB where no request is recorded"
        cpus, memory_gib = cpus or DEFAULT_CPUS, (memory_bytes or 0) / GIB or DEFAULT_MEMORY_GIB
        offer = tariff.offer(cpus, memory_gib)
        usd_per_hour = vm_rate or (tariff.recorded or offer).usd_per_hour
        return Rental(tariff, basis, cpus, memory_gib, usd_per_hour, offer.usd_per_hour)

    def _new_tariff(self, values: tuple[Any, ...], has_vm_rate: bool) -> Tariff:
        place = Placement(*values)
        if place.platform == Platform.GOOGLE:
            tariff = google_tariff(place, self.table.google, self.settings)
        # TES on Azure has a rate, and starts whole VMs that come in the same doubling sizes as EC2's.
        elif place.platform == Platform.AWS or has_vm_rate:
            tariff = aws_tariff(place, self.table.ec2, self.settings)
        else:
            tariff = site_tariff(place, self.settings)
        disks = ", plus disks at list price" if tariff.terms.disk_gib_hour_usd else ""
        basis = f"Cromwell's own VM rate{disks}" if has_vm_rate else tariff.basis
        return replace(tariff, basis=basis, offer=lru_cache(maxsize=512)(tariff.offer))


class Quote:
    """Prices the rows of a history frame under other requests, each on its own backend for its own time."""

    def __init__(self, pricer: Pricer, history: pd.DataFrame) -> None:
        def numbers(name: str) -> Floats:
            return history[name].to_numpy(float)

        places, place_codes = _distinct(
            zip(*(_hashable(history[name]) for name in Placement._fields), strict=True)
        )
        requests = [np.nan_to_num(numbers(name)) for name in _REQUEST_COLUMNS]
        kinds, self._rental_codes = _distinct_rows(place_codes, *requests)
        self._rentals = [pricer.rental(places[code], *request) for code, *request in kinds]
        self._tariffs, tariff_codes = _distinct(each.tariff for each in self._rentals)
        self._tariff_codes = tariff_codes[self._rental_codes]
        self._terms = TermsByRow.of([each.terms for each in self._tariffs], self._tariff_codes)
        self._cpus, self._memory, self._rate, self._modelled_rate = (
            np.array([getattr(each, name) for each in self._rentals], dtype=float)[self._rental_codes]
            for name in ("cpus", "memory_gib", "usd_per_hour", "modelled_usd_per_hour")
        )
        disk = numbers("disk_request_bytes") / GIB
        self._disk = np.where(disk > 0, disk, self._terms.default_disk_gib)
        self._is_fixed = history["predefined_machine"].notna().to_numpy()

        held = sum(np.nan_to_num(numbers(f"{name}_seconds")) for name in _HELD_PHASES)
        seconds = _or_own(numbers("billed_seconds"), numbers("run_seconds") + held)
        self._cache_hit = history["cache_hit"].to_numpy(bool)
        self._never_ran = np.isnan(seconds) & (history["usage_problem"].to_numpy() == UsageProblem.NEVER_RAN)
        self.hours: Floats = np.where(self._cache_hit | self._never_ran, 0, self._terms.hours(seconds))
        self.pays_for_disk: NDArray[np.bool_] = self._terms.disk_gib_hour_usd > 0

    def cost(
        self, cpus: Floats | None = None, memory_gib: Floats | None = None, disk_gib: Floats | None = None
    ) -> Floats:
        """Dollars for each row. None or NaN keeps the row's own request."""
        rate = self._rate
        if cpus is not None or memory_gib is not None:
            # Another request moves the real rate as it moves the modelled one.
            offered, own = self._offers(cpus, memory_gib)[:, 2], self._modelled_rate
            rate = rate * np.divide(offered, own, out=np.ones_like(offered), where=own > 0)
        return np.asarray(self._terms.usd(rate, _or_own(disk_gib, self._disk), self.hours))

    def provided(self, cpus: Floats | None = None, memory_gib: Floats | None = None) -> tuple[Floats, Floats]:
        """The CPUs and GiB of memory that the platform gives for a request."""
        offers = self._offers(cpus, memory_gib)
        return offers[:, 0], offers[:, 1]

    def provided_disk(self, disk_gib: Floats) -> Floats:
        return np.asarray(self._terms.provided_disk(disk_gib))

    def bases(self) -> NDArray[np.object_]:
        bases = np.array([each.basis for each in self._rentals], dtype=object)[self._rental_codes]
        bases[np.isnan(self.hours)] = NO_DURATION
        bases[self._never_ran] = NEVER_RAN
        bases[self._cache_hit] = CACHE_HIT
        return np.asarray(bases)

    def _offers(self, cpus: Floats | None, memory_gib: Floats | None) -> Floats:
        cpus = np.where(self._is_fixed, self._cpus, _or_own(cpus, self._cpus))
        memory_gib = np.where(self._is_fixed, self._memory, _or_own(memory_gib, self._memory))
        kinds, codes = _distinct_rows(self._tariff_codes, cpus, memory_gib)
        offers = [self._tariffs[code].offer(*request) for code, *request in kinds]
        table: Floats = np.array(offers, dtype=float).reshape(-1, len(Offer._fields))
        return table[codes]


def _distinct(values: Iterable[Any]) -> tuple[list[Any], Codes]:
    """The distinct values, and which of them each one is."""
    seen: dict[Any, int] = {}
    codes = np.array([seen.setdefault(value, len(seen)) for value in values], dtype=int)
    return list(seen), codes


def _distinct_rows(groups: Codes, *columns: Floats) -> tuple[Iterator[tuple[Any, ...]], Codes]:
    """The same for rows of numbers, without a tuple for every row."""
    codes = groups
    for column in columns:
        column_codes, values = pd.factorize(column)
        codes = codes * len(values) + column_codes
    codes, kinds = pd.factorize(codes)
    examples = np.empty(len(kinds), dtype=int)
    examples[codes] = np.arange(len(codes))
    return zip(*(each[examples].tolist() for each in (groups, *columns)), strict=True), codes


def _or_own(values: Floats | None, own: Floats) -> Floats:
    return own if values is None else np.where(np.isnan(values), own, values)


def _hashable(column: "pd.Series[Any]") -> list[Any]:
    """NaN equals nothing, so it cannot be part of a key."""
    values = column.to_numpy()
    return list((np.nan_to_num(values) if values.dtype == float else values).tolist())


def _check_against_table(settings: PricingSettings, table: PriceTable) -> None:
    for key, region, catalog in (
        ("google_region", settings.google_region, table.google),
        ("aws_region", settings.aws_region, table.ec2),
    ):
        if region not in catalog.regions:
            known = ", ".join(sorted(catalog.regions)) or "no region of that provider"
            raise BadUsage(f"pricing.{key}: the price table has no {region}; it has {known}")
    machines = table.ec2.machine_types(settings.aws_region)
    families = {each.family for each in machines if each.shape.kind == "standard"}
    missing = [name for name in settings.aws_families if name not in families]
    if missing and (
        "aws_families" in settings.model_fields_set or len(missing) == len(settings.aws_families)
    ):
        raise BadUsage(f"pricing.aws_families: the price table has no {missing[0]} in {settings.aws_region}")
