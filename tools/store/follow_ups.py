"""The changes to a stack for which the site's `after_install` is still to run, or has failed."""

from pydantic import TypeAdapter

from tools.model import FollowUp
from tools.store.database import Database

_FOLLOW_UP = TypeAdapter(FollowUp)


class FollowUps:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, follow_up: FollowUp) -> None:
        self._database.execute(
            "INSERT INTO follow_ups (build, data) VALUES (?, ?)",
            *(follow_up.build_id, _FOLLOW_UP.dump_json(follow_up).decode()),
        )

    def next(self) -> tuple[int, FollowUp] | None:
        rows = self._database.query(
            "SELECT id, data FROM follow_ups WHERE problem = '' ORDER BY id LIMIT 1"
        )
        return (rows[0]["id"], _FOLLOW_UP.validate_json(rows[0]["data"])) if rows else None

    def end(self, follow_up_id: int, problem: str) -> None:
        """One that has failed stays, so that it can be tried again."""
        query = "UPDATE follow_ups SET problem = ? WHERE id = ?"
        self._database.execute(query, problem, follow_up_id)
        self._database.execute("DELETE FROM follow_ups WHERE id = ? AND problem = ''", follow_up_id)

    def retry(self, build_id: int) -> None:
        self._database.execute("UPDATE follow_ups SET problem = '' WHERE build = ?", build_id)
