"""The two halves of the running bot. They share nothing but the store."""

import atexit
import contextlib
import logging
import logging.handlers
import os
import signal
import sys
from collections.abc import Collection
from pathlib import Path

from eessi_bot.health import heartbeat_file
from eessi_bot.workers import Step, every
from tasks.bot import Bot
from tasks.events import handle_next_event
from tasks.publish import Publisher
from tasks.record_history import Historian
from tasks.report import report_next
from tasks.submit import submit_next
from tasks.take_over import adopt_unreported_jobs
from tasks.watch import Watcher
from tools.config.load import ConfigFile
from tools.environment import drop_relative_search_paths
from tools.errors import BotError
from tools.forge.connect import open_forge, pace_for
from tools.log_lines import LineFormatter
from tools.slurm.cluster import Slurm
from tools.store.locks import LEASE_S, RoleLock
from tools.store.store import Store

_METERS_GAP_S = 1


def open_bot(config_path: Path, profile: bool | None = None) -> Bot:
    drop_relative_search_paths()
    config = ConfigFile(config_path)
    forge, polling = open_forge(config)
    return Bot(config, Store(config().state_dir), forge, Slurm(config), profile, polling)


def event_handler_steps(bot: Bot) -> dict[str, Step]:
    RoleLock(bot.store.directory, "event-handler").take()
    return {
        "inbox": lambda: handle_next_event(bot),
        "submitter": lambda: submit_next(bot),
        "deployer": lambda: handle_next_event(bot, ("labeled",)),
        "cleaner": lambda: handle_next_event(bot, ("closed",)),
    }


def job_manager_steps(bot: Bot, only_jobs: Collection[str] = ()) -> dict[str, Step]:
    RoleLock(bot.store.directory, "job-manager").take()
    # An earlier manager has been replaced, so it is not missed.
    heartbeat_file(bot.store).unlink(missing_ok=True)
    has_taken_over = False

    def take_over() -> bool:
        nonlocal has_taken_over
        if not has_taken_over:
            adopt_unreported_jobs(bot, only_jobs=only_jobs)
            has_taken_over = True
        return False

    return {
        "take-over": take_over,
        "watcher": Watcher(bot, only_jobs).step,
        "reporter": lambda: report_next(bot),
        "historian": Historian(bot).step,
    }


def shared_steps(bot: Bot) -> dict[str, Step]:
    """Either half can publish, so that one alone is of use, but only one at a time does."""
    lock = RoleLock(bot.store.directory, "publisher")
    publisher = Publisher(bot, pace_for(bot.config()))
    bot.store.lease.renew()
    atexit.register(_save_last_meters, bot.store)
    return {
        "publisher": lambda: lock.try_to_take() and publisher.step(),
        "lease": every(LEASE_S / 4, bot.store.lease.renew),
        "meters": every(_METERS_GAP_S, bot.store.figures.save_meters),
    }


def _save_last_meters(store: Store) -> None:
    with contextlib.suppress(BotError):
        store.figures.save_meters()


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


def stop_gently_on_sigterm(store: Store) -> None:
    def leave_at_once() -> None:
        _save_last_meters(store)
        logging.shutdown()
        # Taking the interpreter down under a thread that is in compiled code aborts the process.
        os._exit(0)

    def stop(*_: object) -> None:
        atexit.register(leave_at_once)
        sys.exit(0)

    signal.signal(signal.SIGTERM, stop)
