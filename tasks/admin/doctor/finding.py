"""The outcome of one check."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from tools.common.errors import BotError
from tools.forge.base import RefusedError


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed", "skipped"]
    found: str
    mend: str = ""


class DoubtError(BotError):
    """The bot works in spite of it."""


def tried(check: str, probe: Callable[[], str], mend: str = "") -> Finding:
    """A probe says what it found, or raises. `mend` serves for errors that bring no hint."""
    try:
        return Finding(check, "ok", probe())
    except BotError as error:
        return finding_for(check, error, mend)
    except OSError as error:
        return Finding(check, "failed", f"{error.strerror}: `{error.filename}`.", mend)


def finding_for(check: str, error: BotError, mend: str = "") -> Finding:
    found = " ".join(f"{error.message} {error.detail}".split())
    # That hint is meant for the readers of a pull request.
    hint = "" if isinstance(error, RefusedError) else error.hint
    is_doubt = isinstance(error, DoubtError)
    return Finding(check, "warning" if is_doubt else "failed", found, hint or mend)
