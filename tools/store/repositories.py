"""Repositories by the forge's id, and the pauses that the forge has asked for.

Builds, events, mirrors and directories go by a repository's key: the name that it had when the bot
first saw it. So a rename or a transfer changes one row, whatever is under way.
"""

from tools.forge.base import Notes, Repository
from tools.store.cursors import Cursors
from tools.store.database import Database


class Repositories(Notes):
    def __init__(self, database: Database) -> None:
        self._database, self._cursors = database, Cursors(database)

    def key_of(self, repository: Repository) -> str:
        """Also notes its present name."""
        select = "SELECT key, name FROM repositories WHERE id = ?"
        known = self._database.query(select, repository.id)
        if not known or known[0]["name"] != repository.name:
            self._database.execute(
                # A new repository may take the name that another has left.
                "INSERT INTO repositories SELECT ?1, ?2 || CASE count(*) WHEN 0 THEN ''"
                " ELSE '~' || ?1 END, ?2 FROM repositories WHERE key = ?2 AND id != ?1"
                " ON CONFLICT (id) DO UPDATE SET name = ?2",
                *(repository.id, repository.name),
            )
            known = self._database.query(select, repository.id)
        return str(known[0]["key"])

    def present_name(self, repo: str) -> str:
        known = self._database.query("SELECT name FROM repositories WHERE key = ?", repo)
        return str(known[0]["name"]) if known else repo

    def id_of(self, repo: str) -> int | None:
        known = self._database.query("SELECT id FROM repositories WHERE key = ?", repo)
        return int(known[0]["id"]) if known else None

    def key_by_name(self, name: str) -> str:
        known = self._database.query(
            "SELECT key FROM repositories WHERE name = ? COLLATE NOCASE", name
        )
        return str(known[0]["key"]) if known else name

    def paused_until(self, installation: str) -> float:
        return self._cursors.get(f"pause of {installation}") or 0

    def pause(self, installation: str, until: float) -> None:
        self._cursors.advance(f"pause of {installation}", until)
