"""Which destination is told what."""

from typing import NamedTuple

import structlog
from sqlite_utils import Database

from cromwatch.alerts.destinations import destinations
from cromwatch.settings.alerts import AlertsSettings
from cromwatch.store.alerts import Alert, empty_outbox, post, save_alerts, undelivered
from cromwatch.store.bookmarks import bookmark, set_bookmark
from cromwatch.store.database import write

_UP_TO_DATE = "alert_destinations"  # the bookmark that names those which have missed nothing

log = structlog.get_logger()


class Changes(NamedTuple):
    changed: list[Alert]  # in any way
    news: list[Alert]  # fired, resolved or due a reminder
    newly_muted: list[Alert]
    loud: list[Alert]  # all that would fire now, changed or not


def announce(db: Database, settings: AlertsSettings, changes: Changes) -> None:
    """The new state and the messages about it commit together."""
    configured = destinations(settings)
    up_to_date = set((bookmark(db, _UP_TO_DATE) or "").split())
    removed = {name: messages for name, messages, _ in undelivered(db) if name not in configured}
    if not changes.changed and not removed and configured.keys() <= up_to_date:
        return
    with write(db):
        save_alerts(db, changes.changed)
        for name in removed:
            empty_outbox(db, name)
        for name, destination in configured.items():
            # One that is new, or is back after missing something, hears of every alert that holds.
            alerts = changes.news if name in up_to_date else changes.loud
            alerts = alerts + changes.newly_muted if destination.resend_seconds else alerts
            post(db, name, sorted(alerts, key=lambda alert: (alert.status, -alert.saving_usd)))
        missed_nothing = set() if changes.news else up_to_date - removed.keys()
        set_bookmark(db, _UP_TO_DATE, " ".join(sorted(missed_nothing | configured.keys())))
    for alert in changes.news:
        log.warning("alert", id=alert.id, status=alert.status, summary=alert.summary, url=alert.url)
    for alert in changes.newly_muted:
        log.info("alert muted, not fixed", id=alert.id, summary=alert.summary, reason=alert.muted)
    for name, messages in removed.items():
        log.warning("dropped messages for a destination that is not set", destination=name, messages=messages)
