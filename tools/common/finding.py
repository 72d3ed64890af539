"""The outcome of one of `doctor`'s checks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from tools.common.errors import BotError, as_bot_error


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed", "skipped"]
    found: str
    # What to do about it. The name is a public JSON field.
    mend: str = ""


class CheckWarning(BotError):
    """The bot works in spite of it."""


def tried(check: str, probe: Callable[[], str], fix: str = "") -> Finding:
    """A probe says what it found, or raises. `fix` serves for errors that bring no hint."""
    try:
        return Finding(check, "ok", probe())
    except Exception as error:
        return finding_for(check, error, fix)


def finding_for(check: str, failure: Exception, fix: str = "") -> Finding:
    error = as_bot_error(failure) or BotError(
        f"The check had an unexpected error: {failure!r:.300}.",
        f"{fix} If that is set up correctly, report this as a bug.".strip(),
    )
    found = " ".join(f"{error.message} {error.detail}".split())
    hint = "" if error.hints_at_doctor else error.hint
    is_warning = isinstance(error, CheckWarning)
    return Finding(check, "warning" if is_warning else "failed", found, hint or fix)
