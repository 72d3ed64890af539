"""How far polling has got, as named times on the forge's clock."""

from tools.store.database import Database

# After the name of a repository: the time of its newest event that was pruned.
PRUNED = "pruned events"


class Cursors:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: str) -> float | None:
        rows = self._database.query("SELECT at FROM cursors WHERE name = ?", name)
        return rows[0]["at"] if rows else None

    def advance(self, name: str, at: float) -> None:
        self._database.execute(
            "INSERT INTO cursors VALUES (?, ?)"
            " ON CONFLICT (name) DO UPDATE SET at = excluded.at WHERE excluded.at > at",
            *(name, at),
        )
