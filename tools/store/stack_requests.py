"""What an admin's `eessi-bot stack` asks of the running bot, which has the forge's credentials."""

import time
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from tools.model import Sync
from tools.store.database import Database


@dataclass(frozen=True)
class StackRequest:
    by: str
    sync: Sync
    # What is empty has its default.
    repo: str = ""
    branch: str = ""
    node_types: tuple[str, ...] = ()
    at: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Answer:
    build_ids: tuple[int, ...] = ()
    # Plain text.
    problem: str = ""


_REQUEST, _ANSWER = TypeAdapter(StackRequest), TypeAdapter(Answer)


class StackRequests:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, request: StackRequest) -> int:
        data = _REQUEST.dump_json(request).decode()
        added = self._database.execute("INSERT INTO stack_requests (data) VALUES (?)", data)
        return added.lastrowid or 0

    def next(self) -> tuple[int, StackRequest] | None:
        query = "SELECT id, data FROM stack_requests WHERE answer IS NULL ORDER BY id LIMIT 1"
        rows = self._database.query(query)
        return (rows[0]["id"], _REQUEST.validate_json(rows[0]["data"])) if rows else None

    def answer(self, request_id: int, answer: Answer) -> bool:
        """False if it has been withdrawn."""
        data = _ANSWER.dump_json(answer).decode()
        query = "UPDATE stack_requests SET answer = ? WHERE id = ?"
        return self._database.execute(query, data, request_id).rowcount == 1

    def answer_to(self, request_id: int) -> Answer | None:
        rows = self._database.query("SELECT answer FROM stack_requests WHERE id = ?", request_id)
        return _ANSWER.validate_json(rows[0][0]) if rows and rows[0][0] else None

    def remove(self, request_id: int) -> None:
        self._database.execute("DELETE FROM stack_requests WHERE id = ?", request_id)
