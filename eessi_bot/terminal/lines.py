"""Plain lines for a terminal, without the time that importing Rich takes."""

import contextlib
import sys
from pathlib import Path

from tools.common.text import visible


def say(text: str) -> None:
    print(visible(text), flush=True)


def tell(text: str) -> None:
    """On standard error, which leaves standard output to the result."""
    print(visible(text), file=sys.stderr, flush=True)


def short_path(path: Path) -> str:
    with contextlib.suppress(ValueError, OSError):
        return str(path.relative_to(Path.cwd()))
    return str(path)
