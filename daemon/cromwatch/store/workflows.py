"""Storing a collected workflow, and reading it back."""

import time
from collections.abc import Callable, Collection
from enum import StrEnum
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import asdict, replace
from sqlite_utils import Database

from cromwatch.model import TERMINAL_STATUSES, Attempt, FailureCause, Task, Workflow, total_input_bytes
from cromwatch.rows import COLUMNS, IDENTITY, Cost, attempt_of_row, attempt_row
from cromwatch.store.columns import COLUMN_LIST, from_sql, to_sql
from cromwatch.store.database import insert_rows, write
from cromwatch.store.dirty import mark_dirty

_HEADER = ("id", "name", "status", "origin", "submitted_at", "started_at", "ended_at")
_identity = attrgetter(*IDENTITY)


class Saved(StrEnum):
    STORED = "stored"
    UNCHANGED = "already stored"
    KEPT_FINISHED = "kept the finished record that is already stored"
    KEPT_RICHER = "kept the richer record that came from metadata"
    KEPT_ROOT = "kept the root workflow that already holds this subworkflow"


def save_workflow(
    db: Database, workflow: Workflow, price: Callable[[Attempt], Cost], keep_labels: Collection[str] = ()
) -> Saved:
    """Replaces what is stored under this id and marks its tasks dirty, in one transaction."""
    labels = {name: value for name, value in workflow.labels.items() if name in keep_labels}
    attempts = sorted(workflow.attempts, key=_identity)
    workflow = replace(workflow, labels=labels, attempts=attempts, storage_outage=None)
    members = {workflow.id, *(attempt.workflow_id for attempt in attempts)}
    with write(db):
        if _is_part_of_another(db, workflow.id):
            return Saved.KEPT_ROOT
        if workflow.origin == "tsv" and any(_came_from_metadata(db, each) for each in members):
            return Saved.KEPT_RICHER
        if stored := load_workflow(db, workflow.id):
            if _is_finished(stored) and not _is_finished(workflow):
                return Saved.KEPT_FINISHED
            workflow = _keeping_measurements(workflow, stored)
            if workflow == stored:
                return Saved.UNCHANGED
        # Subworkflows that were imported on their own now belong to this root.
        for workflow_id in members:
            delete_workflow(db, workflow_id)
        _insert(db, workflow, price)
    return Saved.STORED


def delete_workflow(db: Database, workflow_id: str) -> None:
    with write(db):
        tasks = "SELECT DISTINCT workflow, task FROM attempt_rows WHERE root_workflow_id = ?"
        mark_dirty(db, db.execute(tasks, [workflow_id]).fetchall())
        db.execute("DELETE FROM workflows WHERE id = ?", [workflow_id])


def load_workflow(db: Database, workflow_id: str) -> Workflow | None:
    header = db.execute(f"SELECT {', '.join(_HEADER)}, labels FROM workflows WHERE id = ?", [workflow_id])
    if not (row := header.fetchone()):
        return None
    rows = db.execute(
        f"SELECT {COLUMN_LIST}, points FROM attempt_rows LEFT JOIN series ON attempt_id = id "
        "WHERE root_workflow_id = ?",
        [workflow_id],
    )
    attempts = [attempt_of_row(from_sql(values), series) for *values, series in rows]
    return Workflow(
        **dict(zip(_HEADER, row[:-1], strict=True)),
        labels=msgspec.json.decode(row[-1]),
        attempts=sorted(attempts, key=_identity),
    )


def workflow_labels(db: Database, workflow_id: str | None) -> dict[str, str]:
    row = db.execute("SELECT labels FROM workflows WHERE id = ?", [workflow_id]).fetchone()
    return msgspec.json.decode(row[0], type=dict[str, str]) if row else {}


def _is_finished(workflow: Workflow) -> bool:
    return workflow.origin == "tsv" or workflow.status in TERMINAL_STATUSES


def _is_part_of_another(db: Database, workflow_id: str) -> bool:
    query = "SELECT root_workflow_id FROM attempt_rows WHERE workflow_id = ? LIMIT 1"
    return db.execute(query, [workflow_id]).fetchone() not in (None, (workflow_id,))


def _came_from_metadata(db: Database, workflow_id: str) -> bool:
    """Whether it is stored from metadata, as a root or inside one."""
    query = """SELECT 1 FROM workflows WHERE origin = 'metadata'
        AND id IN (?1, (SELECT root_workflow_id FROM attempt_rows WHERE workflow_id = ?1 LIMIT 1))"""
    return db.execute(query, [workflow_id]).fetchone() is not None


def _insert(db: Database, workflow: Workflow, price: Callable[[Attempt], Cost]) -> None:
    header = [getattr(workflow, name) for name in _HEADER]
    db.execute(
        "INSERT INTO workflows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [*header, msgspec.json.encode(workflow.labels).decode(), time.time()],
    )
    first_id = db.execute("SELECT coalesce(max(id), 0) + 1 FROM attempt_rows").fetchone()[0]
    numbered = list(enumerate(workflow.attempts, first_id))
    rows = ([number, *to_sql(attempt_row(workflow.id, each, price(each)))] for number, each in numbered)
    insert_rows(db, f"INSERT OR REPLACE INTO attempt_rows (id, {', '.join(COLUMNS)})", rows)
    # Only the last of two attempts with one identity has a row.
    kept = {_identity(each): (number, each) for number, each in numbered}.values()
    series = (
        (number, each.ended_at, each.usage.series)
        for number, each in kept
        if each.usage and each.usage.series
    )
    insert_rows(db, "INSERT INTO series", series)
    mark_dirty(db, {Task(attempt.workflow, attempt.task) for attempt in workflow.attempts})


def _keeping_measurements(new: Workflow, old: Workflow) -> Workflow:
    """A file that has gone since the last collection must not blank what it gave then."""
    before = {_identity(attempt): attempt for attempt in old.attempts}
    attempts = [
        _merge(attempt, before.pop(_identity(attempt))) if _identity(attempt) in before else attempt
        for attempt in new.attempts
    ]
    if old.origin == new.origin == "metadata":
        # Attempts never leave a workflow, so a document that lacks some is merely less complete.
        attempts = sorted([*attempts, *before.values()], key=_identity)
    return replace(new, attempts=attempts)


def _merge(new: Attempt, old: Attempt) -> Attempt:
    known = {name: size for name, size in new.inputs.items() if size.bytes is not None}
    inputs = new.inputs | old.inputs | known
    if inputs != new.inputs:
        new = replace(new, inputs=inputs, input_bytes=total_input_bytes(inputs))
    if _quality(old) > _quality(new):
        new = replace(
            new,
            usage=old.usage,
            usage_problem=old.usage_problem,
            run_seconds=old.run_seconds,
            phases=old.phases,
            machine=old.machine,
        )
    if new.failure_cause is FailureCause.UNKNOWN and old.failure_cause:
        new = replace(new, failure_cause=old.failure_cause, killed=old.killed)
    return replace(new, request=replace(old.request, **_known_fields(new.request)))


def _quality(attempt: Attempt) -> tuple[bool, bool]:
    return attempt.usage is not None, attempt.usage is not None and attempt.usage_problem is None


def _known_fields(part: msgspec.Struct) -> dict[str, Any]:
    return {name: value for name, value in asdict(part).items() if value is not None}
