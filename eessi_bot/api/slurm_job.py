"""Any Slurm job, by its id."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from tools.common.errors import BotError
from tools.history.filters import hosts
from tools.history.store import HistoryStore
from tools.profile.model import Profile
from tools.slurm.client import NoClusterError
from tools.slurm.job_cache import UnknownJobError, watcher
from tools.slurm.job_id import JobId, parse_job_id
from tools.slurm.job_status import Part, Status, from_records
from tools.slurm.log_path import error_path, log_path
from tools.slurm.outcome import ending_and_outcome
from tools.slurm.record import JobRecord
from tools.slurm.totals import Efficiency, Usage, efficiency_of, highest, usage_of


class SlurmJob:
    """A job, an array or one of its tasks, a heterogeneous job or one of its components.

    Making one asks Slurm nothing, and the first use of any polls for all. `db` is a history file,
    for a job that Slurm has forgotten. What is unknown, or has not happened yet, is None.
    """

    def __init__(
        self, job_id: str | int, cluster: str | None = None, db: str | Path | None = None
    ) -> None:
        self._start(parse_job_id(job_id, cluster), db, None)

    @classmethod
    def _known(cls, job_id: JobId, db: str | Path | None, final: Status | None) -> "SlurmJob":
        job = cls.__new__(cls)
        job._start(job_id, db, final)
        return job

    def _start(self, job_id: JobId, db: str | Path | None, final: Status | None) -> None:
        self.id, self._db, self._final = job_id, db, final
        self._outcomes: dict[object, str | None] = {}
        self._profile: list[Profile | None] = []
        if final is None:
            watcher.watch(job_id)

    def __repr__(self) -> str:
        return f"SlurmJob({str(self.id)!r})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SlurmJob) or self.job_id != other.job_id:
            return False
        if self._final and other._final and self.submit_time != other.submit_time:
            return False  # the id was used again
        if bool(self.id.cluster) == bool(other.id.cluster):
            return self.id == other.id
        with suppress(BotError):
            return self.cluster == other.cluster
        return False

    def __hash__(self) -> int:
        return hash(self.job_id)

    @property
    def job_id(self) -> str:
        return self.id.text

    @property
    def cluster(self) -> str | None:
        return self.id.cluster or next((each.cluster for each in self.records), None)

    @property
    def state(self) -> str:
        """As Slurm spells it, or `UNKNOWN`."""
        return self._status().state

    @property
    def outcome(self) -> str | None:
        """How it ended, in the words of the history. Its log may tell more than `state`."""
        status = self._status()
        deciding = (part for part in status.parts if part.record.state == status.state)
        return next((self._with_outcome(part).outcome for part in deciding), None)

    @property
    def reason(self) -> str | None:
        """Why it is pending, such as `Priority`."""
        return self._status().reason or None

    @property
    def submit_time(self) -> datetime | None:
        """Of the first attempt, since a requeue resets it."""
        return _moment(min((each.submit for each in self.attempts if each.submit), default=None))

    @property
    def start_time(self) -> datetime | None:
        return _moment(min((each.start for each in self.records if each.start), default=None))

    @property
    def end_time(self) -> datetime | None:
        return _moment(highest(each.end for each in self.records)) if self.done() else None

    @property
    def nodes(self) -> list[str]:
        lists = dict.fromkeys(each.node_list for each in self.records if each.node_list)
        return list(hosts(",".join(lists)) or ())

    @property
    def records(self) -> list[JobRecord]:
        """The latest attempt at each part."""
        return [self._with_outcome(part) for part in self._status().parts]

    @property
    def attempts(self) -> list[JobRecord]:
        """Part by part, oldest first."""
        parts = self._status().parts
        return [each for part in parts for each in (*part.attempts[:-1], self._with_outcome(part))]

    @property
    def requeues(self) -> int:
        return sum(part.requeues for part in self._status().parts)

    @property
    def preemptions(self) -> int:
        return sum(attempt.state == "PREEMPTED" for attempt in self.attempts)

    @property
    def parts(self) -> list["SlurmJob"]:
        """Tasks or components. Tasks that have not started share one; a plain job is its own."""
        status = self._status()
        if [part.record.job_id for part in status.parts] == [self.job_id]:
            return [self]
        if not self._final:
            watcher.watch_parts(self.id)
        return [
            self._known(
                JobId(part.record.job_id, self.id.cluster),
                self._db,
                Status((part,), done=True) if self._final else None,
            )
            for part in status.parts
        ]

    @property
    def usage(self) -> Usage:
        return usage_of(self._analysed())

    @property
    def efficiency(self) -> Efficiency:
        return efficiency_of(self._analysed())

    @property
    def log_path(self) -> Path | None:
        """Standard output. An array has none of its own."""
        status = self._status()
        return log_path(status.parts[0]) if status.parts and not status.is_array else None

    @property
    def error_path(self) -> Path | None:
        """Standard error. It is `log_path` unless the job has a file of its own for errors."""
        status = self._status()
        return error_path(status.parts[0]) if status.parts and not status.is_array else None

    @property
    def tasks(self) -> list[dict[str, object]]:
        """Of a job of `eessi-bot run`, as `follow --format json` prints them now. Else empty."""
        from tools.runs.directory import Run
        from tools.runs.results import Results
        from tools.runs.wording import task_record

        status = self._status()
        work_dir = next((part.record.work_dir for part in status.parts), None)
        if (run := Run.of_job(work_dir)) is None:
            return []
        results, only = Results(run), JobRecord(self.job_id).array_task
        is_latest = Path(work_dir or "").name == str(results.submission.number)
        found = results.read(job_is_over=status.done and is_latest)
        return [task_record(run, each) for each in found if only in (None, each.task.number)]

    @property
    def profile(self) -> Profile | None:
        """So far, if the job still runs. With several parts, each has its own."""
        from tasks.analysis.find_profile import profile_of

        if self._profile:
            return self._profile[0]
        status = self._status()
        only = status.parts[0].record if len(status.parts) == 1 else None
        profile = profile_of(only, self.id.cluster) if only else None
        if status.done:
            self._profile = [profile]
        return profile

    def done(self) -> bool:
        return self._status().done

    def wait(self, timeout: float | None = None) -> str:
        """The final state. After `timeout` seconds it raises `TimeoutError`."""
        for status in self.follow(timeout):
            if status.done:
                return status.state
        raise TimeoutError(
            f"Job {self.id} is still {status.state} after {timeout:g} s. {status.problem}".strip()
        )

    def follow(self, timeout: float | None = None) -> Iterator[Status]:
        """The status after each poll, until the job is done or the time is up."""
        self._status()
        if self._final:
            yield self._final
        else:
            yield from watcher.follow(self.id, timeout)

    def cancel(self) -> None:
        """It does not wait for the end. A job that is done is left alone."""
        if not self.done():
            watcher.cancel(self.id)

    def get_info(self) -> dict[str, str]:
        """`watcher.sacct_fields` as sacct prints them, for the first part. Empty is unknown."""
        status = self._status(all_fields=True)
        record = status.parts[0].record if status.parts else JobRecord(self.job_id)
        known = {name.lower(): text for name, text in record.extra.items()}
        # The controller is ahead of accounting, where there is any.
        known |= {"jobid": record.job_id, "nodelist": record.node_list or ""}
        if not known.get("state", "").startswith(record.state or ""):
            known["state"] = record.state or ""
        return {name: known.get(name.lower(), "") for name in watcher.sacct_fields}

    def _with_outcome(self, part: Part) -> JobRecord:
        """Its log is read once."""
        record = part.record
        key = record.job_id, record.submit, record.state, part.awaits_accounting
        if key not in self._outcomes:
            self._outcomes[key] = ending_and_outcome(part)[1]
        outcome = self._outcomes[key]
        return record if outcome == record.outcome else replace(record, found_outcome=outcome)

    def _analysed(self) -> list[JobRecord]:
        """As `eessi-bot report` has them. A merge of Slurm's profile is too slow for every job,
        so it is made only where accounting is known to be wrong."""
        from tasks.analysis.explain import explain

        status = self._status()
        was_killed = status.done and any(each.exit_signal for each in self.records)
        is_needed = (
            was_killed or status.state in ("TIMEOUT", "CANCELLED", "OUT_OF_MEMORY")
        ) and not self._final
        return [each.usage for each in explain(status, self.id.cluster, asks_slurm=is_needed)]

    def _status(self, *, all_fields: bool = False) -> Status:
        if self._final:
            return self._final
        try:
            status = watcher.status(self.id, all_fields=all_fields)
        except (UnknownJobError, NoClusterError):
            if not self._recorded.parts:
                raise
            status = Status()
        if status.parts or not self._recorded.parts:
            return status
        if self._recorded.done and not status.problem:
            self._final = self._recorded
        # While Slurm does not answer, the id may be a newer job's.
        return self._final or replace(self._recorded, done=False, problem=status.problem)

    @cached_property
    def _recorded(self) -> Status:
        if self._db is None:
            return Status()
        with HistoryStore(self._db) as history:
            found = history.attempts(self.id.parent, self.id.cluster or None)
        records = list(filter(self.id.covers, found))
        if len(clusters := sorted({each.cluster for each in records if each.cluster})) > 1:
            raise BotError(
                f"The history has a job {self.job_id} on each of {', '.join(clusters)}.",
                f"Name the cluster, as in `{self.job_id};{clusters[0]}`.",
            )
        return from_records(records, self.id)


def _moment(unix_time: int | None) -> datetime | None:
    return None if unix_time is None else datetime.fromtimestamp(unix_time, UTC)
