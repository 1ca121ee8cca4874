"""Delivers one destination's messages from the outbox, in order, for as long as it takes."""

import time
from collections.abc import Sequence

import structlog
from sqlite_utils import Database

from cromwatch.alerts.destinations import DESTINATIONS
from cromwatch.alerts.destinations.common import Rejected, Undelivered
from cromwatch.model import DAY, HOUR
from cromwatch.settings.alerts import AlertsSettings
from cromwatch.store import alerts as store

REJECTED_RETRY_SECONDS = HOUR
REJECTED_KEPT_DAYS = 7

log = structlog.get_logger()


class Courier:
    def __init__(self, name: str, settings: AlertsSettings) -> None:
        self.name = name
        self._settings = settings
        self._destination = DESTINATIONS[name]
        self._resend_at = self._retry_at = 0.0
        self._rejection: Rejected | None = None

    def deliver(self, db: Database) -> int:
        """Returns how many messages it sent. Raises Undelivered at an outage, or last if any was rejected."""
        sent, self._rejection = 0, None
        may_retry = time.monotonic() >= self._retry_at
        # Decided first, so that a first rejection below is not retried at once.
        is_retry_due = may_retry and bool(store.rejected_entries(db, self.name))
        try:
            while entries := store.next_message(db, self.name):
                sent += self._send(db, entries)
            if is_retry_due and (entries := store.rejected_entries(db, self.name)):
                sent += self._send(db, entries)
            self._resend_if_due(db)
        except Undelivered as error:
            store.mark_undelivered(db, self.name, str(error))
            log.warning("alerts not delivered yet", destination=self.name, reason=str(error))
            raise
        if self._rejection:
            if may_retry:
                self._retry_at = time.monotonic() + REJECTED_RETRY_SECONDS
            raise self._rejection
        return sent

    def _send(self, db: Database, entries: Sequence[store.Entry]) -> int:
        try:
            self._destination.send(self._settings, [entry.alert for entry in entries])
        except Rejected as rejection:
            # It may be too large, or hold one alert that the destination objects to.
            if half := len(entries) // 2:
                return self._send(db, entries[:half]) + self._send(db, entries[half:])
            self._set_aside(db, entries[0], rejection)
            return 0
        store.remove_entries(db, entries)
        return 1

    def _set_aside(self, db: Database, entry: store.Entry, rejection: Rejected) -> None:
        now, self._rejection = time.time(), rejection
        about = {"destination": self.name, "id": entry.alert.id, "reason": str(rejection)}
        if entry.rejected_at and now - entry.rejected_at > REJECTED_KEPT_DAYS * DAY:
            store.remove_entries(db, [entry])
            log.error("gave up on a rejected alert", **about, summary=entry.alert.summary)
        else:
            store.mark_rejected(db, entry, f"rejected, and tried again hourly: {rejection}", now)
            log.warning("alert rejected", **about)

    def _resend_if_due(self, db: Database) -> None:
        interval = self._destination.resend_seconds
        if interval and time.monotonic() >= self._resend_at:
            if alerts := [alert for alert in store.open_alerts(db) if not alert.muted]:
                self._destination.send(self._settings, alerts)
            self._resend_at = time.monotonic() + interval
