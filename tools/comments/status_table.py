"""The table that ends a job comment. Other bots read it and append to it."""

import time
from collections import Counter
from collections.abc import Sequence

from tools.model import Row

HEAD = "|date|job status|comment|\n|----------|----------|------------------------|"
DATE_FORMAT = "%b %d %H:%M:%S UTC %Y"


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


def table(rows: Sequence[Row], present_body: str = "") -> str:
    """The table as it stands, whoever wrote it, followed by those of our rows that it lacks."""
    lines = split(present_body)[1]
    present = Counter(tuple(cells(line)[:2]) for line in lines)
    for row in rows:
        key = date(row.at), row.status
        if present[key]:
            present[key] -= 1
        else:
            lines.append(f"|{key[0]}|{row.status}|{cell(row.text)}|")
    return "\n".join([HEAD, *lines])
