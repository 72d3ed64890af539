"""What happened to a build and when, as plain text."""

import re
from dataclasses import dataclass

from markupsafe import Markup

from tools.comments.rows import rows_of
from tools.comments.status_table import Row
from tools.common.scrub import scrubbed
from tools.config.model import Config
from tools.model import Records

_LINE_BREAKS = re.compile(r"<(?:br|/?(?:p|div|li|dt|dd|tr|summary))\b[^<>]*>", re.IGNORECASE)


@dataclass(frozen=True)
class Moment:
    at: float
    since_last_s: float
    title: str
    lines: list[str]


def moments(config: Config, records: Records) -> list[Moment]:
    first = Row(records.build.created_at, "requested", "")
    rows = [first, *rows_of(config, records)]
    if records.build.sync:  # it installs before it ends
        rows[1:] = sorted(rows[1:], key=lambda row: row.at)
    return [
        Moment(row.at, max(0, row.at - last.at), row.status, _lines(row.text))
        for last, row in zip([first, *rows], rows, strict=False)
    ]


def _lines(text: str) -> list[str]:
    """A row may hold a result's description, which is HTML from a pull request."""
    lines = (Markup(part).striptags() for part in _LINE_BREAKS.split(text))
    return [scrubbed(line) for line in lines if line]
