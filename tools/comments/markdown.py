"""Make other people's text inert: no markup, mention, table cell or `bot:` line comes out of it."""

import html as html_escapes
import re

from tools.common.errors import BotError
from tools.common.text import clipped, visible

_MAX_DETAIL = 4000
_MAX_PROSE = 2000
_MARKDOWN_MARKS = re.compile(r"[\\`*\[\]~$!]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=\S)")
# A forge looks for mentions, issue numbers and links after it has resolved the entities.
_REFERENCES = re.compile(
    r"(?<=@)(?=\w)|(?<=[#!&$])(?=\d)|(?<=GH-)(?=\d)|(?<=www)(?=\.)|(?<=:)(?=//)"
    # GitLab's labels and milestones.
    r'|(?<=[~%])(?=[\w"])'
)
_WORD_JOINER = "\u2060"


def html(text: str) -> str:
    """For `<code>` or `<pre>` inside an HTML block. The result is one line."""
    escaped = html_escapes.escape(visible(text), quote=False)
    return escaped.replace("|", "&#124;").replace("@", "&#64;").replace("\n", "&#10;")


def code(text: str) -> str:
    """As code within a line of Markdown."""
    line = " ".join(visible(text).split())
    if line and "`" not in line and "|" not in line:
        return f"`{line}`"
    return f"<code>{_without_marks(html(line))}</code>"


def prose(text: str) -> str:
    """Plain text, in which backticks mark code, as a line of Markdown."""
    parts = re.split(r"`([^`]+)`", " ".join(visible(clipped(text, _MAX_PROSE)).split()))
    line = "".join(code(part) if index % 2 else _words(part) for index, part in enumerate(parts))
    return re.sub(r"(?<=^bot):|^[#+=-]|^\d(?=\d*[.)] |\d*[.)]$)", lambda m: _entity(m[0]), line)


def block(text: str) -> str:
    """Another program's output. If it is long, its end is kept."""
    kept = text if len(text) <= _MAX_DETAIL else "…" + text[-_MAX_DETAIL:]
    return f"<pre>{html(kept)}</pre>"


def problem(error: BotError) -> str:
    parts = [prose(error.message), error.detail and block(error.detail), prose(error.hint)]
    return ("\n\n" if error.detail else " ").join(filter(None, parts))


def folded(summary: str, content: str, *, is_open: bool = False) -> str:
    tag = "<details open>" if is_open else "<details>"
    return f"{tag}<summary>{summary}</summary>\n\n{content}\n\n</details>"


def html_table(head: list[str], rows: list[list[str]]) -> str:
    """Cells are HTML. It has no pipe, so other bots don't take it for a status table."""

    def row(tag: str, cells: list[str]) -> str:
        alignment = ' align="left"' if tag == "th" else ""
        return "<tr>" + "".join(f"<{tag}{alignment}>{cell}</{tag}>" for cell in cells) + "</tr>"

    return "\n".join(
        ["<table>", row("th", head), *(row("td", cells) for cells in rows), "</table>"]
    )


def _words(text: str) -> str:
    unlinked = [html(piece) for piece in _REFERENCES.split(text)]
    return _without_marks(_WORD_JOINER.join(unlinked))


def _without_marks(escaped: str) -> str:
    return _MARKDOWN_MARKS.sub(lambda mark: _entity(mark[0]), escaped)


def _entity(char: str) -> str:
    return f"&#{ord(char)};"
