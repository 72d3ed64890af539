"""What the label has done with a build. Only the rows of its comment have recorded that."""

import html
import re
import sqlite3

from tools.store.version_3.old_row import Json, rows_with

_LABELS = """SELECT id, json_extract(data, '$.sender') FROM events WHERE repo = ?1 AND pr = ?2
    AND kind = 'labeled' AND json_valid(data) AND json_extract(data, '$.label') = 'bot:deploy'"""
# For an event that has been pruned.
_UNKNOWN = 0, ""


def deploys_of(connection: sqlite3.Connection, build_id: int, old: Json) -> list[Json]:
    """Each names its label's event, so that one which was half handled does nothing twice."""
    rows = rows_with(old, "installed", "not installed", "uploaded", "not uploaded")
    if not rows:
        return []
    pr, found = (old["pr"]["repo"], old["pr"]["number"]), []
    # With each upload's row, its event got an outcome under the build's id. Old events go first.
    uploaders = connection.execute(
        f"{_LABELS} AND EXISTS (SELECT 1 FROM commands WHERE event = id AND line = ?3) ORDER BY id",
        (*pr, build_id),
    ).fetchall()
    for row in reversed(rows):
        if row["status"].endswith("uploaded"):
            found.append(_deploy("upload", row, *(uploaders.pop() if uploaders else _UNKNOWN)))
        else:
            found.append(_deploy("install", row, *_label_before(connection, pr, row["at"])))
    return found[::-1]


def _label_before(
    connection: sqlite3.Connection, pr: tuple[str, int], at: float
) -> tuple[int, str]:
    """Of the labels that wait, only the first can have been begun."""
    found = connection.execute(
        f"{_LABELS} AND received_at <= ?3 AND (state != 'waiting' OR id = (SELECT min(id)"
        "  FROM events WHERE repo = ?1 AND pr = ?2 AND kind = 'labeled' AND state = 'waiting'))"
        " ORDER BY id DESC LIMIT 1",
        (*pr, at),
    )
    return found.fetchone() or _UNKNOWN


def _deploy(step: str, row: Json, event: int, by: str) -> Json:
    text = html.unescape(row["text"]).replace("\u2060", "") * row["status"].startswith("not ")
    return {
        "step": step,
        "at": row["at"],
        "event": event,
        "by": by,
        # An upload's row begins with the name of the artefact.
        "problem": re.sub(r"^`[^`]*`: ", "", text) if step == "upload" else text,
        "is_stale": step == "install" and "Send `bot: build` again" in text,
    }
