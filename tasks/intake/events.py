"""Work through the inbox. An event that can't be handled is set aside, and blocks no other."""

import logging
import time

from tasks.bot import Bot, backoff_s
from tasks.cleanup.closed import clean_up
from tasks.commands.dispatch import run_commands
from tasks.commands.show_config import describe_site
from tasks.deploy.label import deploy
from tasks.failures import UNEXPECTED, explain
from tasks.intake.labelling import confirmed
from tasks.pipeline.cancel import cancel_outdated
from tools.common import meters
from tools.common.errors import BotError, NotYetError, TemporaryError
from tools.common.log_lines import about
from tools.config.sections import ChatLevel
from tools.forge.events import DEPLOY_LABEL, Closed, Commented, HeadArrived, Labeled
from tools.store.inbox import Received

log = logging.getLogger(__name__)

# Longer than GitHub's rate limit can last.
_GIVE_UP_AFTER_S = 2 * 3600
_MIN_TRIES = 5
_NOT_YET_S = 1


# Uploads and moves can take hours, so each kind has a worker of its own, and no command waits.
QUICK_EVENTS = ("commented", "head_arrived")
ALL_EVENTS = (*QUICK_EVENTS, "labeled", "closed")


def handle_next_event(bot: Bot, kinds: tuple[str, ...] = QUICK_EVENTS) -> bool:
    """Handle one event; False if none is due."""
    received = bot.store.inbox.next_due(
        kinds, QUICK_EVENTS if kinds == QUICK_EVENTS else ALL_EVENTS
    )
    if received is None:
        return False
    try:
        with about(received.event.pr):
            _handle(bot, received)
    except NotYetError as waiting:
        bot.store.inbox.postpone(received, _NOT_YET_S, waiting.message)
    except Exception as error:
        _after_failure(bot, received, error)
    else:
        bot.store.inbox.mark_done(received)
        if not received.retries:
            meters.latency("event_seconds", time.time() - received.received_at)
    return True


def _handle(bot: Bot, received: Received) -> None:
    match received.event:
        case Commented() as comment:
            run_commands(bot, received, comment)
        case HeadArrived(pr, opened=True):
            bot.reply(pr, "greeting", describe_site(bot.config()), ChatLevel.CHATTY)
        case HeadArrived() as push:
            cancel_outdated(bot, push)
        case Labeled() as announced if announced.label == DEPLOY_LABEL:
            if labeled := confirmed(bot, received, announced):
                deploy(bot, received, labeled)
        case Labeled(pr, label="bot:build"):
            notice = "The label `bot:build` starts no build. Comment `bot: build` instead."
            bot.reply(pr, "retired label", notice, ChatLevel.BASIC)
        case Closed() as closed:
            clean_up(bot, received, closed)


def _after_failure(bot: Bot, received: Received, error: Exception) -> None:
    pr = received.event.pr
    known = error if isinstance(error, BotError) else UNEXPECTED
    log.warning("%s: event %d: %s", pr, received.id, error, exc_info=known is UNEXPECTED)
    is_stale = time.time() - received.received_at > _GIVE_UP_AFTER_S
    if isinstance(error, TemporaryError) and (not is_stale or received.failed_tries < _MIN_TRIES):
        wait_s = error.retry_after_s or backoff_s(received.failed_tries)
        bot.store.inbox.postpone(received, wait_s, str(error))
        return
    with bot.store.transaction():
        bot.store.inbox.set_aside(received, str(error))
        topic = f"failure {received.retries} of {received.delivery}"
        bot.reply(pr, topic, explain(bot.config(), known))
