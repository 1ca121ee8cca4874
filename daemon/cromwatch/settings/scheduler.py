from typing import Literal, Self

from pydantic import Field, model_validator

from cromwatch.settings.section import LocalPath, Section


class SchedulerSettings(Section):
    """Usage from the accounting of the cluster that Cromwell submits to."""

    kind: Literal["slurm", "lsf"] | None = Field(None, examples=["slurm"])
    """Turns the join on: "slurm" or "lsf"."""

    backends: tuple[str, ...] = Field((), examples=[["Slurm"]])
    """The Cromwell backends that submit to it. By default, every cluster backend that is not named Local."""

    wait_minutes: float = Field(60, ge=0)
    """How long after a workflow ends to keep looking for records that the scheduler has not yet written."""

    sample_seconds: float | None = Field(None, gt=0, examples=[30])
    """How often the scheduler samples memory. By default, what `scontrol show config` says, or else 30."""

    memory_counts_cache: bool | None = Field(None, examples=[False])
    """Whether its peaks count page cache. By default they may, unless Slurm uses jobacct_gather/linux."""

    slurm_command_prefix: tuple[str, ...] = Field((), examples=[["ssh", "login1"]])
    """Put in front of sacct and scontrol, where they must run on another machine or in a container."""

    lsf_log_dir: LocalPath | None = Field(None, examples=["/opt/lsf/work/cluster1/logdir"])
    """The folder that holds lsb.acct. LSF needs it."""

    lsf_memory_unit: Literal["auto", "KB", "MB", "GB", "TB"] = "auto"
    """The site's LSF_UNIT_FOR_LIMITS. "auto" judges it from measured use."""

    lsf_memory_scope: Literal["host", "slot", "job"] = "host"
    """What one rusage[mem=] is reserved for."""

    @property
    def enabled(self) -> bool:
        return self.kind is not None

    @model_validator(mode="after")
    def _lsf_needs_its_folder(self) -> Self:
        if self.kind == "lsf" and self.lsf_log_dir is None:
            raise ValueError('kind = "lsf" needs lsf_log_dir, the folder that holds lsb.acct')
        return self
