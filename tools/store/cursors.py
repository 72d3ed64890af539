"""Named times: how far polling has got, on the forge's clock, and when the bot last wrote."""

from tools.store.database import Database

# After the name of a repository: the time of its newest event that was pruned.
PRUNED = "pruned events"


class Cursors:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: str) -> float | None:
        rows = self._database.query("SELECT at FROM cursors WHERE name = ?", name)
        return rows[0]["at"] if rows else None

    def starting_with(self, prefix: str) -> dict[str, float]:
        rows = self._database.query("SELECT name, at FROM cursors WHERE name GLOB ?", f"{prefix}*")
        return {row["name"]: row["at"] for row in rows}

    def advance(self, name: str, at: float) -> None:
        self._database.execute(
            "INSERT INTO cursors VALUES (?, ?)"
            " ON CONFLICT (name) DO UPDATE SET at = excluded.at WHERE excluded.at > at",
            *(name, at),
        )
