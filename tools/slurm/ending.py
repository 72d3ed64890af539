"""What stopped a job, from Slurm's record and the job's output."""

import re
from enum import StrEnum
from pathlib import Path

from tools.common import safe_files, units
from tools.slurm.record import JobRecord
from tools.slurm.states import ALLOCATION_ENDED


class Ending(StrEnum):
    """How a job that did not simply run to its end was stopped."""

    OUT_OF_MEMORY = "out of memory"
    TIME_LIMIT = "time limit"
    NODE_FAILURE = "node failure"
    CANCELLED = "cancelled"
    PREEMPTED = "preempted"
    DEADLINE = "deadline"
    ALLOCATION_ENDED = "allocation ended"


_LOG_TAIL_BYTES = units.MIB
_ENDINGS = {
    "OUT_OF_MEMORY": Ending.OUT_OF_MEMORY,
    "TIMEOUT": Ending.TIME_LIMIT,
    "NODE_FAIL": Ending.NODE_FAILURE,
    "BOOT_FAIL": Ending.NODE_FAILURE,
    "CANCELLED": Ending.CANCELLED,
    "PREEMPTED": Ending.PREEMPTED,
    "DEADLINE": Ending.DEADLINE,
    ALLOCATION_ENDED: Ending.ALLOCATION_ENDED,
}
# Without cgroups, and at times with them, only the job's output tells.
# From 25.05 a line starts with a time, in the site's `LogTimeFormat`.
_OUT_OF_MEMORY = re.compile(
    r"(slurmstepd\S*|^srun:|^\[[^]\n]{0,60}\d[^]\n]{0,20}\]) error: "
    r".{0,100}([Ee]xceeded (job |step )?memory limit|oom[-_]kill event|: Out Of Memory)",
    re.MULTILINE,
)


def ending_of(record: JobRecord, log: Path | None, *, got_through: bool) -> Ending | None:
    """None if the job ran to its end, with whatever exit status.

    `got_through` says that its script ran to its end and its work succeeded. Slurm calls such a job
    OUT_OF_MEMORY too, if any of its processes was killed on the way.
    """
    ending = _ENDINGS.get(record.state or "")
    if got_through and ending in (None, Ending.OUT_OF_MEMORY):
        return None
    may_hide_it = ending in (None, Ending.CANCELLED, Ending.ALLOCATION_ENDED)
    return Ending.OUT_OF_MEMORY if may_hide_it and had_memory_kill(record, log) else ending


def had_memory_kill(record: JobRecord, log: Path | None) -> bool:
    if record.step_out_of_memory or record.state == "OUT_OF_MEMORY":
        return True
    return bool(log and _OUT_OF_MEMORY.search(safe_files.read_tail(log, _LOG_TAIL_BYTES)))
