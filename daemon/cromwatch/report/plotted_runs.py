"""The attempts that a task page plots, and the kinds of point that they make."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cromwatch.model import FailureCause, Status
from cromwatch.report.figures import Numbers, Positions, labels
from cromwatch.report.resources import BUSY_CPU, CPU, DISK, DURATION, MEMORY, Resource


class PlottedRuns:
    """The attempts that were not cache hits, as arrays: a page takes too many small slices for pandas."""

    def __init__(self, history: pd.DataFrame) -> None:
        self._history = history
        self.rows = np.flatnonzero(~history["cache_hit"].to_numpy())
        self._columns: dict[str, NDArray[Any]] = {}
        self._hovers = np.full(len(self.rows), None)
        self.succeeded: NDArray[np.bool_] = self["status"] == Status.SUCCEEDED.value
        self.preempted = self["failure_cause"] == FailureCause.PREEMPTED.value
        self.failed = (self["status"] == Status.FAILED.value) & ~self.preempted

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> NDArray[Any]:
        if column not in self._columns:
            self._columns[column] = self._history[column].to_numpy()[self.rows]
        return self._columns[column]

    def resources(self) -> tuple[Resource, ...]:
        """Advice on CPU rests on a run's busy part, but TSV reports and schedulers give only its mean."""
        busy, mean = (np.isfinite(self[each.used]).sum() for each in (BUSY_CPU, CPU))
        return MEMORY, DISK, BUSY_CPU if 2 * busy > mean else CPU, DURATION

    def whole(self, resource: Resource) -> NDArray[np.bool_]:
        """Those whose figure for this resource is more than a lower bound."""
        return self.succeeded if resource is DURATION else np.logical_and(self.succeeded, self["measured"])

    def used(self, resource: Resource) -> Numbers:
        """An attempt that ran out and left no figure is placed at its request."""
        used = self[resource.used]
        ran_out = (self["failure_cause"] == resource.key) & np.isnan(used)
        return np.where(ran_out, self[resource.requested], used)

    def input_bytes(self, names: tuple[str, ...]) -> Numbers:
        """The size of these inputs, or with no names, of all. An absent optional input is empty."""
        if not names:
            return self["input_bytes"]
        inputs, total = self["inputs"].tolist(), np.zeros(len(self))
        for name in names:
            total += np.array([each[name].bytes if name in each else 0 for each in inputs], float)
        return np.where(self["inputs"].astype(bool), total, np.nan)

    @cached_property
    def workflow(self) -> Positions:
        """Root workflows, numbered."""
        return pd.factorize(self["root_workflow_id"])[0]

    def describe(self, rows: Positions) -> list[str]:
        columns = (
            self[name][rows].tolist() for name in ("root_workflow_id", "shard", "attempt", "failure_cause")
        )
        return [
            workflow_id[:8]
            + (f", shard {shard}" if shard >= 0 else "")
            + (f", attempt {attempt}" if attempt > 1 else "")
            + (f" (failed: {cause})" if cause else "")
            for workflow_id, shard, attempt, cause in zip(*columns, strict=True)
        ]

    def hovers(self, rows: Positions) -> list[str]:
        """Kept, since a page's plots share most of their points."""
        new = rows[~self._hovers[rows].astype(bool)]
        self._hovers[new] = labels(self.describe(new))
        return list(self._hovers[rows].tolist())
