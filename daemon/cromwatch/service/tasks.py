"""The stored advice, as `tasks` and /api/tasks give it."""

from typing import Any, NamedTuple

from sqlite_utils import Database

from cromwatch.advice.result import ALERT_WINDOW_DAYS, kept_windows, published, window_name
from cromwatch.errors import BadUsage
from cromwatch.service.refresh import refresh_unless_daemon
from cromwatch.settings import Settings
from cromwatch.store.advice import all_advice
from cromwatch.store.folder import open_store

DEFAULT_WINDOW = window_name(ALERT_WINDOW_DAYS)


class Listing(NamedTuple):
    rows: list[dict[str, Any]]
    older: int  # tasks left out, since they did not run in the window


def known_window(settings: Settings, name: str) -> str:
    if name.lower() not in (known := kept_windows(settings.report.windows_days)):
        raise BadUsage(f"the window must be one of {', '.join(known)}; report.windows_days adds others")
    return name.lower()


def stored_listing(db: Database, window: str) -> Listing:
    advice = all_advice(db)
    if any(window not in each.windows for each in advice):
        raise BadUsage(f"there is no {window} window until the daemon has refreshed with these settings")
    rows = published(advice, window)
    return Listing(rows, len(advice) - len(rows))


def fresh_listing(settings: Settings, asked: str) -> Listing:
    window = known_window(settings, asked)
    with open_store(settings.data_dir) as db:
        refresh_unless_daemon(settings, db)
        return stored_listing(db, window)
