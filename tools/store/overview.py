"""Look at the store from outside the bot: lists and totals, on a read-only connection.

Without WAL a reader delays the bot's next commit, so no statement here is long, and no
transaction spans two of them.
"""

import re
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from tools.common import sqlite
from tools.common.errors import BotError
from tools.forge.events import Event
from tools.model import UNFINISHED, Build, PullRef
from tools.store.builds import BUILD_JSON
from tools.store.inbox import EVENT_JSON
from tools.store.pause import Paused
from tools.store.store import VERSION
from tools.store.summary import Amounts, DisplayState

LARGEST_ID = 2**63 - 1

_SEARCHED_AT_ONCE = 10_000
_SUMS = ", ".join(f"total({each.name})" for each in fields(Amounts))


@dataclass(frozen=True)
class Filter:
    """What is empty lets everything through."""

    states: tuple[DisplayState, ...] = ()
    repo: str = ""
    pr: int | None = None
    node_type: str = ""
    # Each word must occur in what `summary.py` keeps of a build.
    text: str = ""


@dataclass(frozen=True)
class Totals:
    """Of the builds of one node type that ended in a period."""

    node_type: str
    builds: int
    built: int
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


class Overview:
    """A context manager, for one thread."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / "bot.sqlite"
        if not self._path.exists():
            raise BotError(
                f"There is no store in `{directory}` yet.",
                "The bot makes it when it first starts. If it has, check `state_dir` in app.cfg.",
            )
        self._connection = self._connect()

    def _connect(self, mode: str = "ro") -> sqlite3.Connection:
        with sqlite.translated_errors("store", self._path):
            connection = sqlite.connect(self._path, mode)
            connection.row_factory = sqlite3.Row
            try:
                version = connection.execute("PRAGMA user_version").fetchone()[0]
            except sqlite3.OperationalError:
                connection.close()
                # On a full disk SQLite can't make its side files. With an empty log it needs none.
                log = Path(f"{self._path}-wal")
                is_whole = sqlite.is_local(self._path) and not (log.exists() and log.stat().st_size)
                if mode == "ro" and is_whole:
                    return self._connect("ro&immutable=1")
                raise
        # Later versions have added only what is not read here.
        if not 1 <= version <= VERSION:
            connection.close()
            raise BotError(
                f"`{self._path}` has format {version}, and this program reads {VERSION}.",
                "Run the same version of eessi-bot as the bot does.",
            )
        return connection

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def query(self, sql: str, *parameters: Any) -> list[sqlite3.Row]:
        with sqlite.translated_errors("store", self._path):
            return self._connection.execute(sql, parameters).fetchall()

    def build(self, build_id: int) -> Build | None:
        for row in self.query("SELECT data FROM builds WHERE id = ?", build_id):
            build = BUILD_JSON.validate_json(row["data"])
            build.id = build_id
            return build
        return None

    def builds(self, wanted: Filter, limit: int, before: int | None = None) -> list[Build]:
        """The newest first. For the next page, `before` is the id of this page's last."""
        condition, values = condition_of(wanted)
        newest = self.query("SELECT max(build) FROM summaries")[0][0] or 0
        top = newest if before is None else min(newest, before - 1)
        ids: list[int] = []
        while top > 0 and len(ids) < limit:
            rows = self.query(
                f"SELECT build FROM summaries WHERE build > ? AND build <= ? AND {condition}"
                " ORDER BY build DESC LIMIT ?",
                *(top - _SEARCHED_AT_ONCE, top, *values, limit - len(ids)),
            )
            ids += [row["build"] for row in rows]
            top -= _SEARCHED_AT_ONCE
        return [build for each in ids if (build := self.build(each))]

    def directories(self) -> list[sqlite3.Row]:
        """Of every build, oldest first: where it lies, and whether it succeeded."""
        paths = {name: name for name in ("directory", "link", "over_since", "target", "part")}
        paths["verdict"] = "report.verdict"
        columns = ", ".join(f"json_extract(data, '$.{paths[name]}') AS {name}" for name in paths)
        newest = self.query("SELECT max(id) FROM builds")[0][0] or 0
        sql = f"SELECT id, repo, pr, {columns} FROM builds WHERE id > ?1 AND id <= ?1 + 1000"
        return [row for start in range(0, newest, 1000) for row in self.query(sql, start)]

    def under_way(self) -> list[tuple[PullRef, str | None]]:
        """The unfinished builds with their directories, and the waiting events without one."""
        states = ", ".join("?" * len(UNFINISHED))
        rows = self.query(
            "SELECT repo, pr, json_extract(data, '$.directory') FROM builds"
            f" WHERE state IN ({states})"
            " UNION SELECT repo, pr, NULL FROM events WHERE state = 'waiting'",
            *UNFINISHED,
        )
        return [(PullRef(repo, number), directory) for repo, number, directory in rows]

    def count(self, standing: DisplayState) -> int:
        return int(self.query("SELECT count(*) FROM summaries WHERE standing = ?", standing)[0][0])

    def repositories(self) -> list[str]:
        return self._distinct("builds", "repo")

    def node_types(self) -> list[str]:
        return self._distinct("summaries", "node_type")

    def totals(self, start: float, end: float, wanted: Filter) -> list[Totals]:
        condition, values = condition_of(wanted)
        rows = self.query(
            f"SELECT node_type, count(*), sum(standing = 'built'), {_SUMS}"
            " FROM summaries INDEXED BY summaries_by_end"
            f" WHERE ended_at >= ? AND ended_at < ? AND {condition} GROUP BY node_type",
            *(start, end, *values),
        )
        return [Totals(name, builds, built, Amounts(*sums)) for name, builds, built, *sums in rows]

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

    def _distinct(self, table: str, column: str) -> list[str]:
        """Hops through the column's index, where DISTINCT may read all of it."""
        found = [""]
        while following := self.query(
            f"SELECT min({column}) FROM {table} WHERE {column} > ?", found[-1]
        )[0][0]:
            found.append(following)
        return found[1:]


def condition_of(wanted: Filter) -> tuple[str, Sequence[object]]:
    exact = {"repo": wanted.repo, "pr": wanted.pr, "node_type": wanted.node_type}
    terms: list[tuple[str, object]] = [
        (f"{column} = ?", value) for column, value in exact.items() if value not in ("", None)
    ]
    text = re.sub(r"\bjob(?: ?id)?[ :]*([0-9][0-9.]*)", r"job:\1:", wanted.text.casefold())
    text = re.sub(r"(#[0-9]+)\b", r"\1:", re.sub("[`\"']", "", text))
    terms += [("instr(words, ?)", word) for word in text.split()[:20]]
    parts, values = [sql for sql, _ in terms], [value for _, value in terms]
    if wanted.states:
        parts.append(f"standing IN ({', '.join('?' * len(wanted.states))})")
        values += wanted.states
    return " AND ".join(parts) or "1", values


def _event(data: str) -> Event | None:
    try:
        return EVENT_JSON.validate_json(data)
    except ValidationError:
        return None
