"""The errors that people get to read."""

import errno


class BotError(Exception):
    """Something that a person can fix: what happened and where, and what to do about it.

    All three parts are plain text, in which `backticks` mark code. `detail` is another program's
    own output.
    """

    # The hint is for the readers of a pull request, and `doctor` has a better one of its own.
    hints_at_doctor = False

    def __init__(self, message: str, hint: str = "", detail: str = "") -> None:
        super().__init__(message, hint, detail)
        self.message = message
        self.hint = hint
        self.detail = detail.strip()

    def __str__(self) -> str:
        return "\n".join(part for part in (self.message, self.detail, self.hint) if part)


class TemporaryError(BotError):
    """An outside system did not answer. The step may or may not have happened; try it again."""

    retry_after_s: float | None = None


class NotYetError(BotError):
    """Nothing is wrong, but the step waits for something. Whoever raises it sets a deadline."""


def as_bot_error(error: BaseException) -> BotError | None:
    """None for an error that only a bug can cause. A disk can fail under any call."""
    if not isinstance(error, OSError):
        return error if isinstance(error, BotError) else None
    message = f"{error.strerror or error}" + (f": `{error.filename}`." if error.filename else ".")
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return TemporaryError(message, "An admin can free space with `eessi-bot clean`.")
    if error.errno in (errno.EIO, errno.ESTALE):
        return TemporaryError(message, "An admin has to check that file system.")
    return BotError(message)
