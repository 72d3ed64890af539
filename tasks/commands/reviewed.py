"""Whether a pull request is still what someone saw who wrote a comment or set a label.

Only the forge's own times count, since a commit's dates are whatever its author likes. They have
whole seconds; within one, the order of receipt decides.
"""

import uuid
from dataclasses import dataclass
from itertools import takewhile

from tasks.bot import Bot
from tools.forge.events import Commented, HeadArrived, Labeled
from tools.model import PullRequest
from tools.store.inbox import Received


@dataclass(frozen=True)
class Act:
    received: Received
    at: float
    name: str

    @property
    def was_polled(self) -> bool:
        """Between two polls the pull request may have changed, and changed back."""
        return isinstance(self.received.event, Commented | Labeled) and self.received.event.polled

    def follows(self, event_id: int, arrival: HeadArrived) -> bool:
        return (arrival.at, event_id) < (self.at, self.received.id)


def head_is_uncertain(bot: Bot, pull: PullRequest, act: Act) -> str:
    """Why the head may be another; empty if it is the same."""
    moved = f"The pull request got a new commit after your {act.name}"
    if pull.has_exact_history and pull.head_pushed_at is not None:
        return moved if pull.head_pushed_at > act.at else ""
    of_head = list(takewhile(lambda e: e[1].head_sha == pull.head_sha, _newest_first(bot, pull)))
    exact = [each for each in of_head if not each[1].polled]
    if exact and not act.follows(*exact[0]):
        return moved
    if not act.was_polled and (exact or any(arrival.at < act.at for _, arrival in of_head)):
        return ""
    if pull.head_pushed_at is not None and pull.head_pushed_at <= act.at:
        return ""
    # That push may have been to another branch.
    if bot.polling:
        seen_at = min((arrival.at for _, arrival in of_head), default=None)
        if seen_at is None or seen_at > act.at:
            seen_at = bot.polling.branch_pushed_at(pull)
        was_there = seen_at is not None and seen_at <= act.at
        if was_there and bot.polling.history(pull).rewritten_at < act.at:
            return ""
    if pull.head_pushed_at is None:
        return "The fork was deleted, so the time of its last push is unknown"
    return f"There was a push after your {act.name}, which may have moved the pull request's head"


def base_is_uncertain(bot: Bot, pull: PullRequest, act: Act) -> str:
    """Why the base branch may be another; empty if it is the same."""
    known = [each for each in _newest_first(bot, pull) if each[1].base_branch]
    of_base = list(takewhile(lambda each: each[1].base_branch == pull.base_branch, known))
    was_there = bool(of_base) and act.follows(*of_base[-1])
    if was_there and not (act.was_polled or pull.has_exact_history):
        return ""
    changed_at = bot.polling.history(pull).retargeted_at if bot.polling else 0
    if known and not of_base:
        _note(bot, pull)
    other = next((arrival for _, arrival in known[len(of_base) :]), None)
    is_unexplained = other is not None and not was_there and changed_at < other.at
    if changed_at >= act.at or is_unexplained:
        return f"The base branch was changed to `{pull.base_branch}` after your {act.name}"
    return ""


def _newest_first(bot: Bot, pull: PullRequest) -> list[tuple[int, HeadArrived]]:
    arrivals = bot.store.inbox.head_arrivals(pull.ref)
    return sorted(arrivals, key=lambda each: (each[1].at, each[0]), reverse=True)


def _note(bot: Bot, pull: PullRequest) -> None:
    """Its webhook may be lost. Earlier builds are to be marked, and the next comment to count."""
    sender = bot.config().instance_name
    seen = HeadArrived(
        pull.ref, sender, pull.head_sha, pull.updated_at, False, True, pull.base_branch
    )
    bot.store.inbox.add(str(uuid.uuid4()), seen)
