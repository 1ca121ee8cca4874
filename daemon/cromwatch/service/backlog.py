"""What has failed or is waiting, and queueing it again."""

from collections.abc import Iterable
from typing import NamedTuple

from cromwatch.settings import Settings
from cromwatch.store import alerts, queue
from cromwatch.store.folder import open_store


class Outbox(NamedTuple):
    destination: str
    messages: int
    reason: str | None


class Backlog(NamedTuple):
    counts: dict[str, int]  # workflows, by state
    troubled: list[queue.Entry]
    undelivered: list[Outbox]


def read_backlog(settings: Settings) -> Backlog:
    with open_store(settings.data_dir) as db:
        return Backlog(queue.counts(db), queue.troubled(db), [Outbox(*row) for row in alerts.undelivered(db)])


def retry(settings: Settings, workflow_ids: Iterable[str]) -> int:
    """Queues these ids, or without any, all that failed or are waiting. Returns how many."""
    with open_store(settings.data_dir) as db:
        chosen = set(workflow_ids) or {entry.id for entry in queue.troubled(db)}
        queue.requeue(db, chosen)
    return len(chosen)
