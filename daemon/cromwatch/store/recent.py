"""The latest workflows, their calls, and a task's latest inputs."""

from typing import NamedTuple

import msgspec
from sqlite_utils import Database

from cromwatch.model import InputSize, Task
from cromwatch.rows import PHASE_COLUMNS


class Recent(NamedTuple):
    id: str
    name: str | None
    status: str | None
    started_at: float | None
    ended_at: float | None
    stored_at: float

    @property
    def seconds(self) -> float | None:
        return self.ended_at - self.started_at if self.started_at and self.ended_at else None


class Call(NamedTuple):
    task: Task
    shard: int
    attempt: int
    status: str
    failure_cause: str | None
    cache_hit: bool
    started_at: float | None
    ended_at: float | None
    phases: tuple[float | None, ...]  # in the order of PHASE_COLUMNS


def recent_workflows(db: Database, limit: int) -> list[Recent]:
    """Newest first. TSV reports are left out, because they do not say when anything started."""
    query = f"SELECT {', '.join(Recent._fields)} FROM workflows WHERE origin = 'metadata'"
    return [Recent(*row) for row in db.execute(f"{query} ORDER BY ended_at DESC LIMIT ?", [limit])]


def workflow_calls(db: Database, root_workflow_id: str) -> list[Call]:
    rows = db.execute(
        f"SELECT workflow, task, {', '.join(Call._fields[1:-1] + PHASE_COLUMNS)} FROM attempt_rows "
        "WHERE root_workflow_id = ? ORDER BY started_at, shard, attempt",
        [root_workflow_id],
    )
    phases_from = -len(PHASE_COLUMNS)
    return [Call._make((Task(*row[:2]), *row[2:phases_from], row[phases_from:])) for row in rows]


def recent_inputs(db: Database, task: Task, limit: int = 500) -> list[dict[str, InputSize]]:
    """The inputs of the attempts that were stored last."""
    query = "SELECT inputs FROM attempt_rows WHERE workflow = ? AND task = ? ORDER BY id DESC LIMIT ?"
    return [
        msgspec.json.decode(row[0], type=dict[str, InputSize]) for row in db.execute(query, [*task, limit])
    ]
