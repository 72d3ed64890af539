"""How a job ended, from the scheduler's record and the job's own files."""

import contextlib
import os
import re
import shutil
from dataclasses import replace

from tools.common import safe_files
from tools.common.units import KIB
from tools.jobdir.result_file import ResultFile
from tools.model import Job, Verdict
from tools.slurm.ending import Ending, ending_of
from tools.slurm.options import requested
from tools.slurm.record import JobRecord
from tools.slurm.states import is_final


def has_run(job: Job) -> bool:
    record = job.record
    return record is None or not is_final(record.state) or bool(record.node_list)


def why_refused(job: Job) -> str:
    """Why the node had no sandbox, if that kept the scripts from running."""
    return " ".join(safe_files.read_tail(job.files.refused, 500).split())


def final_record(job: Job) -> JobRecord:
    """The scheduler's record. Without accounting it has gaps, which the job's own files fill."""
    record = job.record or JobRecord(job.files.job_id)
    if not is_final(record.state):
        started, status = (
            safe_files.read_number(job.files.started),
            safe_files.read_number(job.files.done),
        )
        elapsed_s = None
        if started is not None and status is not None:
            elapsed_s = max(0, int(job.files.done.lstat().st_mtime) - started)
        record = replace(record, state=None, exit_status=status, elapsed_s=elapsed_s)
    asked = requested(job.options)
    return replace(
        record,
        cpus=record.cpus or asked.cpus,
        gpus=record.gpus or asked.gpus,
        memory_bytes=record.memory_bytes or asked.memory_bytes,
    )


def judge(job: Job, record: JobRecord, result: ResultFile | None) -> tuple[Verdict, Ending | None]:
    verdict = result.verdict if result else "UNKNOWN"
    ending = _ending(job, record, verdict)
    # Slurm's exit code for a kill that the job survived is not the script's.
    has_failed = (record.exit_status or record.exit_signal) and record.state != "OUT_OF_MEMORY"
    if verdict == "UNKNOWN" and (ending or has_failed):
        verdict = "FAILURE"
    return verdict, ending


def judge_tests(
    job: Job, verdict: Verdict, ending: Ending | None, test: ResultFile | None, *, are_skipped: bool
) -> Verdict | None:
    """Tests that hang until the time limit, or are killed for their memory, have not passed."""
    if test:
        return test.verdict
    has_tests = os.path.lexists(job.directory / "bot" / "test.sh") and not are_skipped
    return "FAILURE" if verdict == "SUCCESS" and ending and has_tests else None


def disk_was_full(job: Job) -> bool:
    """It may have room again by now, but an empty marker shows that the job could not write."""
    if any(safe_files.read_whole(each, 0) == b"" for each in (job.files.started, job.files.done)):
        return True
    if safe_files.read_number(job.files.done) is not None:
        return False
    log = safe_files.read_tail(job.log_file("error"), 4 * KIB)
    with contextlib.suppress(OSError):
        if not shutil.disk_usage(job.directory).free:
            return True
    return bool(re.search("No space left on device|Disk quota exceeded", log))


def _ending(job: Job, record: JobRecord, verdict: Verdict) -> Ending | None:
    if job.cancel and record.state in (None, "CANCELLED"):
        return Ending.CANCELLED
    status = safe_files.read_number(job.files.done)
    is_whole = status is not None or record.state == "COMPLETED"
    got_through = is_whole if verdict == "SUCCESS" else verdict == "UNKNOWN" and status == 0
    return ending_of(record, job.log_file("error"), got_through=got_through)
