"""The query string: numbers in it, and links to the same page with other values."""

import re
from collections.abc import Sequence
from urllib.parse import urlencode

from flask import abort, request, url_for

from tools.model import Build, LogEntry
from tools.store.overview import Trouble

PAGE_SIZE = 50
_KEPT = "q", "state", "repo", "pr", "node", "origin", "module"


def number(name: str) -> int | None:
    text = request.args.get(name, "").strip().removeprefix("#")
    if text and not re.fullmatch(r"[0-9]{1,18}", text):
        abort(400, f"`{name}` should be a number.")
    return int(text) if text else None


def paging(found: Sequence[Build | Trouble | LogEntry]) -> dict[str, str]:
    """By id, so that a page neither shifts when builds arrive nor slows down with its depth."""
    return {
        "older": here(before=str(found[PAGE_SIZE - 1].id)) if len(found) > PAGE_SIZE else "",
        "newest": here() if request.args.get("before") else "",
    }


def here(**changes: str) -> str:
    kept = {name: request.args.get(name) for name in _KEPT}
    query = urlencode({name: value for name, value in (kept | changes).items() if value})
    return url_for(request.endpoint or "") + (query and f"?{query}")
