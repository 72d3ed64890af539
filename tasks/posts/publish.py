"""The one publisher: it brings the forge up to date with the store, inside the forge's limits."""

import contextlib
import copy
import logging
import time
from typing import TypeVar

from tasks import failures
from tasks.bot import Bot
from tasks.builds.standing import listed
from tasks.posts.budget import Budget
from tasks.posts.comment import update_comment
from tasks.posts.statuses import Status, status_of_all, status_of_target
from tasks.posts.summary import has_summary, summary_of
from tasks.posts.writer import Writer
from tools.comments.markdown import code
from tools.common import meters
from tools.common.errors import NotYetError, TemporaryError
from tools.forge.base import FinalRefusalError
from tools.forge.pace import Pace
from tools.model import PullRef
from tools.store.outbox import (
    CommitStatus,
    JobComment,
    OverallStatus,
    React,
    Reply,
    Summary,
    Urgency,
    Waiting,
)

log = logging.getLogger(__name__)

# By then the wait has its full length. Counting on would use up the tries for refusals.
_COUNTED_OUTAGES = 6
# Between two edits of a comment that shows progress, with many writes left and with few.
_GAP_S, _LONG_GAP_S = 1, 120
_REMEMBERED = 2000
_Value = TypeVar("_Value")


class Publisher:
    def __init__(self, bot: Bot, pace: Pace) -> None:
        """Each installation gets a `pace` of its own."""
        self._bot, self._pace = bot, pace
        self._budgets: dict[str, Budget] = {}
        # That of the post in hand.
        self._budget: Budget
        # By the post's key. Forgetting them costs only a write.
        self._written_at: dict[str, float] = {}
        self._statuses: dict[str, Status] = {}

    def _next_allowed(self) -> Waiting | None:
        store, held_back, is_behind = self._bot.store, list[str](), False
        while waiting := store.outbox.next_due(held_back):
            owner = store.repositories.present_name(waiting.repo).partition("/")[0].lower()
            if owner not in self._budgets:
                self._budgets[owner] = Budget(self._bot, copy.deepcopy(self._pace), owner)
            self._budget = self._budgets[owner]
            if self._budget.allows(waiting.urgency):
                break
            is_behind = is_behind or self._budget.is_behind
            held_back.append(waiting.repo)
        meters.gauge("forge_writes", max(map(Budget.used, self._budgets.values()), default=0))
        meters.gauge("forge_behind", is_behind)
        return waiting

    def step(self) -> bool:
        """Publish one post; False if none is due."""
        outbox, waiting = self._bot.store.outbox, self._next_allowed()
        if waiting is None:
            return False
        given_up_for = ""
        try:
            self._publish(waiting)
        except NotYetError:
            outbox.postpone(waiting, _GAP_S if self._budget.is_relaxed else 10, counts=False)
            return True
        except Exception as error:
            then = ": will be tried again" if isinstance(error, TemporaryError) else ""
            known, tries = failures.logged(self._name(waiting) + then, error), waiting.failed_tries
            if isinstance(known, TemporaryError):
                self._budget.pause(known.retry_after_s or 0)
                wait_s = failures.FORGE_OUTAGE.wait_s(tries)
                outbox.postpone(waiting, wait_s, str(known), counts=tries < _COUNTED_OUTAGES)
                return True
            is_final = isinstance(waiting.post, React) or isinstance(known, FinalRefusalError)
            if not is_final and not failures.FORGE_REFUSAL.gives_up(tries):
                outbox.postpone(waiting, failures.FORGE_REFUSAL.wait_s(tries), str(known))
                return True
            log.error("%s: given up", self._name(waiting))
            given_up_for = str(known)
        outbox.mark_published(waiting, given_up_for)
        return True

    def _name(self, waiting: Waiting) -> str:
        post = waiting.post
        if isinstance(post, React | Reply | Summary | OverallStatus):
            return f"{post.pr}: {waiting.key.replace(f' {post.pr}', '')}"
        # The build may be what can't be read.
        with contextlib.suppress(Exception):
            return f"{self._bot.store.builds.get(post.build_id)}: {post.kind.replace('_', ' ')}"
        return waiting.key

    def _publish(self, waiting: Waiting) -> None:
        bot, writer = self._bot, Writer(self._bot, self._budget, waiting)
        match waiting.post:
            case React(pr, comment_id, reaction):
                self._budget.count()
                bot.forge.react(pr, comment_id, reaction)
            case Reply(pr, body):
                writer.keep(pr, body)
            case Summary(pr):
                self._sum_up(writer, pr)
            case JobComment(build_id):
                build = bot.store.builds.get(build_id)
                if (
                    waiting.urgency is Urgency.PROGRESS
                    and build.is_open
                    and self._is_early(waiting)
                ):
                    raise NotYetError("More is to come.")
                update_comment(writer, build)
                _remember(self._written_at, waiting.key, time.time())
            case CommitStatus(build_id):
                self._set(waiting, status_of_target(bot, bot.store.builds.get(build_id)))
            case OverallStatus() as post:
                self._set(waiting, status_of_all(bot, post))

    def _is_early(self, waiting: Waiting) -> bool:
        gap_s = _GAP_S if self._budget.is_relaxed else _LONG_GAP_S
        return time.time() - self._written_at.get(waiting.key, 0) < gap_s

    def _sum_up(self, writer: Writer, pr: PullRef) -> None:
        bot, waiting = self._bot, writer.waiting
        config, builds = bot.config(), bot.store.builds.of(pr)
        if not has_summary(config, builds):
            return
        # While results come in, they are gathered. The last one is shown at once.
        must_wait = self._is_early(waiting) or not self._budget.has_room(Urgency.NEWS)
        if waiting.attempted and must_wait and any(each.is_open for each in builds):
            raise NotYetError("More is to come.")
        pull, shown = bot.forge.pull_request(pr), [listed(config, each) for each in builds]
        text = summary_of(bot, builds, shown, pull, builds[-1].change.unconcerned)
        writer.keep(pr, f"{text} <sub>Summary by {code(config.instance_name)}.</sub>")
        _remember(self._written_at, waiting.key, time.time())

    def _set(self, waiting: Waiting, status: Status) -> None:
        last = self._statuses.pop(waiting.key, None)
        is_minor = status.is_interim and not self._budget.is_relaxed
        if last and (last == status or (is_minor and last.state == status.state)):
            status = last
        elif self._bot.forge.set_status(
            status.pr,
            status.sha,
            context=f"{self._bot.config().instance_name}/{status.name}",
            state=status.state,
            description=status.text,
            url=status.url,
        ):
            self._budget.count()
        else:
            return
        _remember(self._statuses, waiting.key, status)


def _remember(recent: dict[str, _Value], key: str, value: _Value) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _REMEMBERED:
        del recent[next(iter(recent))]
