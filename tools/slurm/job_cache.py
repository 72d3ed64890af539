"""One cache for all the jobs of a process, so that Slurm's load does not grow with their number."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tools.common.errors import BotError
from tools.common.text import did_you_mean
from tools.slurm.client import Client, NoAccountingError, NoClusterError, by_ids, on
from tools.slurm.job_id import JobId
from tools.slurm.job_status import Status, from_records, narrowed, parts_of, with_memory
from tools.slurm.outcome import log_fields
from tools.slurm.queue import QueueEntry
from tools.slurm.record import JobRecord
from tools.slurm.sacct import parse

log = logging.getLogger(__name__)

_FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 60
# How long accounting gets to catch up with a job that has ended or left the queue.
_ACCOUNTING_LAG_S = 60
# A job that ended this long ago is neither completing nor about to be requeued.
_LONG_AGO_S = 3600


class UnknownJobError(BotError):
    """Slurm answered, and has no such job."""


@dataclass
class Answer:
    """By parent id and by raw id. None where the call failed."""

    queue: dict[str, list[QueueEntry]] | None = None
    records: dict[str, list[JobRecord]] | None = None
    has_accounting: bool = True
    problem: BotError | None = None


@dataclass
class _Watched:
    status: Status = field(default_factory=Status)
    # Accounting's last answer.
    records: list[JobRecord] = field(default_factory=list)
    polled_at: float = float("-inf")
    fields: tuple[str, ...] = ()
    # Since when it has been waiting for accounting alone.
    over_since: float | None = None
    settled: bool = False
    error: BotError | None = None


class Watcher:
    """Polls all unfinished jobs together: one squeue and one sacct for each cluster."""

    def __init__(self) -> None:
        self.sacct_fields: list[str] = list(parse.FIELDS)
        self.max_age_s = 5.0
        self._jobs: dict[JobId, _Watched] = {}
        self._polling = threading.Lock()

    def refresh(self) -> None:
        """Poll now, however recent the last poll is."""
        with self._polling:
            self._poll(0)

    def watch(self, job: JobId) -> None:
        """Have the next poll include this job."""
        self._jobs.setdefault(job, _Watched())

    def watch_parts(self, job: JobId) -> None:
        """The parts of a job that has finished need no poll of their own."""
        whole = self._jobs[job]
        for part in whole.status.parts if whole.settled else ():
            own = replace(whole, status=Status((part,), True), records=list(part.attempts))
            self._jobs.setdefault(JobId(part.record.job_id, job.cluster), own)

    def status(
        self, job: JobId, max_age_s: float | None = None, *, all_fields: bool = False
    ) -> Status:
        """With `all_fields`, even a finished job is read again if `sacct_fields` has grown."""
        watched = self._jobs.setdefault(job, _Watched())
        max_age_s = self.max_age_s if max_age_s is None else max_age_s
        if self._is_due(watched, max_age_s, all_fields):
            with self._polling:
                # Another thread may have polled meanwhile.
                if self._is_due(watched, max_age_s, all_fields):
                    # Taking along jobs that are nearly due keeps them in step.
                    self._poll(max_age_s / 2, all_fields)
        if watched.error:
            raise watched.error.with_traceback(None)
        return watched.status

    def follow(self, job: JobId, timeout_s: float | None = None) -> Iterator[Status]:
        """The status after each poll, until the job is done or the time is up."""
        deadline = time.monotonic() + (float("inf") if timeout_s is None else timeout_s)
        pause_s = _FIRST_PAUSE_S
        status = self.status(job, pause_s)
        yield status
        while not status.done and (left_s := deadline - time.monotonic()) > 0:
            time.sleep(min(pause_s, left_s))
            before, status = status, self.status(job, min(pause_s, left_s))
            yield status
            changed = status.state != before.state
            pause_s = _FIRST_PAUSE_S if changed else min(pause_s * 1.5, _LONGEST_PAUSE_S)

    def cancel(self, job: JobId) -> None:
        if not self.status(job).done:
            Client().cancel(*job)
            self._jobs[job].polled_at = float("-inf")

    def _is_due(self, watched: _Watched, max_age_s: float, all_fields: bool) -> bool:
        if all_fields and watched.fields != tuple(self.sacct_fields):
            return True
        return not watched.settled and time.monotonic() - watched.polled_at >= max_age_s

    def _poll(self, max_age_s: float, all_fields: bool = False) -> None:
        fields = tuple(self.sacct_fields)
        _check_fields(fields)
        by_cluster: dict[str, dict[JobId, _Watched]] = defaultdict(dict)
        for job, watched in self._jobs.copy().items():
            if self._is_due(watched, max_age_s, all_fields):
                by_cluster[job.cluster][job] = watched
        polled = []
        for cluster, jobs in by_cluster.items():
            answer = ask(cluster, sorted({job.parent for job in jobs}), fields)
            if answer.problem:
                log.info("a poll of %s failed: %s", cluster or "Slurm", answer.problem)
            for job, watched in jobs.items():
                _update(watched, job, answer)
                polled.append(watched)
        for watched in polled:
            watched.polled_at, watched.fields = time.monotonic(), fields


def ask(cluster: str, parents: Sequence[str], fields: Sequence[str]) -> Answer:
    """The controller first: by the time that it calls a job over, accounting has its steps."""
    client, answer = Client(), Answer()
    try:
        entries = [entry for batch in by_ids(parents) for entry in client.queue(cluster, batch)]
        answer.queue = defaultdict(list)
        for entry in entries:
            for key in _keys(entry.record):
                answer.queue[key].append(entry)
    except BotError as error:
        answer.problem = error
    fields = [*fields, *log_fields(client)]
    # Two batches can name the same task, by its array and by its raw id.
    attempts: dict[object, JobRecord] = {}
    try:
        for batch in by_ids(parents):
            found = client.records(*on(cluster), batch, extra_fields=fields, keep_text=True)
            attempts |= {(each.job_id, each.submit, each.state): each for each in found}
    except NoAccountingError:
        answer.has_accounting = False
    except BotError as error:
        return replace(answer, problem=answer.problem or error)
    answer.records = defaultdict(list)
    for record in attempts.values():
        for key in _keys(record):
            answer.records[key].append(record)
    return answer


def _keys(record: JobRecord) -> set[str]:
    return {record.parent_id, record.job_id_raw or record.parent_id}


def _check_fields(fields: Sequence[str]) -> None:
    """One unknown field would fail the call for every job."""
    known = Client().sacct_fields()
    for name in fields:
        if known and name.lower() not in map(str.lower, known):
            raise BotError(
                f"`{name}` in `watcher.sacct_fields` is not a field of this cluster's sacct"
                + (did_you_mean(name, known) or "."),
                "`sacct --helpformat` lists them.",
            )


def _update(watched: _Watched, job: JobId, answer: Answer) -> None:
    before, problem = watched.status, answer.problem
    if answer.records is not None:
        watched.records = [each for each in answer.records[job.parent] if job.covers(each)]
    entries = [each for each in (answer.queue or {}).get(job.parent, ()) if job.covers(each.record)]
    watched.error, watched.settled = None, False
    if problem and not entries:
        if not before.parts:
            before = from_records(watched.records, job)
            ends = [part.record.end or time.time() for part in before.parts]
            before = replace(before, done=before.done and time.time() - max(ends) > _LONG_AGO_S)
        watched.status = replace(before, problem=str(problem))
        watched.settled = before.done and answer.records is not None
        if isinstance(problem, NoClusterError) and not before.parts:
            watched.error = problem
        return
    relatives = (answer.queue or {}).get(job.parent) or (answer.records or {}).get(job.parent)
    knows_parent = answer.has_accounting and not problem and bool(relatives)
    parts = with_memory(
        narrowed(parts_of(watched.records, entries), job), before.parts, knows_parent
    )
    if not parts:
        watched.error = _unknown(job, answer)
        return
    is_over = all(part.is_over for part in parts)
    lagging = answer.has_accounting and any(part.awaits_accounting for part in parts)
    now = time.monotonic()
    watched.over_since = (watched.over_since or now) if is_over else None
    done = is_over and (not lagging or now - (watched.over_since or now) >= _ACCOUNTING_LAG_S)
    watched.status = Status(parts, done, str(problem or ""))
    watched.settled = done and not problem and not (lagging and entries)


def _unknown(job: JobId, answer: Answer) -> UnknownJobError:
    hint = "Check the id and the cluster. If Slurm has forgotten the job, a history file may help."
    if "_" in job.text:
        hint = "Check the id. A task that is cancelled before it starts may leave no record."
    if not answer.has_accounting:
        hint = "Without accounting, Slurm forgets a job some minutes after its end."
    where = f" on `{job.cluster}`" if job.cluster else ""
    return UnknownJobError(f"Slurm knows no job {job.text}{where}.", hint)


watcher = Watcher()
