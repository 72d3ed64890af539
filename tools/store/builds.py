"""The table of builds."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import TypeAdapter

from tools.jobdir.job_links import event_directory
from tools.model import Build, Job, Origin
from tools.store.database import Database
from tools.store.jobs import Jobs
from tools.store.listings import Listings
from tools.store.origins import IS_ORIGIN, columns_of, origin_in

_BUILD = TypeAdapter(Build)
_INSTALLS = "json_extract(data, '$.purpose.installs')"
_WAITS_FOR_INSTALL = "stage IN ('built', 'reused') AND tests = ''"
_IS_OPEN = "stage IN ('waiting', 'building') OR (stage IN ('built', 'reused') AND tests > '')"


class Builds:
    def __init__(self, database: Database, jobs: Jobs, listings: Listings) -> None:
        self._database, self._jobs, self._listings = database, jobs, listings

    def add(self, build: Build, first_job: Job) -> None:
        with self._database.transaction():
            added = self._database.execute(
                "INSERT INTO builds (repo, pr, branch, command, is_open, data)"
                " VALUES (?, ?, ?, ?, ?, ?)",
                *columns_of(build.origin),
                *(event_directory(build).name, build.is_open, _as_json(build)),
            )
            build.id = added.lastrowid or 0
            self._jobs.add(build.id, first_job)
            self._listings.update(build, first_job)

    def get(self, build_id: int) -> Build:
        return self._select("id = ?", build_id)[0]

    def find(self, build_id: int) -> Build | None:
        return next(iter(self._select("id = ?", build_id)), None)

    @contextmanager
    def edit(self, build_id: int) -> Iterator[Build]:
        """The build as it is now, saved when the block ends. The store is locked meanwhile, so
        the block must not wait for anything."""
        with self._database.transaction():
            build = self.get(build_id)
            yield build
            self._database.execute(
                "UPDATE builds SET is_open = ?, data = ? WHERE id = ?",
                *(build.is_open, _as_json(build), build_id),
            )
            self._listings.update(build, self._jobs.first_of(build_id))

    def of(self, origin: Origin) -> list[Build]:
        """The oldest first."""
        return self._select(IS_ORIGIN, *columns_of(origin))

    def latest_syncs(self, origin: Origin, most: int) -> list[Build]:
        chosen = f"SELECT id FROM builds WHERE {IS_ORIGIN} AND {_INSTALLS} ORDER BY id DESC LIMIT ?"
        return self._select(f"id IN ({chosen})", *columns_of(origin), most)

    def with_something_to_install(self, as_it_goes: bool) -> dict[int, Origin]:
        """Open syncs. Unless they install as they go, only those with nothing left to do."""
        has = "EXISTS (SELECT 1 FROM installations WHERE build = builds.id AND ({}))"
        rows = self._database.query(
            "SELECT id, repo, pr, branch FROM builds INDEXED BY builds_open"
            f" WHERE is_open AND pr IS NULL AND {has.format(_WAITS_FOR_INSTALL)}"
            f" AND json_extract(data, '$.cancel') IS NULL AND (? OR NOT {has.format(_IS_OPEN)})",
            as_it_goes,
        )
        return {row["id"]: origin_in(row) for row in rows}

    def wake(self, build_id: int) -> None:
        """It has news that is not a job's."""
        self._database.execute(
            "UPDATE agenda SET news = news + 1, due_at = min(coalesce(due_at, ?1), ?1)"
            " WHERE build = ?2",
            *(time.time(), build_id),
        )

    def of_same_command(self, build: Build) -> list[Build]:
        """Those that the same comment has asked for: this one too, and later attempts."""
        command = event_directory(build).name
        return self._select(f"{IS_ORIGIN} AND command = ?", *columns_of(build.origin), command)

    def of_number(self, pr_number: int) -> list[Build]:
        """Of all repositories, since they share the directory `pr_N`."""
        return self._select("pr = ?", pr_number)

    def open(self) -> list[Build]:
        return self._select("id IN (SELECT id FROM builds WHERE is_open)")

    def load_of(self, origin: Origin, command: str | None = None) -> tuple[int, int]:
        """How many builds of an origin, or of one of its commands, are open, and how many jobs."""
        builds, jobs = self._database.query(
            "SELECT count(*), total((SELECT count(*) FROM jobs WHERE build = builds.id"
            "  AND jobs.is_open AND state NOT IN ('finished', 'not submitted')))"
            f" FROM builds WHERE {IS_ORIGIN} AND +is_open AND command = coalesce(?, command)",
            *(*columns_of(origin), command),
        )[0]
        return builds, int(jobs)

    def due(self) -> dict[Origin, int]:
        """For each origin, the open build that has waited longest for its next step."""
        rows = self._database.query(
            "SELECT repo, pr, branch, id FROM builds INDEXED BY builds_open CROSS JOIN agenda"
            " ON build = id WHERE is_open AND due_at <= ? ORDER BY due_at DESC, id DESC",
            time.time(),
        )
        return dict(reversed({origin_in(row): row["id"] for row in rows}.items()))

    def news(self, build_id: int) -> int:
        return int(self._database.query("SELECT news FROM agenda WHERE build = ?", build_id)[0][0])

    def rest(self, build_id: int, news: int, for_s: float | None) -> None:
        """Until one of its jobs changes, or for so long. Not if there is newer news than `news`."""
        self._database.execute(
            "UPDATE agenda SET due_at = CASE news WHEN ? THEN ? ELSE ? END WHERE build = ?",
            *(news, for_s and time.time() + for_s, time.time(), build_id),
        )

    def _select(self, condition: str, *parameters: object) -> list[Build]:
        builds = []
        query = f"SELECT id, data FROM builds WHERE {condition} ORDER BY id"
        for row in self._database.query(query, *parameters):
            builds.append(_BUILD.validate_json(row["data"]))
            builds[-1].id = row["id"]
        return builds


def _as_json(build: Build) -> str:
    return _BUILD.dump_json(build, exclude={"id"}).decode()
