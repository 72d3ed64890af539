"""Lines and tables on a terminal. Rich takes long to import, so plain lines do without it."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tools.common.text import visible

if TYPE_CHECKING:
    from rich.console import Console

USAGE_HEAD = ("", "Used", "Granted", "Efficiency")


def console(stderr: bool = False) -> "Console":
    """It prints text as it is. In a pipe a record stays on one line, for grep."""
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 10_000
    return Console(markup=False, highlight=False, emoji=False, stderr=stderr, width=width)


def show(text: str, style: str = "") -> None:
    """Plain text, without the backticks that mark code in it. Empty text prints nothing."""
    if text:
        console().print(visible(text).replace("`", ""), style=style, soft_wrap=True)


def show_table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from rich import box
    from rich.table import Table

    table = Table(*head, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(visible, row))
    if rows:
        console().print(table)


def say(text: str) -> None:
    print(visible(text), flush=True)


def tell(text: str) -> None:
    """On standard error, which leaves standard output to the result."""
    print(visible(text), file=sys.stderr, flush=True)


def short_path(path: Path) -> str:
    with contextlib.suppress(ValueError, OSError):
        return str(path.relative_to(Path.cwd()))
    return str(path)
