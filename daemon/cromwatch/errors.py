"""Failures that cromwatch expects, sorted by what should happen next.

Messages reach logs, pages and terminals: they name the cause and hold no secret.
"""

import traceback
from pathlib import Path


class CromwatchError(Exception):
    """Something the user can understand and mend. A queued workflow uses up one retry."""

    cause = "error"  # the label in metrics


class BadUsage(CromwatchError):
    """Wrong settings or arguments: exit code 2."""

    cause = "settings"


class BadInput(CromwatchError):
    """Input that will be just as wrong next time, so it is not retried."""

    cause = "bad-input"


class NotReady(CromwatchError):
    """Cromwell has not finished writing this workflow's metadata."""

    cause = "not-ready"


class UnknownWorkflow(CromwatchError):
    """Cromwell does not know the id, or does not know it yet."""

    cause = "unknown-workflow"


class StillRunning(NotReady):
    """The workflow itself has not ended."""

    cause = "still-running"


class IsSubworkflow(CromwatchError):
    """Its attempts are collected with its root's."""

    cause = "subworkflow"

    def __init__(self, root_id: str) -> None:
        super().__init__(root_id)
        self.root_id = root_id

    def __str__(self) -> str:
        return f"this is a subworkflow of {self.root_id}"


class Outage(CromwatchError):
    """A service is down or refuses our credentials. No workflow is to blame."""

    cause = "outage"


class StorageOutage(Outage):
    """An object store is down, or its credentials have expired."""

    cause = "storage-outage"


class StoreError(CromwatchError):
    """The database cannot be used until someone mends it."""

    cause = "database"


class Fault(CromwatchError):
    """A bug in cromwatch, or the death of one of its processes."""

    cause = "internal"

    @classmethod
    def at(cls, error: Exception) -> "Fault":
        return cls(f"a fault in cromwatch: {describe_fault(error)}")


def describe_fault(error: BaseException) -> str:
    """Where a bug struck. Its message is left out, since it may quote metadata or a secret."""
    frames = reversed(traceback.extract_tb(error.__traceback__)[-4:])
    return f"{type(error).__name__} at " + " < ".join(
        f"{Path(at.filename).name}:{at.lineno}" for at in frames
    )
