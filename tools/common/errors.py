"""The errors that people get to read."""


class BotError(Exception):
    """Something that a person can mend: what happened and where, and what to do about it.

    All three parts are plain text, in which `backticks` mark code. `detail` is another program's
    own output.
    """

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
