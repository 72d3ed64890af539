"""The changes to a stack for which the site's `after_install` is still to run, or has failed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from tools.model import FollowUp
from tools.store.database import Database, marks

_FOLLOW_UP = TypeAdapter(FollowUp)


class FollowUps:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, follow_up: FollowUp) -> None:
        """The same build's earlier ones that have failed are tried again with it."""
        with self._database.transaction():
            self.retry(follow_up.build_id)
            self._database.execute(
                "INSERT INTO follow_ups (build, data) VALUES (?, ?)",
                *(follow_up.build_id, _FOLLOW_UP.dump_json(follow_up).decode()),
            )

    def next(self) -> tuple[list[int], FollowUp] | None:
        """All that wait of one build, as one. A sync can change its stack faster than a slow
        command runs."""
        rows = self._database.query(
            "SELECT id, data FROM follow_ups WHERE problem = '' AND build ="
            " (SELECT build FROM follow_ups WHERE problem = '' ORDER BY id LIMIT 1) ORDER BY id"
        )
        found = [_FOLLOW_UP.validate_json(row["data"]) for row in rows]
        modules = tuple(dict.fromkeys(name for each in found for name in each.modules))
        return ([row["id"] for row in rows], replace(found[-1], modules=modules)) if rows else None

    def end(self, ids: Sequence[int], problem: str) -> None:
        """Those that have failed stay, so that they can be tried again."""
        with self._database.transaction():
            chosen = f"id IN ({marks(ids)})"
            self._database.execute(
                f"UPDATE follow_ups SET problem = ? WHERE {chosen}", problem, *ids
            )
            self._database.execute(f"DELETE FROM follow_ups WHERE {chosen} AND problem = ''", *ids)

    def retry(self, build_id: int) -> None:
        self._database.execute("UPDATE follow_ups SET problem = '' WHERE build = ?", build_id)

    def retry_in(self, installpath: Path) -> None:
        query = "UPDATE follow_ups SET problem = '' WHERE json_extract(data, '$.installpath') = ?"
        self._database.execute(query, str(installpath))

    def problems_of(self, build_id: int) -> list[str]:
        """Of those that are left. It is empty for one that waits."""
        query = "SELECT DISTINCT problem FROM follow_ups WHERE build = ?"
        return [problem for (problem,) in self._database.query(query, build_id)]
