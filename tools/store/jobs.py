"""The table of jobs."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pydantic import TypeAdapter

from tools.model import BEFORE_QUEUE, TRANSITIONS, Job, JobState, Origin
from tools.store.database import Database, marks
from tools.store.listings import Listings
from tools.store.origins import origin_in

_JOB = TypeAdapter(Job)
_IN_COLUMNS = {"id", "build_id", "state", "not_before"}
# A job leaves these at once, and its build learns nothing from them.
_PASSING = JobState.SUBMITTING, JobState.HELD, JobState.ENDED


def _value(path: str) -> str:
    return f"json_extract(jobs.data, '$.{path}')"


# Of the jobs that wait for Slurm, only the first of each line tries again. A pull request's jobs
# come before a sync's.
_FIRST_IN_LINE = f"""SELECT id FROM (SELECT jobs.id, min(jobs.id + ((pr IS NULL) << 60))
    FROM jobs CROSS JOIN builds ON builds.id = build
    WHERE state IN ('{JobState.WAITING}', '{JobState.SUBMITTING}')
    GROUP BY {_value("wait.line")})"""
_IS_CANCELLED = f"{_value('cancel')} IS NOT NULL"
_IS_NOT_BEHIND = (
    f"state != '{JobState.WAITING}' OR jobs.id IN ({_FIRST_IN_LINE}) OR {_IS_CANCELLED}"
)
_OPEN = "id IN (SELECT id FROM jobs INDEXED BY jobs_open WHERE is_open AND build = ?)"


class Jobs:
    def __init__(self, database: Database, listings: Listings) -> None:
        self._database, self._listings = database, listings

    def add(self, build_id: int, job: Job) -> None:
        added = self._database.execute(
            "INSERT INTO jobs (build, state, not_before, name, data) VALUES (?, ?, ?, ?, ?)",
            *(build_id, job.state, job.not_before, job.name, _as_json(job)),
        )
        job.id, job.build_id = added.lastrowid or 0, build_id

    def get(self, job_id: int) -> Job:
        return self._select("id = ?", job_id)[0]

    @contextmanager
    def edit(self, job_id: int) -> Iterator[Job]:
        """Like `Builds.edit`. Its build is then due for a step, which tells people the news."""
        with self._database.transaction():
            job = self.get(job_id)
            before = job.state
            yield job
            if job.state not in (before, *TRANSITIONS[before]):
                raise ValueError(f"Job {job_id} can't go from `{before}` to `{job.state}`")
            self._database.execute(
                "UPDATE jobs SET state = ?, not_before = ?, name = ?, data = ? WHERE id = ?",
                *(job.state, job.not_before, job.name, _as_json(job), job_id),
            )
            if job.state is before or job.state not in _PASSING:
                self._database.execute(
                    "UPDATE agenda SET news = news + 1, due_at = min(coalesce(due_at, ?1), ?1)"
                    " WHERE build = ?2",
                    *(time.time(), job.build_id),
                )
            if job.state is JobState.FINISHED and before is not job.state:
                self._listings.charge(job)

    @contextmanager
    def edit_all(self, jobs: Iterable[Job]) -> Iterator[list[Job]]:
        """Like `edit`, for all of them or none."""
        with self._database.transaction(), ExitStack() as edits:
            yield [edits.enter_context(self.edit(job.id)) for job in jobs]

    def postpone(self, job: Job, wait_s: float) -> None:
        """Its next step, without any news for its build."""
        self._database.execute(
            "UPDATE jobs SET not_before = ? WHERE id = ?", time.time() + wait_s, job.id
        )

    def close(self, job: Job) -> None:
        """Its build has taken in its end."""
        self._database.execute("UPDATE jobs SET is_open = 0 WHERE id = ?", job.id)

    def of(self, build_id: int) -> list[Job]:
        return self._select("build = ?", build_id)

    def first_of(self, build_id: int) -> Job:
        return self._select("id = (SELECT min(id) FROM jobs WHERE build = ?)", build_id)[0]

    def latest_of_tests(self, build_id: int) -> Job | None:
        condition = "build = ? AND json_array_length(data, '$.work.tests')"
        latest = f"id = (SELECT max(id) FROM jobs WHERE {condition})"
        return next(iter(self._select(latest, build_id)), None)

    def count_of(self, build_id: int) -> int:
        return int(
            self._database.query("SELECT count(*) FROM jobs WHERE build = ?", build_id)[0][0]
        )

    def cluster_of(self, build_id: int) -> str:
        """That of its first job. Empty for the cluster that the bot's host belongs to."""
        query = f"SELECT {_value('ref.cluster')} FROM jobs WHERE build = ? ORDER BY id LIMIT 1"
        return str(self._database.query(query, build_id)[0][0] or "")

    def open_ids(self, build_id: int) -> set[int]:
        return {
            each for (each,) in self._database.query(f"SELECT id FROM jobs WHERE {_OPEN}", build_id)
        }

    def open_of(self, build_id: int, states: Sequence[JobState] = tuple(JobState)) -> list[Job]:
        return self._select(f"{_OPEN} AND +state IN ({marks(states)})", build_id, *states)

    def hopeless(self, build_id: int) -> list[Job]:
        """Those that Slurm will not start as they are."""
        condition = f"+state = ? AND {_value('progress.hopeless')} AND NOT {_IS_CANCELLED}"
        return self._select(f"{_OPEN} AND {condition}", build_id, JobState.QUEUED)

    def held_up(self, build_id: int) -> Job | None:
        """One that hangs or needs an admin, or else one that waits until Slurm takes it."""
        is_stuck = f"{_value('progress.is_stalled')} OR {_value('progress.needs_admin')}"
        rows = self._database.query(
            f"SELECT id FROM jobs WHERE {_OPEN} AND NOT {_IS_CANCELLED}"
            f" AND (+state = ?2 OR +state IN (?3, ?4) AND ({is_stuck}))"
            " ORDER BY state = ?2, id LIMIT 1",
            *(build_id, JobState.WAITING, JobState.QUEUED, JobState.RUNNING),
        )
        return self.get(rows[0][0]) if rows else None

    def paused(self, build_id: int) -> Job | None:
        """One that has not been submitted, and that a pause has held back."""
        condition = f"{_OPEN} AND {_value('times.paused')} AND {_value('ref')} IS NULL"
        rows = self._database.query(f"SELECT id FROM jobs WHERE {condition} LIMIT 1", build_id)
        return self.get(rows[0][0]) if rows else None

    def named(self, name: str) -> list[Job]:
        """The id of an allocation names all the jobs that are packed in it."""
        # `/` sorts right after the dot.
        return self._select("name >= ?1 AND name < ?1 || '/'", name) if name else []

    def in_states(self, *states: JobState) -> list[Job]:
        return self._select(f"state IN ({marks(states)})", *states)

    def packed_by(self, event_id: int) -> list[Job]:
        """The jobs that one comment wants packed, and that are not in the queue yet."""
        condition = f"state IN ({marks(BEFORE_QUEUE)}) AND {_value('setup.pack_event')} = ?"
        return self._select(condition, *BEFORE_QUEUE, event_id)

    def in_same_allocation(self, job: Job) -> list[Job]:
        """The job, and any that are packed with it."""
        if job.pack is None:
            return [job]
        return self._select(
            "build IN (SELECT other.id FROM builds AS other JOIN builds USING (repo, command)"
            f" WHERE builds.id = ? AND other.pr IS builds.pr) AND {_value('pack.directory')} = ?",
            *(job.build_id, str(job.pack.directory)),
        )

    def links(self, build_ids: Iterable[int]) -> set[Path]:
        query = f"SELECT {_value('link')} FROM jobs WHERE build = ?"
        rows = (row for each in build_ids for row in self._database.query(query, each))
        return {Path(link) for (link,) in rows if link}

    def queue_waits(self, node_type: str, since: float, most: int) -> list[float]:
        """Of the latest jobs that had to wait for nothing but a node."""
        rows = self._database.query(
            f"SELECT {_value('record.start')} - {_value('record.submit')} AS wait_s"
            " FROM listings INDEXED BY listings_by_node_type CROSS JOIN jobs USING (build)"
            f" WHERE node_type = ? AND coalesce(ended_at > ?, 1) AND {_value('times.ended')} > ?2"
            f" AND {_value('record.node_list')} IS NOT NULL AND wait_s IS NOT NULL"
            " AND NOT json_array_length(jobs.data, '$.work.after')"
            " ORDER BY listings.build DESC, jobs.id DESC LIMIT ?",
            *(node_type, since, most),
        )
        return [wait_s for (wait_s,) in rows]

    def due(self, *states: JobState, condition: str = "1") -> dict[Origin, int]:
        """For each origin, its oldest job in these states whose wait is over."""
        rows = self._database.query(
            "SELECT repo, pr, branch, min(jobs.id) AS job FROM jobs"
            f" CROSS JOIN builds ON builds.id = build WHERE state IN ({marks(states)})"
            f" AND not_before <= ? AND ({condition}) AND ({_IS_NOT_BEHIND})"
            " GROUP BY repo, pr, branch ORDER BY job",
            *(*states, time.time()),
        )
        return {origin_in(row): row["job"] for row in rows}

    def due_despite_pause(self) -> dict[Origin, int]:
        """Those that Slurm may have already, that are cancelled, or that have not met the pause."""
        condition = (
            f"state IN ('{JobState.SUBMITTING}', '{JobState.HELD}')"
            f" OR {_IS_CANCELLED} OR NOT {_value('times.paused')}"
        )
        return self.due(*BEFORE_QUEUE, condition=condition)

    def first_in_line(self, line: str) -> Job | None:
        condition = f"id IN ({_FIRST_IN_LINE}) AND {_value('wait.line')} = ?"
        return next(iter(self._select(condition, line)), None)

    def hurry_waiting(self, within_s: float) -> None:
        """Have the jobs that wait for Slurm try again soon."""
        self._database.execute(
            "UPDATE jobs SET not_before = ?1 WHERE state = ?2 AND not_before > ?1",
            *(time.time() + within_s, JobState.WAITING),
        )

    def next_for_history(self) -> Job | None:
        condition = "id = (SELECT min(id) FROM jobs WHERE state = ? AND in_history = 0)"
        return next(iter(self._select(condition, JobState.FINISHED)), None)

    def mark_in_history(self, job_id: int) -> None:
        self._database.execute("UPDATE jobs SET in_history = 1 WHERE id = ?", job_id)

    def _select(self, condition: str, *parameters: object) -> list[Job]:
        jobs = []
        query = f"SELECT * FROM jobs WHERE {condition} ORDER BY id"
        for row in self._database.query(query, *parameters):
            job = _JOB.validate_json(row["data"])
            job.id, job.build_id = row["id"], row["build"]
            job.state, job.not_before = JobState(row["state"]), row["not_before"]
            jobs.append(job)
        return jobs


def _as_json(job: Job) -> str:
    return _JOB.dump_json(job, exclude=_IN_COLUMNS).decode()
