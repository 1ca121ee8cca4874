"""The instance that AWS Batch would start for a job."""

from cromwatch.pricing.table import Catalog
from cromwatch.pricing.tariff import Offer, Placement, Tariff, cheapest_that_fits, list_prices
from cromwatch.settings.pricing import PricingSettings

# The kernel and the ECS agent keep the rest, so a 16 GiB job does not fit a 16 GiB instance.
MEMORY_FOR_JOBS = 0.95


def aws_tariff(place: Placement, catalog: Catalog, settings: PricingSettings) -> Tariff:
    factor = 1 - settings.discount_percent / 100
    spot = settings.aws_spot or place.preemptible
    machines = [each for each in catalog.machine_types(settings.aws_region) if each.shape.kind == "standard"]
    allowed = [each for each in machines if each.family in settings.aws_families]
    gpus = place.gpu_count or 0
    suitable = (
        [each for each in allowed if each.shape.gpus >= gpus]
        or [each for each in machines if each.shape.gpus >= gpus]
        or allowed
    )
    offers = [
        Offer(
            shape.vcpus, shape.memory_gib * MEMORY_FOR_JOBS, factor * ((spot and rate.spot) or rate.on_demand)
        )
        for _, shape, rate in suitable
    ]

    def beyond_the_largest(cpus: float, memory_gib: float) -> Offer:
        usd = min(max(cpus / each.cpus, memory_gib / each.memory_gib) * each.usd_per_hour for each in offers)
        return Offer(cpus, memory_gib, usd)

    def offer(cpus: float, memory_gib: float) -> Offer:
        # The container is held to its request, however large the instance.
        instance = cheapest_that_fits(offers, beyond_the_largest, cpus, memory_gib)
        return Offer(cpus, memory_gib, instance.usd_per_hour)

    as_of = catalog.regions[settings.aws_region].as_of
    notes = list_prices("AWS", spot, settings.aws_region, as_of, settings.discount_percent)
    return Tariff(", ".join([*notes, "for the cheapest instance that fits, without storage"]), offer)
