"""Runs of either half that end by themselves: one event from a file, or a number of polls."""

import contextlib
import json
import logging
import time
from collections.abc import Callable, Collection
from pathlib import Path

from eessi_bot.service import wiring
from eessi_bot.service.workers import Workers
from eessi_bot.web.webhook import store_webhook
from tasks import legacy
from tasks.bot import Bot
from tasks.jobs.history import Historian
from tasks.jobs.watch import Watcher
from tools.common.errors import BotError
from tools.forge.connect import platform_of
from tools.forge.events import Closed
from tools.model import BEFORE_QUEUE, JobState
from tools.store.store import Store

log = logging.getLogger(__name__)


def handle_event_file(bot: Bot, path: Path) -> None:
    webhooks = platform_of(bot.config()).webhooks
    try:
        saved = json.loads(path.read_bytes())
        headers = {name.lower(): str(value) for name, value in saved["headers"].items()}
        body = json.dumps({**saved["json"]}).encode()
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise BotError(
            f"`{path}` holds no event: {error}.",
            f'It must be JSON like `{{"headers": {{"{webhooks.event_header}": ...}}, '
            '"json": {...}}`.',
        ) from error
    steps = wiring.event_handler_steps(bot) | wiring.shared_steps(bot)
    store = bot.store
    if isinstance(store_webhook(store.inbox, webhooks, headers, body), Closed):
        # Clean-up waits for cancelled jobs, which takes a job manager, unless one is running.
        with contextlib.suppress(BotError):
            steps |= wiring.job_manager_steps(bot)
    wiring.stop_gently_on_sigterm(bot.store)
    with Workers(store.database, steps):
        _finish(bot, lambda: store.inbox.waiting() or _is_submitting(store))


def _is_submitting(store: Store) -> bool:
    """Jobs that a pause or a busy Slurm holds back are left for a later run."""
    if store.pause.get() is None:
        return any(job.state is not JobState.WAITING for job in store.jobs.in_states(*BEFORE_QUEUE))
    begun = store.jobs.in_states(JobState.SUBMITTING, JobState.HELD)
    return bool(begun or store.jobs.due_despite_pause())


def poll(bot: Bot, times: int, only_jobs: Collection[str]) -> None:
    steps = {"reporter": wiring.job_manager_steps(bot)["reporter"]} | wiring.shared_steps(bot)
    legacy.take_over_unreported(bot, only_jobs=only_jobs)
    watcher = Watcher(bot, only_jobs)
    with Workers(bot.store.database, steps):
        log.info("following jobs")
        for number in range(times):
            if number:
                time.sleep(bot.config().job_manager.poll_interval)
            watcher.poll()
        _finish(bot, lambda: _is_reporting(bot.store))
    historian = Historian(bot)
    while historian.step():
        pass


def _is_reporting(store: Store) -> bool:
    """A report that has failed, as when its file system is away, is left for a later run."""
    ended = store.jobs.in_states(JobState.ENDED)
    return any(not job.failed_tries or job.not_before <= time.time() for job in ended)


def _finish(bot: Bot, outstanding: Callable[[], object]) -> None:
    """Wait for the work and then for its posts, except those that the forge has turned down."""
    # In this order, since each may make work for the next. A build's step may add a job, though.
    while outstanding() or bot.store.builds.due() or outstanding() or bot.store.outbox.next_due():
        time.sleep(0.1)
    if left := bot.store.outbox.waiting():
        log.warning("posts that are left for the next run: %d", left)
