"""When an alert fires, reminds, falls quiet and resolves."""

import uuid
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from msgspec.structs import replace
from sqlite_utils import Database

from cromwatch.advice.result import ALERT_WINDOW_DAYS, TaskAdvice
from cromwatch.alerts.announce import Changes, announce
from cromwatch.alerts.conditions import CONDITIONS, WINDOW, Reading
from cromwatch.model import DAY, Task
from cromwatch.report.addresses import task_page
from cromwatch.settings import Settings
from cromwatch.store.alerts import Alert, open_alerts
from cromwatch.store.workflows import workflow_labels

LISTED = "alerts.mute lists the task"
IDLE = f"the task did not run for {ALERT_WINDOW_DAYS} days"


def evaluate_alerts(db: Database, tasks: list[TaskAdvice], settings: Settings, now: float) -> list[Alert]:
    """Returns the news, which goes to each destination as one message."""
    before = {(Task(alert.workflow, alert.task), alert.kind): alert for alert in open_alerts(db)}
    advice_of = {advice.key: advice for advice in tasks}
    changes = Changes([], [], [], [])
    for task, kind in sorted({*before, *((task, kind) for task in advice_of for kind in CONDITIONS)}):
        old, advice = before.get((task, kind)), advice_of.get(task)
        reading = CONDITIONS[kind].read(advice, settings, now) if advice else Reading.UNCLEAR
        muted = LISTED if _is_listed(task, settings, now) else None
        if old:
            muted = muted or (IDLE if _is_idle(old, advice, reading, now) else None)
            alert = _follow(replace(old, muted=muted), advice, reading, settings, now)
        elif advice and reading is Reading.LOUD and not muted:
            alert = _fire(db, kind, advice, settings, now)
        else:
            continue
        if alert != old:
            changes.changed.append(alert)
        if not old or (alert.status, alert.reminder) != (old.status, old.reminder):
            changes.news.append(alert)
        elif alert.muted and not old.muted:
            changes.newly_muted.append(alert)
        if reading is Reading.LOUD and not muted:
            changes.loud.append(alert)
    announce(db, settings.alerts, changes)
    return changes.news


def _fire(db: Database, kind: str, advice: TaskAdvice, settings: Settings, now: float) -> Alert:
    alert = Alert(
        id=str(uuid.uuid4()),
        kind=kind,
        workflow=advice.workflow,
        task=advice.task,
        labels=workflow_labels(db, advice.last_root_workflow_id) | settings.alerts.extra_labels,
        fired_at=now,
        notified_at=now,
    )
    return _describe(alert, advice, settings, now)


def _follow(
    alert: Alert, advice: TaskAdvice | None, reading: Reading, settings: Settings, now: float
) -> Alert:
    if advice is None or reading is Reading.UNCLEAR:
        return alert
    if reading is Reading.PRESENT:
        return replace(alert, seen_until=advice.last_ran_at or 0)
    if reading is Reading.GONE:
        if (advice.last_succeeded_at or 0) <= alert.seen_until:
            return alert
        summary = CONDITIONS[alert.kind].resolved(advice)
        return replace(alert, status="resolved", summary=summary, runtime_block=None, muted=None)
    interval = settings.alerts.remind_days * DAY
    if interval and not alert.muted and now - alert.notified_at >= interval:
        alert = replace(alert, reminder=alert.reminder + 1, notified_at=now)
    return _describe(alert, advice, settings, now)


def _describe(alert: Alert, advice: TaskAdvice, settings: Settings, now: float) -> Alert:
    return replace(
        alert,
        summary=CONDITIONS[alert.kind].firing(advice, now),
        saving_usd=round(advice.windows[WINDOW].saving_usd, 2),
        runtime_block=None if advice.provisional else advice.runtime_block,
        url=settings.http.address() + task_page(advice.key),
        seen_until=advice.last_ran_at or 0,
    )


def _is_idle(alert: Alert, advice: TaskAdvice | None, reading: Reading, now: float) -> bool:
    if alert.muted == IDLE:
        # One cheap run must not bring back figures that are a month old.
        return reading is not Reading.LOUD
    last_ran_at = (advice and advice.last_ran_at) or alert.seen_until
    return last_ran_at < now - ALERT_WINDOW_DAYS * DAY


def _is_listed(task: Task, settings: Settings, now: float) -> bool:
    today = datetime.fromtimestamp(now, UTC).date()
    return any(
        fnmatchcase(str(task), mute.task) and today <= (mute.until or today) for mute in settings.alerts.mute
    )
