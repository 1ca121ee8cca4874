"""The VM and disks that Cromwell asks Google for."""

import re
from functools import partial

from cromwatch.cromwell.shapes import FAMILIES, custom_machine, custom_shape, family_for
from cromwatch.model import GIB
from cromwatch.pricing.table import Catalog, Rate, Region
from cromwatch.pricing.tariff import (
    HOURS_PER_MONTH,
    Offer,
    Placement,
    Supplier,
    Tariff,
    Terms,
    cheapest_that_fits,
    list_prices,
)
from cromwatch.settings.pricing import PricingSettings

REFERENCE_REGION = "us-central1"
LOCAL_SSD_GIB = 375
DEFAULT_DISK_GIB = 10
DISK_PRODUCTS = {"HDD": "pd-standard", "SSD": "pd-ssd", "LOCAL": "local-ssd"}
CUSTOM_PREMIUM = 1.05  # over the same cores and memory in a predefined machine


class _Prices:
    """One region's rates, spot or not, less the discount."""

    def __init__(self, catalog: Catalog, region: Region, spot: bool, settings: PricingSettings) -> None:
        self.catalog, self.region, self.spot = catalog, region, spot
        self.factor = 1 - settings.discount_percent / 100
        self._custom_rates = {each: (self._part(each, "vcpu"), self._part(each, "ram")) for each in FAMILIES}

    def of(self, rate: Rate) -> float:
        return self.factor * (rate.spot if self.spot and rate.spot is not None else rate.on_demand)

    def unit(self, name: str) -> float | None:
        regions = (self.region, self.catalog.regions.get(REFERENCE_REGION, self.region))
        return next((self.of(each.unit_rates[name]) for each in regions if name in each.unit_rates), None)

    def custom(self, family: str, cpus: float, memory_gib: float) -> Offer:
        cpu_usd, gib_usd = self._custom_rates[family]
        return Offer(cpus, memory_gib, cpus * cpu_usd + memory_gib * gib_usd)

    def named(self, name: str) -> Offer | None:
        if (custom := custom_machine(name)) and custom.family in FAMILIES:
            return self.custom(custom.family, custom.cpus, custom.memory_bytes / GIB)
        if name not in self.region.machines:
            return None
        shape = self.catalog.shapes[name]
        return Offer(shape.vcpus, shape.memory_gib, self.of(self.region.machines[name]))

    def disk_gib_hour(self, kind: str | None) -> float:
        return (self.unit(DISK_PRODUCTS.get(kind or "SSD", "pd-ssd")) or 0) / HOURS_PER_MONTH

    def _part(self, family: str, part: str) -> float:
        rate = self.region.unit_rates.get(f"{family}-custom-{part}")
        if rate and not (self.spot and rate.spot is None):
            return self.of(rate)
        return CUSTOM_PREMIUM * (self.unit(f"{family}-predefined-{part}") or 0)


def google_tariff(place: Placement, catalog: Catalog, settings: PricingSettings) -> Tariff:
    own_region = "-".join(re.split(r"[\s,]", place.zone or "")[0].split("-")[:2])
    region_name = own_region if own_region in catalog.regions else settings.google_region
    region = catalog.regions[region_name]
    prices = _Prices(catalog, region, place.preemptible, settings)
    name = (place.predefined_machine or place.machine_type or "").rpartition("/")[2]
    recorded = prices.named(name)

    notes = list_prices("Google", place.preemptible, region_name, region.as_of, settings.discount_percent)
    notes += ["as the table lacks the attempt's region"] if own_region not in ("", region_name) else []
    notes += ["as a custom machine, since the table lacks its type"] if name and not recorded else []
    gpus_usd = 0.0
    if place.gpu_count and not (name in catalog.shapes and catalog.shapes[name].gpus):
        each = prices.unit(f"gpu-{(place.gpu_type or 'nvidia-t4').lower().replace('tesla-', '')}")
        notes += ["GPUs at the site's rate"] if each is None else []
        gpus_usd = place.gpu_count * (settings.gpu_hour_usd if each is None else each)

    supply = _supplier(place, prices, name, recorded)

    def with_gpus(offer: Offer) -> Offer:
        return Offer(offer.cpus, offer.memory_gib, offer.usd_per_hour + gpus_usd) if gpus_usd else offer

    other_disks = [(disk.bytes, disk.type) for disk in place.other_disks]
    other_disks.append((int(place.boot_disk_bytes or 0), "HDD"))
    terms = Terms(
        disk_gib_hour_usd=prices.disk_gib_hour(place.disk_type),
        disk_step_gib=LOCAL_SSD_GIB if place.disk_type == "LOCAL" else 1,
        default_disk_gib=DEFAULT_DISK_GIB,
        other_disks_hour_usd=sum(size / GIB * prices.disk_gib_hour(kind) for size, kind in other_disks),
        least_seconds=60,
    )
    return Tariff(
        basis=", ".join(notes),
        offer=lambda cpus, memory_gib: with_gpus(supply(cpus, memory_gib)),
        terms=terms,
        recorded=recorded and with_gpus(recorded),
    )


def _supplier(place: Placement, prices: _Prices, name: str, recorded: Offer | None) -> Supplier:
    if place.predefined_machine and recorded:
        return lambda cpus, memory_gib: recorded
    family = name.partition("-")[0]
    if family not in FAMILIES:
        family = family_for(place.cpu_platform)

    def custom(cpus: float, memory_gib: float) -> Offer:
        return prices.custom(family, *custom_shape(family, cpus, memory_gib))

    if recorded and "custom" not in name:
        # The first Pipelines API chose among predefined machines.
        names = [each for each in prices.region.machines if each.startswith(f"{family}-")]
        return partial(cheapest_that_fits, [recorded, *filter(None, map(prices.named, names))], custom)
    return custom
