"""Advice and alerts for tests to start from."""

from datetime import UTC, datetime

from cromwatch.advice.result import TaskAdvice, Totals, Verdict
from cromwatch.model import DAY
from cromwatch.store.alerts import Alert

START = datetime(2026, 3, 1, 12, tzinfo=UTC).timestamp()


def advice(status="critical", *, ran=0, wasted=50, share=0.6, kills=(), **more):
    return TaskAdvice(
        workflow="Wgs",
        task="Align",
        status=Verdict(status),
        summary="Why.",
        saving_share=share,
        still_wasteful=share > 0.25,
        runtime_block="runtime {}",
        windows={"30d": Totals(cost_usd=100, wasted_usd=90, saving_usd=wasted)},
        last_ran_at=START + ran * DAY,
        last_succeeded_at=START + ran * DAY,
        out_of_memory_at=[START + day * DAY for day in kills],
        **more,
    )


def alert(task="Align", **changes):
    fields = {
        "id": f"id-of-{task}",
        "kind": "over-provisioned",
        "summary": "Why.",
        "saving_usd": 66.0,
        "runtime_block": 'runtime { memory: "4 GiB" }',
        "url": "https://cromwatch.example.org/tasks/a.html",
        "labels": {"team": "genomes"},
    }
    return Alert(workflow="Wgs", task=task, fired_at=START, notified_at=START, **fields | changes)
