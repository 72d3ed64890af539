"""Work through the inbox. An event that can't be handled is set aside, and blocks no other."""

import time
from dataclasses import replace
from functools import partial

from tasks import failures
from tasks.bot import Bot, Queue
from tasks.builds.cancel import cancel_outdated
from tasks.builds.outdated import mark_outdated
from tasks.cleanup.closed import cancel_closed, clean_up
from tasks.commands.dispatch import answer_review, run_cancels, run_commands
from tasks.commands.show_config import describe_site
from tasks.deploy.label import deploy
from tasks.intake.labelling import confirmed, refuse_renamed
from tasks.stack.closed import after_close
from tools.common import meters
from tools.common.errors import NotYetError, TemporaryError
from tools.common.log_lines import about
from tools.config.sections import ChatLevel
from tools.forge.base import CredentialsError
from tools.forge.events import DEPLOY_LABEL, Closed, Commented, HeadArrived, Labeled, Reviewed
from tools.model import PullRef
from tools.store.inbox import Received

_NOT_YET_S = 1
# A cancel keeps its place in the order unless that takes longer.
_CANCEL_WAITS_S = 0.5


# Uploads and moves can take hours, so each kind has a worker of its own, and no command waits.
QUICK_EVENTS = ("commented", "reviewed", "head_arrived")
ALL_EVENTS = (*QUICK_EVENTS, "labeled", "closed")


def event_queue(bot: Bot, kinds: tuple[str, ...] = QUICK_EVENTS) -> Queue:
    after = QUICK_EVENTS if kinds == QUICK_EVENTS else ALL_EVENTS
    return Queue(lambda: bot.store.inbox.due(kinds, after), partial(_work_on, bot))


def cancel_queue(bot: Bot, kinds: tuple[str, ...] = ("commented",)) -> Queue:
    """Does now what an event cancels, if slow work holds it up. It still gets its own turn."""
    seen: set[int] = set()

    def due() -> dict[PullRef, int]:
        held_up = bot.store.inbox.held_up(kinds, _CANCEL_WAITS_S)
        seen.intersection_update(held_up)
        return {held_up[each]: each for each in sorted(held_up.keys() - seen, reverse=True)}

    def work(event_id: int) -> None:
        seen.add(event_id)
        received = bot.store.inbox.get(event_id)
        try:
            match received.event:
                case Commented() as comment:
                    run_cancels(bot, received, comment)
                case HeadArrived(opened=False) as push:
                    cancel_outdated(bot, push)
                case Closed() as closed:
                    cancel_closed(bot, closed)
        except Exception as error:
            failures.logged(f"{received.event.pr}: event {event_id} waits for its turn", error)

    return Queue(due, work)


def _work_on(bot: Bot, event_id: int) -> None:
    received = bot.store.inbox.get(event_id)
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


def _handle(bot: Bot, received: Received) -> None:
    match received.event:
        case Commented() as comment:
            run_commands(bot, received, comment)
        case Reviewed() as review:
            answer_review(bot, review)
        case HeadArrived(pr, opened=True):
            bot.reply(pr, "greeting", describe_site(bot.config()), ChatLevel.CHATTY)
        case HeadArrived() as push:
            cancel_outdated(bot, push)
            mark_outdated(bot, push)
        case Labeled() as announced if announced.label == DEPLOY_LABEL:
            labeled = confirmed(bot, received, announced)
            if labeled and labeled.may_be_renamed:
                refuse_renamed(bot, received, labeled)
            elif labeled:
                deploy(bot, received, labeled)
        case Labeled(pr, label="bot:build"):
            notice = "The label `bot:build` starts no build. Comment `bot: build` instead."
            bot.reply(pr, "retired label", notice, ChatLevel.BASIC)
        case Closed() as closed:
            # Before the clean-up, which may wait for the jobs that it cancels.
            cancel_closed(bot, closed)
            after_close(bot, received, closed)
            clean_up(bot, received, closed)


def _after_failure(bot: Bot, received: Received, error: Exception) -> None:
    pr = received.event.pr
    known, tries = failures.logged(f"{pr}: event {received.id}", error), received.failed_tries
    policy = failures.EVENT
    if isinstance(known, CredentialsError):
        policy = replace(policy, for_s=bot.config().event_handler.max_command_age)
    if isinstance(known, TemporaryError) and not policy.gives_up(tries, received.received_at):
        wait_s = known.retry_after_s or policy.wait_s(tries)
        bot.store.inbox.postpone(received, wait_s, str(error))
        return
    with bot.store.transaction():
        bot.store.inbox.set_aside(received, str(error))
        topic = f"failure {received.retries} of {received.delivery}"
        bot.reply(pr, topic, failures.explain(bot.config(), known))
