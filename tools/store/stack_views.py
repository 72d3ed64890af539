"""How each target's stack stood against a branch when a first job last compared them."""

from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path

from pydantic import TypeAdapter

from tools.model import StackRow, StackState, StackView
from tools.store.database import Database

_VIEW = TypeAdapter(StackView)
_ROW = "easyconfig, module, state, note, is_listed, is_to_be_built"


class StackViews:
    def __init__(self, database: Database) -> None:
        self._database = database

    def replace(self, view: StackView, rows: Sequence[StackRow]) -> None:
        with self._database.transaction():
            self._database.execute(
                "INSERT INTO stack_views (name, stack, data) VALUES (?, ?2, ?3)"
                " ON CONFLICT (name) DO UPDATE SET stack = ?2, data = ?3",
                *(view.name, str(view.stack), _VIEW.dump_json(view, exclude={"id"}).decode()),
            )
            query = "SELECT id FROM stack_views WHERE name = ?"
            view.id = self._database.query(query, view.name)[0][0]
            self._database.execute("DELETE FROM stack_rows WHERE view = ?", view.id)
            for row in rows:
                query = f"INSERT INTO stack_rows (view, {_ROW}) VALUES (?, ?, ?, ?, ?, ?, ?)"
                self._database.execute(query, view.id, *astuple(row))

    def all(self) -> list[StackView]:
        found = []
        for view_id, data in self._database.query("SELECT id, data FROM stack_views ORDER BY name"):
            found.append(_VIEW.validate_json(data))
            found[-1].id = view_id
        return found

    def rows(self, view: StackView) -> list[StackRow]:
        query = f"SELECT {_ROW} FROM stack_rows WHERE view = ? ORDER BY rowid"
        return [
            StackRow(name, module, state, note, bool(is_listed), bool(is_built))
            for name, module, state, note, is_listed, is_built in self._database.query(
                query, view.id
            )
        ]

    def mark(self, stack: Path, module: str, state: StackState, note: str = "") -> None:
        """After the bot itself has changed it. An `extra` one stays so until it is gone."""
        where = "module = ? AND view IN (SELECT id FROM stack_views WHERE stack = ?)"
        self._database.execute(
            f"UPDATE stack_rows SET state = ?, note = ?, is_to_be_built = 0 WHERE {where}"
            " AND state != 'extra'",
            *(state, note, module, str(stack)),
        )
        if state == "missing":
            query = f"DELETE FROM stack_rows WHERE {where} AND state = 'extra'"
            self._database.execute(query, module, str(stack))
