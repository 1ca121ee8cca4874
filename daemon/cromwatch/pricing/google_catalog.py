"""Google's Cloud Billing Catalog, which prices vCPUs, memory, disks and GPUs one by one."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from cromwatch.errors import BadUsage
from cromwatch.pricing.download import Downloader
from cromwatch.pricing.table import Catalog, Rate, Region

ADDRESS = "https://cloudbilling.googleapis.com"
COMPUTE_ENGINE_SKUS = "/v1/services/6F81-5844-456A/skus"
MOST_PAGES = 200

_MACHINE_PARTS = {
    "Custom Instance": "n1-custom",
    "Custom Extended Instance": "n1-custom-extended",
    "N1 Predefined Instance": "n1-predefined",
    "N2 Instance": "n2-predefined",
    "N2 Custom Instance": "n2-custom",
    "N2 Custom Extended Instance": "n2-custom-extended",
    "N2D AMD Instance": "n2d-predefined",
    "N2D AMD Custom Instance": "n2d-custom",
    "N2D AMD Custom Extended": "n2d-custom-extended",
    "N2D AMD Custom Extended Instance": "n2d-custom-extended",
    "E2 Instance": "e2-predefined",
    "E2 Custom Instance": "e2-custom",
    "Compute optimized": "c2-predefined",
    "Compute optimized Instance": "c2-predefined",
    "C2D AMD Instance": "c2d-predefined",
    "T2D AMD Instance": "t2d-predefined",
}
# By description, less its place and any mention of spot: our name, and the unit that it must be priced in.
_RESOURCES = {
    **{f"{text} Core": (f"{name}-vcpu", "h") for text, name in _MACHINE_PARTS.items()},
    **{f"{text} Ram": (f"{name}-ram", "GiBy.h") for text, name in _MACHINE_PARTS.items()},
    **{
        f"Nvidia Tesla {model} GPU": (f"gpu-nvidia-{model.lower()}", "h")
        for model in ("T4", "V100", "P100", "P4")
    },
    "Nvidia L4 GPU": ("gpu-nvidia-l4", "h"),
    "Storage PD Capacity": ("pd-standard", "GiBy.mo"),
    "Balanced PD Capacity": ("pd-balanced", "GiBy.mo"),
    "SSD backed PD Capacity": ("pd-ssd", "GiBy.mo"),
    "SSD backed Local Storage": ("local-ssd", "GiBy.mo"),
}
_QUALIFIERS = re.compile(r"^(Spot )?Preemptible | attached to .*| (running )?in .*")


def refresh_regions(catalog: Catalog, names: Sequence[str], downloader: Downloader) -> None:
    found: dict[str, dict[str, dict[str, float]]] = {
        name: {"OnDemand": {}, "Preemptible": {}} for name in names
    }
    for sku in _skus(downloader):
        resource, unit = _RESOURCES.get(_QUALIFIERS.sub("", sku["description"]), (None, None))
        usage = sku["category"].get("usageType")
        for region in found.keys() & set(sku.get("serviceRegions", ())):
            if resource and usage in found[region] and (usd := _price(sku, unit)):
                found[region][usage][resource] = usd
    for name, prices in found.items():
        if not prices["OnDemand"]:
            raise BadUsage(f"Google's catalog prices nothing in a region named {name!r}")
        rates = {each: Rate(usd, prices["Preemptible"].get(each)) for each, usd in prices["OnDemand"].items()}
        catalog.regions[name] = _region(catalog, rates, catalog.regions.get(name))


def _skus(downloader: Downloader) -> Iterator[dict[str, Any]]:
    paging: dict[str, str] = {}
    for _ in range(MOST_PAGES):
        page = downloader.json(COMPUTE_ENGINE_SKUS, paging)
        yield from page.get("skus", ())
        if not page.get("nextPageToken"):
            return
        paging = {"pageToken": page["nextPageToken"]}
    raise ValueError(f"it runs to over {MOST_PAGES} pages")


def _price(sku: dict[str, Any], unit: str | None) -> float:
    """The first tier that is not free."""
    expression = sku["pricingInfo"][-1]["pricingExpression"]
    tiers = (
        [tier["unitPrice"] for tier in expression["tieredRates"]] if expression["usageUnit"] == unit else []
    )
    return next(filter(None, (int(each.get("units", 0)) + each.get("nanos", 0) / 1e9 for each in tiers)), 0)


def _region(catalog: Catalog, rates: dict[str, Rate], before: Region | None) -> Region:
    machines = {}
    for name, shape in catalog.shapes.items():
        vcpu, ram = (rates.get(f"{name.partition('-')[0]}-predefined-{part}") for part in ("vcpu", "ram"))
        if vcpu and ram and shape.kind == "standard" and not shape.gpus:
            spot = (
                round(vcpu.spot * shape.vcpus + ram.spot * shape.memory_gib, 6)
                if vcpu.spot and ram.spot
                else None
            )
            machines[name] = Rate(
                round(vcpu.on_demand * shape.vcpus + ram.on_demand * shape.memory_gib, 6), spot
            )
    source = "Google's Cloud Billing Catalog"
    if before:
        kept = len(before.machines.keys() - machines.keys()) + len(before.unit_rates.keys() - rates.keys())
        if kept:
            source += f", except {kept} older prices, such as those of GPU and shared-core machines"
            machines, rates = before.machines | machines, before.unit_rates | rates
    return Region(source, f"{datetime.now(UTC):%Y-%m-%d}", machines, unit_rates=rates)
