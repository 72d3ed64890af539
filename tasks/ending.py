"""How a job ended, from the scheduler's record and the job's own files."""

import re
from dataclasses import replace
from pathlib import Path

from tools import safe_files, units
from tools.accounting.record import JobRecord
from tools.result_file import Result
from tools.slurm.options import requested
from tools.slurm.states import is_final
from tools.store.model import Build, Ending, Verdict

_LOG_TAIL_BYTES = units.MIB
_ENDINGS = {
    "OUT_OF_MEMORY": Ending.OUT_OF_MEMORY,
    "TIMEOUT": Ending.TIME_LIMIT,
    "NODE_FAIL": Ending.NODE_FAILURE,
    "BOOT_FAIL": Ending.NODE_FAILURE,
    "CANCELLED": Ending.CANCELLED,
    "PREEMPTED": Ending.PREEMPTED,
    "DEADLINE": Ending.DEADLINE,
}
# Without cgroups, and at times with them, only the job's output tells.
_OUT_OF_MEMORY = re.compile(
    r"(slurmstepd\S*|^srun:|^\[[\dT:.-]+\]) error: "
    r".{0,100}(Exceeded (job|step) memory limit|oom[-_]kill event)",
    re.MULTILINE,
)


def has_run(build: Build) -> bool:
    record = build.record
    return record is None or not is_final(record.state) or bool(record.node_list)


def final_record(build: Build) -> JobRecord:
    """The scheduler's record. Without accounting it has gaps, which the job's own files fill."""
    record = build.record or JobRecord(build.files.job_id)
    if not is_final(record.state):
        started, status = _number_in(build.files.started), _number_in(build.files.done)
        elapsed_s = None
        if started is not None and status is not None:
            elapsed_s = max(0, int(build.files.done.lstat().st_mtime) - started)
        record = replace(record, state=None, exit_status=status, elapsed_s=elapsed_s)
    asked = requested(build.options)
    return replace(
        record,
        cpus=record.cpus or asked.cpus,
        gpus=record.gpus or asked.gpus,
        memory_bytes=record.memory_bytes or asked.memory_bytes,
    )


def judge(build: Build, record: JobRecord, result: Result | None) -> tuple[Verdict, Ending | None]:
    verdict = result.verdict if result else "UNKNOWN"
    ending = _ending(build, record, verdict)
    if verdict == "UNKNOWN" and (ending or record.exit_status or record.exit_signal):
        verdict = "FAILURE"
    return verdict, ending


def _ending(build: Build, record: JobRecord, verdict: Verdict) -> Ending | None:
    ending = _ENDINGS.get(record.state or "")
    if build.cancelled_by and record.state in (None, "CANCELLED"):
        return Ending.CANCELLED
    # A build that succeeded in a job that ran to its end has got over any such kill.
    got_over_it = verdict == "SUCCESS" and record.state == "COMPLETED"
    if ending in (None, Ending.CANCELLED) and not got_over_it:
        output = safe_files.read_tail(build.log_file("error"), _LOG_TAIL_BYTES)
        if record.step_out_of_memory or _OUT_OF_MEMORY.search(output):
            return Ending.OUT_OF_MEMORY
    return ending


def _number_in(marker: Path) -> int | None:
    content = (safe_files.read_whole(marker, 20) or b"").strip()
    return int(content) if content.isdigit() else None
