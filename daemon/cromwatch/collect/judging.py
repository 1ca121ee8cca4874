"""What a monitoring log proves about the attempt that left it."""

from msgspec.structs import replace

from cromwatch.cromwell.attempts import Found
from cromwatch.cromwell.machines import cpus_of
from cromwatch.cromwell.shapes import custom_shape, family_for
from cromwatch.model import GIB, MIB, Attempt, FailureCause, Platform, Status, Usage, UsageProblem
from cromwatch.monitoring.dialects import DIALECTS

# A request this close to a node's whole memory leaves no room for other tasks. One far above it
# shows that requests are not enforced.
WHOLE_NODE_TOLERANCE = 0.15
# A whole log misses no more of the command than the largest of these.
MISSED_INTERVALS, MISSED_SECONDS, MISSED_SHARE = 3, 30, 0.05
# Where events time the command together with its file copies, those get this generous allowance.
COPY_SECONDS, COPY_BYTES_PER_SECOND = 900, 20 * MIB
FULL_DISK_SHARE = 0.995
_COARSE_DISK_SOURCES = {dialect.name for dialect in DIALECTS if dialect.coarse_disk}


def machine_cpus(attempt: Attempt) -> float | None:
    """The CPUs of the machine that ran it, which are often more than it asked for."""
    if machine_type := attempt.machine.machine_type or attempt.request.predefined_machine:
        return cpus_of(machine_type)
    request = attempt.request
    if attempt.machine.platform is not Platform.GOOGLE or not request.cpu:
        return None
    # GCP Batch does not say what it started, but Cromwell chose it by a fixed rule.
    family = family_for(request.cpu_platform)
    return custom_shape(family, request.cpu, (request.memory_bytes or 0) / GIB)[0]


def apply_usage(found: Found, usage: Usage) -> None:
    attempt = found.attempt
    whole = _covers_the_run(found, usage)
    # Without an end record, the last sample stands for the interval after it as well.
    tail = (usage.interval_seconds or 0) if usage.saw_end is None else 0
    if sampled := (usage.observed_seconds or 0) + tail:
        seconds = min(sampled, attempt.phases.running or sampled) if tail else sampled
        # What kills a job kills its monitor too, so that log stops when the job did.
        _time_by_samples(found, seconds, to_the_end=whole or attempt.killed)
    if usage.scope == "machine" and not _had_own_machine(found, usage):
        attempt.usage_problem = UsageProblem.SHARED_MACHINE
        return
    attempt.usage = usage
    attempt.usage_problem = None if whole else UsageProblem.PARTIAL_LOG
    if attempt.failure_cause is FailureCause.UNKNOWN:
        if usage.oom_kills:
            attempt.failure_cause, attempt.killed = FailureCause.MEMORY, True
        elif _filled_its_disk(attempt, usage):
            attempt.failure_cause = FailureCause.DISK


def _had_own_machine(found: Found, usage: Usage) -> bool:
    machine, asked = found.attempt.machine, found.attempt.request.memory_bytes
    if machine.platform is Platform.GOOGLE:
        return True
    # Azure's TES server starts a VM for each task. Other TES servers share nodes.
    if machine.platform is Platform.TES and (machine.vm_usd_per_hour or _is_on_azure(found)):
        return True
    total = usage.memory_total_bytes
    return bool(asked and total and abs(total - asked) <= WHOLE_NODE_TOLERANCE * asked)


def _is_on_azure(found: Found) -> bool:
    return (root := found.call_root or "").startswith("az://") or ".blob.core." in root


def _covers_the_run(found: Found, usage: Usage) -> bool:
    if usage.saw_end is False:
        return False
    attempt, timing, observed = found.attempt, found.timing, usage.observed_seconds
    if usage.saw_end is None and (attempt.killed or attempt.status is Status.UNFINISHED):
        return False
    if observed is None:
        return True
    # An end record says only that the watched process ended, which may not have been the whole command.
    sampling = max(MISSED_SECONDS, MISSED_INTERVALS * (usage.interval_seconds or 0))
    if timing.command_seconds is not None:
        return timing.command_seconds - observed <= max(sampling, MISSED_SHARE * timing.command_seconds)
    if timing.from_backend and (running := timing.phases.running):
        copied = max(2 * (attempt.input_bytes or 0), usage.disk_peak_bytes or 0)
        copying = COPY_SECONDS + copied / COPY_BYTES_PER_SECOND
        return running - observed <= max(sampling + copying, MISSED_SHARE * running)
    return True


def _time_by_samples(found: Found, observed: float, *, to_the_end: bool) -> None:
    attempt, timing = found.attempt, found.timing
    if timing.command_seconds is None and (to_the_end or attempt.run_seconds is None):
        attempt.run_seconds = observed
    machine, phases = attempt.machine, attempt.phases
    timed_by_platform = timing.from_backend or machine.billed_seconds != timing.held_seconds
    if timed_by_platform or not to_the_end:
        return
    # A VM is paid for while it boots and copies files too, so there the samples are only a last resort.
    if machine.platform in (Platform.GOOGLE, Platform.TES) and machine.billed_seconds is not None:
        return
    # Cromwell's RunningJob also covers the scheduler's queue and the wait for its own next poll.
    attempt.machine = replace(machine, billed_seconds=observed)
    if phases.running and (waited := phases.running - observed) > 0:
        attempt.phases = replace(phases, running=observed, queued=round((phases.queued or 0) + waited, 3))


def _filled_its_disk(attempt: Attempt, usage: Usage) -> bool:
    if attempt.machine.platform is Platform.CLUSTER or usage.source in _COARSE_DISK_SOURCES:
        return False
    peak, total = usage.disk_peak_bytes, usage.disk_total_bytes
    return bool(peak and total and peak >= FULL_DISK_SHARE * total)
