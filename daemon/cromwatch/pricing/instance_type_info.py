"""HPC Cost Simulator's instance_type_info.json, in its current and its older layout."""

import msgspec
from msgspec import Struct

from cromwatch.pricing.table import Catalog, Kind, Rate, Region, Shape

_KINDS: dict[str, Kind] = {"nitro": "standard", "xen": "xen"}


class _Pricing(Struct):
    # Its Reserved Instance rates are not read: they are no savings plan's.
    OnDemand: float | None = None
    spot: dict[str, float] | None = None
    EC2SavingsPlan: dict[str, float | str | None] | None = None
    ComputeSavingsPlan: dict[str, float | str | None] | None = None


class _InstanceType(Struct):
    MemoryInMiB: float
    DefaultCores: float = 0
    DefaultVCpus: float = 0
    CoreCount: float = 0  # the older layout's
    ThreadsPerCore: float = 1
    SustainedClockSpeedInGhz: float | None = None
    Hypervisor: str | None = None
    architecture: str = "x86_64"
    GpuCount: float | None = None
    pricing: _Pricing | None = None

    def shape(self) -> Shape:
        return Shape(
            vcpus=self.DefaultVCpus or self.CoreCount * self.ThreadsPerCore,
            cores=self.DefaultCores or self.CoreCount,
            memory_gib=self.MemoryInMiB / 1024,
            clock_ghz=self.SustainedClockSpeedInGhz,
            architecture="arm64" if self.architecture.startswith("arm") else "x86_64",
            gpus=self.GpuCount or 0,
            kind=_KINDS.get((self.Hypervisor or "").strip().lower(), "metal"),
        )


def read_catalog(content: bytes, source: str) -> Catalog:
    catalog = Catalog()
    for name, entries in msgspec.json.decode(content, type=dict[str, dict[str, msgspec.Raw]]).items():
        listing = entries.get("instance_types") or msgspec.json.encode(entries)
        types = msgspec.json.decode(listing, type=dict[str, _InstanceType], strict=False)
        region = Region(source, None, {}, "the dearest zone's")
        for type_name, each in types.items():
            if not (pricing := each.pricing) or not pricing.OnDemand:
                continue
            catalog.shapes[type_name] = each.shape()
            spot = max((pricing.spot or {}).values(), default=0)
            region.machines[type_name] = Rate(pricing.OnDemand, spot or None)
            for plan, rate in ((pricing.EC2SavingsPlan or {}) | (pricing.ComputeSavingsPlan or {})).items():
                if " SP " in plan and rate and float(rate) > 0:
                    region.savings_plans.setdefault(plan, {})[type_name] = float(rate)
        if region.machines:
            catalog.regions[name] = region
    if not catalog.regions:
        raise ValueError("no instance type in it has a price")
    return catalog
