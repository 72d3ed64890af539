"""Log records that name what they concern, and that nobody's text can break into two."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_subject = ContextVar("subject", default="")


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Name this build or pull request in all that is logged meanwhile, however deep down.

    An error that escapes takes the name along as a note.
    """
    token = _subject.set(str(subject))
    try:
        yield
    except Exception as error:
        error.add_note(str(subject))
        raise
    finally:
        _subject.reset(token)


class LineFormatter(logging.Formatter):
    """Only a record starts in the first column. A traceback's lines are indented."""

    def format(self, record: logging.LogRecord) -> str:
        message, subject = record.getMessage(), _subject.get()
        pull_request = subject.partition(" ")[0]
        if not message.startswith(pull_request):
            message = f"{subject}: {message}"
        lines = [f"{self.formatTime(record)} {record.levelname} {message}"]
        if record.exc_info:
            lines += [f"    {line}" for line in self.formatException(record.exc_info).split("\n")]
        return "\n".join(map(_escaped, lines))


def _escaped(line: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
