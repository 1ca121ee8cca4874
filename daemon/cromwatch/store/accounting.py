"""The queue of workflows whose attempts are still to be joined to scheduler accounting."""

from typing import NamedTuple

from sqlite_utils import Database

from cromwatch.model import Platform
from cromwatch.store.database import write


class Waiting(NamedTuple):
    workflow_id: str
    tries: int


class Submission(NamedTuple):
    backend: str | None
    job_id: str
    started_at: float | None


def enqueue(db: Database, workflow_id: str, due_at: float, tries: int = 0) -> None:
    with write(db):
        db.execute("INSERT OR REPLACE INTO accounting_queue VALUES (?, ?, ?)", [workflow_id, due_at, tries])


def enqueue_stored(db: Database, due_at: float) -> None:
    query = """
        INSERT OR IGNORE INTO accounting_queue (workflow_id, due_at)
        SELECT DISTINCT root_workflow_id, ? FROM attempt_rows WHERE platform = ? AND job_id IS NOT NULL
    """
    with write(db):
        db.execute(query, [due_at, Platform.CLUSTER.value])


def dequeue(db: Database, workflow_id: str) -> None:
    with write(db):
        db.execute("DELETE FROM accounting_queue WHERE workflow_id = ?", [workflow_id])


def due(db: Database, now: float) -> list[Waiting]:
    query = "SELECT workflow_id, tries FROM accounting_queue WHERE due_at <= ? ORDER BY due_at DESC"
    return [Waiting(*row) for row in db.execute(query, [now])]


def submissions(db: Database, workflow_id: str) -> list[Submission]:
    query = """
        SELECT backend, job_id, started_at FROM attempt_rows
        WHERE root_workflow_id = ? AND platform = ? AND job_id IS NOT NULL AND NOT cache_hit
    """
    return [Submission(*row) for row in db.execute(query, [workflow_id, Platform.CLUSTER.value])]
