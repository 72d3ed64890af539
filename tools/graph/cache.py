"""What parsing has shown, by the content of each file. Losing it costs only time."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from easybuild.tools.version import VERSION

from tools.common import safe_files
from tools.graph.parser import Answer

# EasyBuild's whole collection has 12,000.
_MAX_ENTRIES = 30_000
_FORMAT = f"1 {VERSION}"


class Cache:
    """It takes no lock, so that nobody waits. At worst, a file is parsed twice."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._known = self._load()
        self._new: dict[str, Answer] = {}

    def get(self, key: str) -> Answer | None:
        return Answer(*self._known[key]) if key in self._known else self._new.get(key)

    def add(self, key: str, answer: Answer) -> None:
        self._new[key] = answer

    def save(self) -> None:
        if self._new:
            newest = list((self._load() | self._new).items())[-_MAX_ENTRIES:]
            with suppress(OSError):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                safe_files.write(self._path, json.dumps({_FORMAT: dict(newest)}).encode())

    def _load(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._path.read_bytes())[_FORMAT])
        except (OSError, ValueError, LookupError, TypeError):
            return {}
