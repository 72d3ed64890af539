"""One easyconfig's directory in staging. tools/builder/staged.py describes and reads it."""

import hashlib
import json
import os
from typing import Iterable, List, Optional

import copying
from files import Json, read_json, read_text, write_json
from live import state_of


class Staged:
    def __init__(self, directory: str) -> None:
        self.directory, self.list = directory, os.path.join(directory, "changes.json")
        self._changes: Optional[Json] = None

    def path_of(self, live_path: str) -> str:
        return os.path.join(self.directory, "root") + live_path

    @property
    def changes(self) -> Json:
        if self._changes is None:
            self._changes = read_json(self.list)
        return self._changes

    @property
    def digest(self) -> str:
        return hashlib.sha256(read_text(self.list).encode()).hexdigest()

    @property
    def is_live(self) -> bool:
        states = self.changes.get("after", {})
        return bool(states) and all(state_of(path) == states[path] for path in states)

    def write(self, changes: Json) -> None:
        write_json(self.list, changes)

    def is_intact(self, digest: str) -> bool:
        try:
            return self.digest == digest and all(
                copying.copy(self.path_of(item["path"])) == item["digest"]
                for item in self.changes["items"]
            )
        except (OSError, json.JSONDecodeError):
            return False


def with_needs(plan: Json, names: Iterable[str]) -> List[Json]:
    """These builds of the plan and all that they need, dependencies first."""
    needed, found = set(names), []
    for build in reversed(plan["builds"]):
        if build["easyconfig"] in needed:
            needed.update(build["needs"])
            found.append(build)
    return found[::-1]
