"""Look at the store from outside the bot: lists and totals, on a read-only connection.

Without WAL a reader delays the bot's next commit, so no statement here is long, and no
transaction spans two of them.
"""

import re
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from tools.common import sqlite
from tools.common.errors import BotError
from tools.forge.events import Event
from tools.model import PASSED, UNFINISHED, Amounts, Build, Origin, PullRef, Result
from tools.store.database import Database, marks
from tools.store.inbox import EVENT_JSON
from tools.store.listings import AMOUNTS, result_column
from tools.store.origins import origin_in
from tools.store.pause import Paused
from tools.store.schema import MIGRATIONS, VERSION
from tools.store.tables import Tables

LARGEST_ID = 2**63 - 1

_SEARCHED_AT_ONCE = 10_000
_SUMS = ", ".join(f"total({each})" for each in AMOUNTS)
# A packed job's name is the allocation's id with `.N`, and `/` sorts right after the dot.
_HAS_JOB = "build IN (SELECT build FROM jobs WHERE name >= ? AND name < ?)"


@dataclass(frozen=True)
class Filter:
    """What is empty lets everything through."""

    results: tuple[Result, ...] = ()
    repo: str = ""
    pr: int | None = None
    node_type: str = ""
    # Each word must occur in what `listings.py` keeps of a build.
    text: str = ""


@dataclass(frozen=True)
class Totals:
    """Of the builds of one node type that ended in a period."""

    node_type: str
    builds: int
    passed: int
    amounts: Amounts


@dataclass(frozen=True)
class Trouble:
    """An event that was set aside, or that waits for another try."""

    id: int
    delivery: str
    pr: PullRef
    kind: str
    # None if what is stored can't be read, which may be why it failed.
    event: Event | None
    received_at: float
    next_try_at: float | None
    failed_tries: int
    error: str


class Overview(Tables):
    """A context manager, for one thread."""

    def __init__(self, directory: Path, require_tests: bool = True) -> None:
        path = directory / "bot.sqlite"
        if not path.exists():
            raise BotError(
                f"There is no store in `{directory}` yet.",
                "The bot makes it when it first starts. If it has, check `state_dir` in app.cfg.",
            )
        with sqlite.translated_errors("store", path):
            self._connection = connection = _connect(path)
            if sqlite.version_of(connection, path, MIGRATIONS) < VERSION:
                # The earlier release may still be running, so only a temporary copy is upgraded.
                self._connection = sqlite3.connect("", isolation_level=None)
                connection.backup(self._connection)
                connection.close()
            super().__init__(Database(path, self._connection))
            sqlite.migrate(self._connection, path, MIGRATIONS, self._fill_listings)
        self.query, self._result = self.database.query, result_column(require_tests)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def search(self, wanted: Filter, limit: int, before: int | None = None) -> list[Build]:
        """The newest first. For the next page, `before` is the id of this page's last."""
        condition, values = self.condition_of(wanted)
        newest = self.query("SELECT max(build) FROM listings")[0][0] or 0
        top = newest if before is None else min(newest, before - 1)
        ids: list[int] = []
        while top > 0 and len(ids) < limit:
            rows = self.query(
                f"SELECT build FROM listings WHERE build > ? AND build <= ? AND {condition}"
                " ORDER BY build DESC LIMIT ?",
                *(top - _SEARCHED_AT_ONCE, top, *values, limit - len(ids)),
            )
            ids += [row["build"] for row in rows]
            top -= _SEARCHED_AT_ONCE
        return [self.builds.get(each) for each in ids]

    def condition_of(self, wanted: Filter) -> tuple[str, Sequence[object]]:
        """On the table `listings`."""
        exact = {"repo": wanted.repo, "pr": wanted.pr, "node_type": wanted.node_type}
        terms: list[tuple[str, Sequence[object]]] = [
            (f"{column} = ?", [value]) for column, value in exact.items() if value not in ("", None)
        ]
        text = re.sub(r"\bjob(?: ?id)?[ :]*(?=[0-9])", "job:", wanted.text.casefold())
        text = re.sub(r"(#[0-9]+)\b", r"\1:", re.sub("[`\"']", "", text))
        for word in text.split()[:20]:
            if job := re.fullmatch(r"(job:)?([0-9][0-9.]*)", word):
                as_job = [job[2], f"{job[2]}/"]
                also = f"(instr(words, ?) OR {_HAS_JOB})", [word, *as_job]
                terms.append((_HAS_JOB, as_job) if job[1] else also)
            else:
                terms.append(("instr(words, ?)", [word]))
        if wanted.results:
            terms.append((f"{self._result} IN ({marks(wanted.results)})", wanted.results))
        else:
            terms.append(("result != ?", [Result.COMPARED]))
        condition = " AND ".join(sql for sql, _ in terms) or "1"
        return condition, [value for _, values in terms for value in values]

    def job_places(self) -> list[sqlite3.Row]:
        """Of every job: its directory, its link, and when it was seen to be over."""
        paths = {"directory": "directory", "link": "link", "seen_over": "times.seen_over"}
        columns = ", ".join(f"json_extract(data, '$.{paths[name]}') AS {name}" for name in paths)
        return self._in_pieces("jobs", f"SELECT {columns} FROM jobs WHERE")

    def newest_built(self) -> list[Build]:
        """Of each origin and target, whatever became of its tests."""
        rows = self._in_pieces(
            "builds",
            "SELECT id, repo, pr, branch, json_extract(data, '$.target') FROM builds"
            f" WHERE json_extract(data, '$.report.ended_as') = '{Result.BUILT}' AND",
        )
        return [self.builds.get(each) for each in {row[1:]: row["id"] for row in rows}.values()]

    def under_way(self) -> list[tuple[Origin, str | None]]:
        """The builds that are open or have an unfinished job, each with its directory; and the
        waiting events, without one."""
        rows = self.query(
            "SELECT repo, pr, branch, json_extract(data, '$.directory') AS directory FROM builds"
            " WHERE id IN (SELECT id FROM builds WHERE is_open"
            f"  UNION SELECT build FROM jobs WHERE state IN ({marks(UNFINISHED)}))"
            " UNION SELECT repo, pr, NULL, NULL FROM events WHERE state = 'waiting'",
            *UNFINISHED,
        )
        return [(origin_in(row), row["directory"]) for row in rows]

    def repositories(self) -> list[str]:
        return self.distinct("builds", "repo")

    def node_types(self) -> list[str]:
        return self.distinct("listings", "node_type")

    def totals(self, start: float, end: float, wanted: Filter) -> list[Totals]:
        condition, values = self.condition_of(wanted)
        rows = self.query(
            f"SELECT node_type, count(*), sum({self._result} IN ({marks(PASSED)})), {_SUMS}"
            " FROM listings INDEXED BY listings_by_end"
            f" WHERE ended_at >= ? AND ended_at < ? AND {condition} GROUP BY node_type",
            *(*PASSED, start, end, *values),
        )
        return [Totals(name, count, passed, Amounts(*sums)) for name, count, passed, *sums in rows]

    def troubles(self, limit: int, before: int | None = None) -> list[Trouble]:
        """The newest first."""
        rows = self.query(
            "SELECT * FROM events WHERE state != 'done' AND error != '' AND id < ?"
            " ORDER BY id DESC LIMIT ?",
            *(LARGEST_ID if before is None else before, limit),
        )
        return [
            Trouble(
                row["id"],
                row["delivery"],
                PullRef(row["repo"], row["pr"]),
                row["kind"],
                _event(row["data"]),
                row["received_at"],
                row["not_before"] if row["state"] == "waiting" else None,
                row["failed_tries"],
                row["error"],
            )
            for row in rows
        ]

    def events(self, limit: int, *, only_failed: bool) -> list[sqlite3.Row]:
        """The newest first."""
        return self.query(
            "SELECT id, delivery, repo, pr, kind, received_at, state, failed_tries, retries,"
            " CASE WHEN json_valid(data) THEN json_extract(data, '$.sender') END AS sender,"
            " CASE WHEN state != 'done' THEN nullif(error, '') END AS error FROM events"
            + (" WHERE state = 'failed'" if only_failed else "")
            + " ORDER BY id DESC LIMIT ?",
            limit,
        )

    def meter(self, name: str) -> float:
        rows = self.query("SELECT value FROM meters WHERE name = ?", name)
        return float(rows[0][0]) if rows else 0

    def failed_events(self) -> int:
        failed = "state != 'done' AND error != '' AND state = 'failed'"
        return int(self.query(f"SELECT count(*) FROM events WHERE {failed}")[0][0])

    def paused(self) -> Paused | None:
        rows = self.query("SELECT since, reason FROM pause")
        return Paused(*rows[0]) if rows else None

    def distinct(self, table: str, column: str) -> list[str]:
        """Hops through the column's index, where DISTINCT may read all of it."""
        found = [""]
        while following := self.query(
            f"SELECT min({column}) FROM {table} WHERE {column} > ?", found[-1]
        )[0][0]:
            found.append(following)
        return found[1:]

    def _in_pieces(self, table: str, select_where: str) -> list[sqlite3.Row]:
        """The oldest first."""
        newest = self.query(f"SELECT max(id) FROM {table}")[0][0] or 0
        sql = f"{select_where} id > ?1 AND id <= ?1 + 1000 ORDER BY id"
        return [row for start in range(0, newest, 1000) for row in self.query(sql, start)]


def _connect(path: Path, mode: str = "ro") -> sqlite3.Connection:
    connection = sqlite.connect(path, mode)
    try:
        connection.execute("PRAGMA user_version")
    except sqlite3.OperationalError:
        connection.close()
        # On a full disk SQLite can't make its side files. With an empty log it needs none.
        log = Path(f"{path}-wal")
        is_whole = sqlite.is_local(path) and not (log.exists() and log.stat().st_size)
        if mode == "ro" and is_whole:
            return _connect(path, "ro&immutable=1")
        raise
    return connection


def _event(data: str) -> Event | None:
    try:
        return EVENT_JSON.validate_json(data)
    except ValidationError:
        return None
