"""When someone changed a task's request, as opposed to a formula following its input."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cromwatch.report.plotted_runs import PlottedRuns
from cromwatch.report.resources import Resource

MAX_CHANGES = 5
STEADY_WORKFLOWS = 3
ROUNDING = 1.5  # how far rounding up can move a small request


class RequestChange(NamedTuple):
    at: float
    before: float
    after: float


def request_changes(runs: PlottedRuns, resource: Resource) -> list[RequestChange]:
    """The latest steps between workflows that held on both sides, or that inputs cannot explain."""
    # Retries are left out, since Cromwell raises their memory by itself.
    rows = np.flatnonzero((runs["attempt"] == 1) & (runs[resource.requested] > 0) & (runs["ended_at"] > 0))
    if not len(rows):
        return []
    workflow, _ = pd.factorize(runs.workflow[rows])
    _, firsts, counts = np.unique(workflow, return_index=True, return_counts=True)
    # Each workflow is represented by the attempt with its median request.
    by_request = rows[np.lexsort((runs[resource.requested][rows], workflow))]
    typical = by_request[counts.cumsum() - counts // 2 - 1]
    request, size = runs[resource.requested][typical], runs["input_bytes"][typical]

    changes = []
    for index in np.flatnonzero(np.diff(request)) + 1:
        before, after = request[max(0, index - STEADY_WORKFLOWS) : index], request[index:][:STEADY_WORKFLOWS]
        held = len(before) + len(after) > STEADY_WORKFLOWS and not np.ptp(before) and not np.ptp(after)
        growth = size[index] / size[index - 1] if size[index - 1] > 0 else np.nan
        step = after[0] / before[-1]
        unexplained = growth >= 0 and not min(1, growth) / ROUNDING <= step <= max(1, growth) * ROUNDING
        if held or unexplained or len(request) == 2:
            changes.append(RequestChange(float(runs["ended_at"][rows[firsts[index]]]), before[-1], after[0]))
    return changes[-MAX_CHANGES:]
