import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cromwatch.cromwell.shapes import FAMILIES, custom_shape
from cromwatch.errors import BadUsage
from cromwatch.model import GIB, HOUR, Disk, FailureCause, Platform, UsageProblem
from cromwatch.pricing import Pricer
from cromwatch.pricing.quote import Quote
from cromwatch.settings.pricing import PricingSettings
from tests.advice.histories import PRICER, failure, history, run

RATES = PRICER.table.google.regions["us-central1"].unit_rates
CPU, RAM = RATES["n1-custom-vcpu"], RATES["n1-custom-ram"]
SSD_GIB_HOUR, HDD_GIB_HOUR = RATES["pd-ssd"].on_demand / 730, RATES["pd-standard"].on_demand / 730


def usd(attempt, **settings):
    return (Pricer(PricingSettings(**settings)) if settings else PRICER).cost(attempt)[0]


def saving(attempt, **request):
    quote = Quote(PRICER, history([attempt]))
    return (quote.cost() - quote.cost(**{name: np.array([value]) for name, value in request.items()}))[0]


@pytest.mark.parametrize(
    ("family", "asked", "provided"),
    [
        ("n1", (1, 2), (1, 2)),
        ("n1", (1, 0.1), (1, 1)),
        ("n1", (3, 4.1), (4, 4.25)),
        ("n1", (1, 64), (10, 64)),
        ("n1", (16, 2), (16, 14.5)),
        ("n1", (10, 1), (10, 9)),
        ("n2", (1, 1), (2, 2)),
        ("n2", (33, 64), (36, 64)),
        ("n2d", (5, 2), (8, 4)),
        ("n2d", (17, 64), (32, 64)),
    ],
)
def test_google_cpus_and_memory_pull_each_other_up(family, asked, provided):
    assert custom_shape(family, *asked) == provided


@given(st.sampled_from(sorted(FAMILIES)), st.floats(0.1, 96), st.floats(0.01, 600))
def test_a_google_shape_covers_the_request_within_the_familys_ratio(family, cpus, memory):
    got_cpus, got_memory = custom_shape(family, cpus, memory)
    assert got_cpus >= cpus
    assert got_memory >= memory
    assert FAMILIES[family][0] - 1e-9 <= got_memory / got_cpus <= FAMILIES[family][1]


def test_google_bills_the_machine_and_every_disk():
    disks = {"boot_disk_bytes": 30 * GIB, "other_disks": (Disk(100 * GIB, "HDD"),)}
    cost, basis = PRICER.cost(run(ask=(4, 16, 200), request=disks, seconds=2 * HOUR))
    assert cost == pytest.approx(
        2 * (4 * CPU.on_demand + 16 * RAM.on_demand + 200 * SSD_GIB_HOUR + 130 * HDD_GIB_HOUR)
    )
    assert basis.startswith("Google on-demand list prices in us-central1, as of 20")


def test_spot_region_gpus_discount_and_the_first_minute():
    plain = usd(run(ask=(4, 16, 10)))
    assert usd(run(ask=(4, 16, 10), machine={"preemptible": True})) == pytest.approx(
        4 * CPU.spot + 16 * RAM.spot + 10 * SSD_GIB_HOUR
    )
    assert usd(run(ask=(4, 16, 10), machine={"zone": "europe-west2-a"})) > plain
    gpus = {"gpu_count": 2, "gpu_type": "nvidia-tesla-t4"}
    assert usd(run(ask=(4, 16, 10), request=gpus)) == pytest.approx(
        plain + 2 * RATES["gpu-nvidia-t4"].on_demand
    )
    assert usd(run(ask=(4, 16, 10)), discount_percent=25) == pytest.approx(0.75 * plain)
    assert usd(run(ask=(4, 16, 10), seconds=5)) == pytest.approx(plain / 60)


def test_the_basis_admits_what_the_table_lacks():
    attempt = run(request={"gpu_count": 1, "gpu_type": "nvidia-tesla-k80"}, machine={"zone": "me-west1-a"})
    assert "lacks the attempt's region" in PRICER.cost(attempt)[1]
    assert "GPUs at the site's rate" in PRICER.cost(attempt)[1]


def test_the_machine_on_record_is_the_one_billed():
    attempt = run(ask=(1, 3, 10), machine={"machine_type": "us-central1-b/n1-standard-1"})
    rate = PRICER.table.google.regions["us-central1"].machines["n1-standard-1"].on_demand
    assert usd(attempt) == pytest.approx(rate + 10 * SSD_GIB_HOUR)
    assert saving(attempt, memory_gib=2.5) == 0


def test_cromwells_own_rate_wins_and_moves_in_proportion():
    attempt = run(ask=(4, 16, 10), machine={"vm_usd_per_hour": 1.0})
    assert usd(attempt, discount_percent=50) == pytest.approx(1 + 5 * SSD_GIB_HOUR)
    assert saving(attempt, cpus=2, memory_gib=8) == pytest.approx(0.5)


def test_no_saving_that_the_bill_would_not_show():
    assert saving(run(ask=(16, 14, 10)), memory_gib=2) == 0
    assert saving(run(ask=(10, 64, 10)), cpus=1) == 0
    assert saving(run(request={"predefined_machine": "n2-standard-16"}), cpus=1, memory_gib=1) == 0
    assert saving(run(ask=(1, 2, 375), request={"disk_type": "LOCAL"}), disk_gib=20) == 0
    assert saving(run(platform=Platform.CLUSTER), disk_gib=20) == 0
    assert saving(run(platform=Platform.AWS, ask=(8, 30, 10)), cpus=5, memory_gib=20, disk_gib=1) == 0


def test_aws_starts_the_cheapest_instance_with_room_for_the_job():
    rates = PRICER.table.ec2.regions["us-east-1"].machines
    assert usd(run(platform=Platform.AWS, ask=(4, 7, 10))) == rates["c6i.xlarge"].on_demand
    assert usd(run(platform=Platform.AWS, ask=(4, 8, 10))) == rates["m6i.xlarge"].on_demand
    assert usd(run(platform=Platform.AWS, ask=(4, 7, 10)), aws_spot=True) == rates["c6i.xlarge"].spot
    gpu_job = run(platform=Platform.AWS, ask=(4, 7, 10), request={"gpu_count": 1})
    assert usd(gpu_job) == rates["g4dn.xlarge"].on_demand


def test_a_sites_rates_by_backend():
    attempt = run(platform=Platform.CLUSTER, ask=(2, 10, 730), backend="BigMem")
    assert PRICER.cost(attempt) == (
        pytest.approx(0.1),
        "nominal rates of $0.03 a core-hour and $0.004 a GiB-hour",
    )
    pricer = Pricer(
        PricingSettings(disk_gib_month_usd=0.1, backends={"bigmem": {"memory_gib_hour_usd": 0.01}})
    )
    assert pricer.cost(attempt) == (
        pytest.approx(0.26),
        "the site's rates of $0.03 a core-hour and $0.01 a GiB-hour",
    )
    assert pricer.fingerprint() != PRICER.fingerprint() == Pricer(PricingSettings()).fingerprint()


def test_what_costs_nothing_and_what_is_unknown():
    assert PRICER.cost(run(cache_hit=True)) == (0, "cache hit")
    assert PRICER.cost(run(None, seconds=None, usage_problem=UsageProblem.NEVER_RAN)) == (0, "never ran")
    assert PRICER.cost(run(seconds=None))[0] is None
    assert usd(failure(FailureCause.PREEMPTED)) == usd(run())
    assert "no request is recorded" in PRICER.cost(run(platform=Platform.CLUSTER, ask=(None,) * 3))[1]


@pytest.mark.parametrize(
    "setting", [{"google_region": "moon-1"}, {"aws_region": "moon-1"}, {"aws_families": ["z9"]}]
)
def test_a_setting_that_the_table_lacks_is_named(setting):
    with pytest.raises(BadUsage, match=f"pricing.{next(iter(setting))}"):
        Pricer(PricingSettings(**setting))


def maybe(values):
    return st.none() | values


ATTEMPTS = st.builds(
    run,
    platform=st.sampled_from(Platform),
    ask=st.tuples(maybe(st.integers(1, 500)), maybe(st.floats(0.1, 5000)), maybe(st.integers(1, 5000))),
    seconds=maybe(st.floats(0, 1e6)),
    cache_hit=st.booleans(),
    usage_problem=maybe(st.just(UsageProblem.NEVER_RAN)),
    phases=st.fixed_dictionaries({"localizing": maybe(st.floats(0, 100))}),
    request=st.fixed_dictionaries(
        {
            "gpu_count": maybe(st.integers(0, 99)),
            "disk_type": st.sampled_from([None, "HDD", "LOCAL", "odd"]),
            "cpu_platform": st.sampled_from([None, "AMD Rome", "Intel Ice Lake"]),
            "predefined_machine": st.sampled_from([None, "a2-highgpu-1g", "z9-huge"]),
        }
    ),
    machine=st.fixed_dictionaries(
        {
            "billed_seconds": maybe(st.floats(0, 1e6)),
            "vm_usd_per_hour": maybe(st.floats(0.01, 9)),
            "preemptible": st.booleans(),
            "zone": st.sampled_from([None, "asia-east1-a", "?"]),
            "machine_type": st.sampled_from([None, "custom-2-7168", "n2-custom-4-8192", "g1-small"]),
        }
    ),
)


@given(st.lists(ATTEMPTS, max_size=8))
def test_repricing_a_frame_gives_exactly_what_was_stored(attempts):
    stored = history(attempts)
    quote = Quote(PRICER, stored)
    np.testing.assert_array_equal(quote.cost(), stored["cost_usd"])
    assert quote.bases().tolist() == stored["cost_basis"].tolist()
