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
_OUT_OF_MEMORY = re.compile(
    r"(slurmstepd\S*|^srun:|^\[[\dT:.-]+\]) error: "
    r".{0,100}([Ee]xceeded (job |step )?memory limit|oom[-_]kill event)",
    re.MULTILINE,
)


def ending_of(record: JobRecord, log: Path | None, *, succeeded: bool) -> Ending | None:
    """None if the job ran to its end, with whatever exit status."""
    ending = _ENDINGS.get(record.state or "")
    # Work that succeeded in a job that ran to its end has got over any kill for memory.
    got_over_it = succeeded and record.state == "COMPLETED"
    if ending in (None, Ending.CANCELLED, Ending.ALLOCATION_ENDED) and not got_over_it:
        output = safe_files.read_tail(log, _LOG_TAIL_BYTES) if log else ""
        if record.step_out_of_memory or _OUT_OF_MEMORY.search(output):
            return Ending.OUT_OF_MEMORY
    return ending
