"""How a job or a run stands, from now until its end. Following never affects it."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tools.common.errors import BotError
from tools.runs.directory import Run, Submission
from tools.runs.results import Result, Results
from tools.slurm.job_cache import UnknownJobError, watcher
from tools.slurm.job_id import JobId, parse_job_id
from tools.slurm.job_status import Status

_SHORTEST_GAP_S = 0.5
_LONGEST_LOOK_GAP_S = 5
# Together with the longest wait between two reads of the tasks' files, this is a minute.
_LONGEST_POLL_GAP_S = 55


@dataclass(frozen=True)
class Snapshot:
    # `status.parts` is empty for local processes, and for a job that Slurm has forgotten.
    status: Status
    results: Sequence[Result] = ()


def look_up(target: str, cluster: str | None = None) -> Run | JobId:
    """A run, by its directory or by the id of one of its jobs, or else just a job."""
    # A directory that happens to be named like a job must not hide it.
    if (Path(target) / "run.json").exists() or not target.partition("_")[0][:1].isdigit():
        return Run.open(Path(target))
    job = parse_job_id(target, cluster)
    # Until Slurm answers, it is not known what kind of job this is.
    status = watcher.status(job)
    return _run_of(job, status) or job


def find_run(target: str, cluster: str | None = None) -> Run:
    found = look_up(target, cluster)
    if isinstance(found, JobId):
        raise BotError(
            f"Job {found} is not known as a whole run of `eessi-bot run`.",
            "Name the run's directory instead.",
        )
    return found


def is_over(run: Run, submission: Submission) -> bool:
    return _status(run, submission, _SHORTEST_GAP_S).done


def follow_job(job: JobId) -> Iterator[Snapshot | Run]:
    """Ends with the job's run instead, if a late answer of Slurm shows that it has one."""
    for status in watcher.follow(job):
        yield _run_of(job, status) or Snapshot(status)


def follow_run(results: Results, has_ended: Callable[[], bool] | None = None) -> Iterator[Snapshot]:
    """Slurm is asked ever more rarely, but soon again when the tasks' files show a change."""
    phase, changed_at = None, time.monotonic()
    while True:
        quiet_s = time.monotonic() - changed_at
        gap_s = min(max(_SHORTEST_GAP_S, quiet_s / 3), _LONGEST_POLL_GAP_S)
        if has_ended:
            status = Status(done=has_ended())
        else:
            status = _status(results.run, results.submission, gap_s)
        began = time.monotonic()
        tasks = results.read(job_is_over=status.done)
        reading_s = time.monotonic() - began
        yield Snapshot(status, tasks)
        if status.done:
            return
        states = {each.state for each in tasks}
        starts = status.state == "PENDING" and "running" in states
        now = status.state, starts, not states & {"waiting", "running"}, "unfinished" in states
        if now != phase:
            phase, changed_at = now, time.monotonic()
        time.sleep(min(max(0.2, quiet_s / 20, 10 * reading_s), _LONGEST_LOOK_GAP_S))


def _run_of(job: JobId, status: Status) -> Run | None:
    is_whole = status.parts and job.text == status.parts[0].record.parent_id
    work_dir = status.parts[0].record.work_dir if is_whole else None
    run = Run.of_job(work_dir)
    if run and not (latest := run.submission()).job_id:
        is_latest = Path(work_dir or "").name == str(latest.number)
        if is_latest:  # the answer of sbatch was lost
            run.save(replace(latest, job_id=str(job)))
    return run


def _status(run: Run, submission: Submission, max_age_s: float) -> Status:
    if not submission.job_id:
        return Status(done=not run.is_running_locally())
    try:
        status = watcher.status(parse_job_id(submission.job_id), max_age_s)
    except UnknownJobError:
        return Status(done=True)
    # Ids are reused. The run may have been moved since, so only the end of its path counts.
    ours = f"/submissions/{submission.number}"
    if any(not (part.record.work_dir or ours).endswith(ours) for part in status.parts):
        return Status(done=True)
    return status
