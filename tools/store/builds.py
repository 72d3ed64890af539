"""The table of builds."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from pydantic import TypeAdapter

from tools.model import BEFORE_QUEUE, TRANSITIONS, Build, PullRef, State
from tools.store.cursors import Cursors
from tools.store.database import Database
from tools.store.summary import summary_row

BUILD_JSON = TypeAdapter(Build)
_SUMMARISED = "search words up to build"
# Not infinity, which a dump of the store would write as a word that SQLite can't read.
_ALL = 2.0**62
# A plan learns nothing from a part in these states, and a large one is costly to load.
_PASSING = State.SUBMITTING, State.HELD, State.ENDED

# Of the builds that wait for Slurm, only the first of each line tries again.
_FIRST_IN_LINE = f"""SELECT min(id) FROM builds
    WHERE state IN ('{State.WAITING}', '{State.SUBMITTING}')
    GROUP BY json_extract(data, '$.line')"""
_IS_NOT_BEHIND = f"""state != '{State.WAITING}' OR id IN ({_FIRST_IN_LINE})
    OR json_extract(data, '$.cancelled_by') != ''"""


class Builds:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, build: Build) -> None:
        with self._database.transaction():
            added = self._database.execute(
                "INSERT INTO builds (repo, pr, state, not_before, data) VALUES (?, ?, ?, ?, ?)",
                *(build.pr.repo, build.pr.number, build.state, build.not_before, _as_json(build)),
            )
            build.id = added.lastrowid or 0
            self._summarise(build)

    def get(self, build_id: int) -> Build:
        return self._select("id = ?", build_id)[0]

    @contextmanager
    def edit(self, build_id: int) -> Iterator[Build]:
        """The build as it is now, saved when the block ends. The store is locked meanwhile, so
        the block must not wait for anything."""
        with self._database.transaction():
            build = self.get(build_id)
            before, progress = build.state, build.progress
            yield build
            if build.state not in (before, *TRANSITIONS[before]):
                raise ValueError(f"{build} can't go from `{before}` to `{build.state}`")
            self._database.execute(
                "UPDATE builds SET state = ?, not_before = ?, data = ? WHERE id = ?",
                *(build.state, build.not_before, _as_json(build), build_id),
            )
            self._summarise(build)
            has_moved = build.state not in (before, *_PASSING)
            if build.part and (has_moved or build.progress != progress):
                self.look_at(build.part.of, 0)

    def look_at(self, build_id: int, at: float) -> None:
        """Set when its next step is due."""
        self._database.execute(
            "UPDATE builds SET not_before = ?1, data = json_set(data, '$.not_before', ?1)"
            " WHERE id = ?2 AND not_before != ?1",
            *(at, build_id),
        )

    @contextmanager
    def edit_all(self, builds: Iterable[Build]) -> Iterator[list[Build]]:
        """Like `edit`, for all of them or none."""
        with self._database.transaction(), ExitStack() as edits:
            yield [edits.enter_context(self.edit(build.id)) for build in builds]

    def sharing_a_job(self, build: Build) -> list[Build]:
        """The build, and any that are packed with it."""
        if build.pack is None:
            return [build]
        here = build.pack.directory
        return [each for each in self.of(build.pr) if each.pack and each.pack.directory == here]

    def of(self, pr: PullRef) -> list[Build]:
        """Without their parts."""
        condition = "repo = ? AND pr = ? AND json_extract(data, '$.part') IS NULL ORDER BY id"
        return self._select(condition, pr.repo, pr.number)

    def queue_waits(self, node_type: str, since: float, most: int) -> list[float]:
        """Of the latest jobs that had to wait for nothing but a node."""
        rows = self._database.query(
            "SELECT json_extract(data, '$.record.start') - json_extract(data, '$.record.submit')"
            " FROM summaries JOIN builds ON id = build WHERE node_type = ? AND ended_at > ?"
            " AND core_s > 0 AND NOT coalesce(json_array_length(data, '$.part.after'), 0)"
            " ORDER BY build DESC LIMIT ?",
            *(node_type, since, most),
        )
        return [wait_s for (wait_s,) in rows if wait_s is not None]

    def of_number(self, pr_number: int) -> list[Build]:
        """With their parts, and of all repositories, since they share the directory `pr_N`."""
        return self._select("pr = ? ORDER BY id", pr_number)

    def in_states(self, *states: State) -> list[Build]:
        return self._select(f"{_is_one_of(states)} ORDER BY id", *states)

    def due(self, *states: State, condition: str = "1") -> dict[PullRef, int]:
        """For each pull request, its oldest build in these states whose wait is over."""
        rows = self._database.query(
            f"SELECT repo, pr, min(id) FROM builds WHERE {_is_one_of(states)} AND not_before <= ?"
            f" AND ({condition}) AND ({_IS_NOT_BEHIND}) GROUP BY repo, pr ORDER BY 3",
            *(*states, time.time()),
        )
        return {PullRef(repo, number): build_id for repo, number, build_id in rows}

    def due_despite_pause(self) -> dict[PullRef, int]:
        """Those that may have a job already, are cancelled, or have not been told of the pause."""
        condition = (
            f"state IN ('{State.SUBMITTING}', '{State.HELD}')"
            " OR json_extract(data, '$.cancelled_by') != ''"
            " OR json_extract(data, '$.told_of_pause') IS NOT 1"
        )
        return self.due(*BEFORE_QUEUE, condition=condition)

    def first_in_line(self, line: str) -> Build | None:
        condition = f"id IN ({_FIRST_IN_LINE}) AND json_extract(data, '$.line') = ?"
        return next(iter(self._select(condition, line)), None)

    def hurry_waiting(self, within_s: float) -> None:
        """Have the builds that wait for Slurm try again soon."""
        self._database.execute(
            "UPDATE builds SET not_before = ?1, data = json_set(data, '$.not_before', ?1)"
            " WHERE state = ?2 AND not_before > ?1",
            *(time.time() + within_s, State.WAITING),
        )

    def next_for_history(self) -> Build | None:
        condition = "state = ? AND in_history = 0 ORDER BY id LIMIT 1"
        return next(iter(self._select(condition, State.FINISHED)), None)

    def mark_in_history(self, build_id: int) -> None:
        self._database.execute("UPDATE builds SET in_history = 1 WHERE id = ?", build_id)

    def summarise_older(self) -> bool:
        """Give some rows of an earlier release today's search words. False once all have them."""
        cursors = Cursors(self._database)
        if (done := cursors.get(_SUMMARISED) or 0) == _ALL:
            return False
        with self._database.transaction():
            builds = self._select("id > ? ORDER BY id LIMIT 100", done)
            for build in builds:
                self._summarise(build)
            cursors.advance(_SUMMARISED, builds[-1].id if builds else _ALL)
        return True

    def _summarise(self, build: Build) -> None:
        row = summary_row(build)
        self._database.execute(
            f"REPLACE INTO summaries ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})",
            *row.values(),
        )

    def _select(self, condition: str, *parameters: object) -> list[Build]:
        builds = []
        for row in self._database.query(f"SELECT * FROM builds WHERE {condition}", *parameters):
            builds.append(BUILD_JSON.validate_json(row["data"]))
            builds[-1].id = row["id"]
        return builds


def _is_one_of(states: tuple[State, ...]) -> str:
    return f"state IN ({', '.join('?' * len(states))})"


def _as_json(build: Build) -> str:
    return BUILD_JSON.dump_json(build, exclude={"id"}).decode()
