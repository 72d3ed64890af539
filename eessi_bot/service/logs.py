"""Where the programs that keep running write their log."""

import contextlib
import logging
import logging.handlers
from pathlib import Path

from tools.common.errors import BotError
from tools.common.log_lines import LineFormatter


def start_logging(debug: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(LineFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    for package in ("eessi_bot", "tasks", "tools"):
        logging.getLogger(package).setLevel(logging.DEBUG if debug else logging.INFO)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)


class _LogFile(logging.handlers.WatchedFileHandler):
    """It notices when logrotate has moved the file."""

    def emit(self, record: logging.LogRecord) -> None:
        # A file that can't be opened again must not fail the step that logs. Stderr has the line.
        with contextlib.suppress(OSError):
            super().emit(record)


def also_log_to(path: Path | None) -> None:
    if path is None:
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        handler = _LogFile(path, encoding="utf-8")
    except OSError as error:
        raise BotError(
            f"The log `{path}` can't be written: {error.strerror}.",
            "Correct `log_path` in app.cfg.",
        ) from error
    handler.setFormatter(LineFormatter())
    logging.getLogger().addHandler(handler)
