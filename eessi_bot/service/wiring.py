"""The two halves of the running bot. They share nothing but the store."""

import atexit
import contextlib
import logging
import os
import signal
import sys
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

from eessi_bot.service.health import heartbeat_file
from eessi_bot.service.workers import Step, every
from tasks import legacy
from tasks.bot import Bot
from tasks.builds.advance import build_queue
from tasks.builds.submitter import submit_queue
from tasks.deploy import after_install
from tasks.deploy.install import installer
from tasks.intake.events import cancel_queue, event_queue
from tasks.jobs.history import Historian
from tasks.jobs.report import report_queue
from tasks.jobs.watch import Watcher
from tasks.posts.publish import Publisher
from tasks.stack.install import install_queue
from tasks.stack.start import answer_request
from tools.builder import kept
from tools.common.environment import drop_relative_search_paths, take_forge_secrets
from tools.common.errors import BotError
from tools.config.load import ConfigFile
from tools.forge.connect import open_forge, platform_of
from tools.git.run import check_git_version
from tools.scheduler.slurm import Slurm
from tools.store.locks import LEASE_S, HostLease, RoleLock
from tools.store.store import Store

log = logging.getLogger(__name__)

_METERS_GAP_S = 1
_LEASE_CHECK_GAP_S = 1
_INSTALL_GAP_S = 3
_EXPIRY_GAP_S = 3600


def open_bot(config_path: Path, profile: bool | None = None) -> Bot:
    take_forge_secrets()
    drop_relative_search_paths()
    config = ConfigFile(config_path)
    check_git_version()
    platform_of(config()).check_credentials(config())
    store = Store(config().state_dir)
    forge, polling = open_forge(config, store.repositories)
    scheduler = Slurm(lambda: config().slurm)
    return Bot(config, store, forge, scheduler, profile, polling)


def event_handler_steps(bot: Bot) -> dict[str, Step]:
    RoleLock(bot.store.directory, "event-handler").take()
    return {
        "inbox": event_queue(bot),
        "canceller": cancel_queue(bot),
        # Apart, since these have to ask the forge.
        "push-canceller": cancel_queue(bot, ("head_arrived", "closed")),
        "submitter": submit_queue(bot),
        "deployer": event_queue(bot, ("labeled",)),
        "installer": every(_INSTALL_GAP_S, lambda: installer(bot).finish_interrupted()),
        "after-install": every(_INSTALL_GAP_S, partial(after_install.run_waiting, bot)),
        "stack-requests": partial(answer_request, bot),
        "sync-installer": install_queue(bot),
        "cleaner": event_queue(bot, ("closed",)),
    }


def job_manager_steps(bot: Bot, only_jobs: Collection[str] = ()) -> dict[str, Step]:
    RoleLock(bot.store.directory, "job-manager").take()
    # An earlier manager has been replaced, so it is not missed.
    heartbeat_file(bot.store).unlink(missing_ok=True)
    has_taken_over = False

    def take_over() -> bool:
        nonlocal has_taken_over
        if not has_taken_over:
            legacy.take_over_unreported(bot, only_jobs=only_jobs)
            has_taken_over = True
        return False

    return {
        "take-over": take_over,
        "watcher": Watcher(bot, only_jobs).step,
        "reporter": report_queue(bot),
        "historian": Historian(bot).step,
        "expirer": every(_EXPIRY_GAP_S, lambda: kept.expire(bot.config().failed_builds_dir)),
    }


def shared_steps(bot: Bot) -> dict[str, Step]:
    """Either half can do these, so that one alone is of use, but only one at a time does."""
    lock, builds = RoleLock(bot.store.directory, "publisher"), build_queue(bot)
    builds_lock = RoleLock(bot.store.directory, "builds")
    publisher = Publisher(bot, platform_of(bot.config()).pace(bot.config()))
    bot.store.lease.renew()
    atexit.register(_save_last_meters, bot.store)
    return {
        "publisher": lambda: lock.try_to_take() and publisher.step(),
        "builds": replace(builds, due=lambda: builds.due() if builds_lock.try_to_take() else {}),
        "lease": _holding(bot.store.lease),
        "meters": every(_METERS_GAP_S, bot.store.metrics.save_meters),
    }


def _holding(lease: HostLease) -> Step:
    renew_if_due = every(LEASE_S / 4, lease.renew)

    def hold() -> None:
        try:
            lease.check()
        except BotError as error:
            # This host has stalled, and another has taken over. One more step could double a job.
            log.critical("stopping: %s", error)
            logging.shutdown()
            os._exit(1)
        renew_if_due()

    return every(_LEASE_CHECK_GAP_S, hold)


def _save_last_meters(store: Store) -> None:
    with contextlib.suppress(BotError):
        store.metrics.save_meters()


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
