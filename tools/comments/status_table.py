"""The table that ends a job comment. Other bots read it and append to it."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

HEAD = "|date|job status|comment|\n|----------|----------|------------------------|"
_NOTES = "<!-- notes that were written below the table -->"
DATE_FORMAT = "%b %d %H:%M:%S UTC %Y"
# Other bots read these words, so they never change.
FINISHED, TEST_RESULT = "finished", "test result"


@dataclass(frozen=True)
class Row:
    """`text` is Markdown."""

    at: float
    status: str
    text: str


def date(at: float) -> str:
    return time.strftime(DATE_FORMAT, time.gmtime(at))


def cell(markdown: str) -> str:
    return " ".join(markdown.splitlines()).replace("|", "&#124;")


def split(body: str) -> tuple[str, list[str]]:
    """What comes before the table, and the lines below the table's head."""
    lines = body.replace("\r\n", "\n").rstrip().split("\n")
    for index, line in enumerate(lines):
        if line.replace(" ", "").startswith("|date|jobstatus|comment|"):
            return "\n".join(lines[:index]), lines[index + 2 :]
    return "\n".join(lines), []


def cells(line: str) -> list[str]:
    """Date, status and comment; fewer if the line is not a row."""
    return [part.strip() for part in line.strip().strip("|").split("|", 2)]


def texts_by_status(body: str) -> dict[str, str]:
    """For a comment that the original bot has written."""
    return {row[1]: row[2] for row in map(cells, split(body)[1]) if len(row) == 3}


def notes(body: str) -> str:
    """What people have written below the table. It moves above it, since other bots read and extend
    everything from the first pipe on."""
    above, lines = split(body)
    earlier = above.partition(_NOTES)[2].strip()
    new = "\n".join(_rows_and_notes(lines)[1]).strip().replace("|", "&#124;")
    text = "\n\n".join(filter(None, [earlier, new]))
    return text and f"{_NOTES}\n\n{text}"


def _rows_and_notes(lines: Sequence[str]) -> tuple[list[str], list[str]]:
    rows, notes, is_open = list[str](), list[str](), False
    for line in lines:
        # Another bot's row may run over several lines.
        is_row = line.lstrip().startswith("|") or (is_open and bool(line.strip()))
        (rows if is_row else notes).append(line)
        is_open = is_row and not line.rstrip().endswith("|")
    return rows, notes


def table(rows: Sequence[Row], present_body: str = "") -> str:
    """The table as it stands, whoever wrote it, followed by those of our rows that it lacks."""
    lines = _rows_and_notes(split(present_body)[1])[0]
    present = Counter(tuple(cells(line)[:2]) for line in lines)
    for row in rows:
        key = date(row.at), row.status
        if present[key]:
            present[key] -= 1
        else:
            lines.append(f"|{key[0]}|{row.status}|{cell(row.text)}|")
    return "\n".join([HEAD, *lines])
