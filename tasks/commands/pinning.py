"""Which commit a command builds: the one that its author saw."""

import re
from itertools import takewhile

from tasks import failures
from tasks.bot import Bot
from tasks.commands.request import Request
from tools.common.errors import BotError, TemporaryError
from tools.forge.events import Commented, Labeled
from tools.git.mirror import CheckoutError, Mirror
from tools.model import PullRequest, Source
from tools.store.inbox import Received

_OUTAGE = re.compile(
    r"returned error: (5\d\d|429)|could not resolve|failed to connect|early EOF|RPC failed"
    r"|connection (refused|reset|timed out)",
    re.IGNORECASE,
)


def pinned_source(bot: Bot, request: Request) -> Source:
    pull = request.once("pull request", lambda: bot.forge.pull_request(request.pr))
    if not pull.is_open:
        raise BotError("This pull request is closed.", "Reopen it to build it.")
    commit = request.arguments.commit
    if commit is None and (
        why := head_is_uncertain(bot, pull, request.received, request.comment.at, "comment")
    ):
        raise BotError(
            f"{why}, so nothing was built.",
            f"Look at `{pull.head_sha[:12]}`, then send `{request.line} commit:{pull.head_sha}`.",
        )
    return request.once(("source", commit), lambda: _source(bot, request, pull))


def _source(bot: Bot, request: Request, pull: PullRequest) -> Source:
    received, commit = request.received, request.arguments.commit
    try:
        mirror, base_sha = fetch(bot, pull)
    except CheckoutError as error:
        is_outage = isinstance(error.__cause__, TemporaryError) or _OUTAGE.search(error.detail)
        policy = failures.GIT_OUTAGE if is_outage else failures.BRIEFLY
        gives_up = policy.gives_up(received.failed_tries, received.received_at)
        if error.step == "git_clone" and not gives_up:
            raise TemporaryError("`git fetch` failed.", detail=error.detail) from error
        raise
    head_sha = mirror.commit_between(base_sha, pull.head_sha, commit) if commit else pull.head_sha
    return source_of(bot, pull, mirror, base_sha, head_sha)


def source_of(bot: Bot, pull: PullRequest, mirror: Mirror, base_sha: str, head_sha: str) -> Source:
    tree = mirror.merged_tree(base_sha, head_sha)
    return Source(head_sha, base_sha, pull.base_branch, tree, _url(bot, pull))


def fetch(bot: Bot, pull: PullRequest) -> tuple[Mirror, str]:
    """The mirror with both sides of the pull request in it, and the tip of the base branch."""
    mirror = Mirror(bot.store.directory, pull.ref.repo)
    return mirror, mirror.fetch(pull, _url(bot, pull), bot.forge.git_authorization(pull.ref.repo))


def head_is_uncertain(bot: Bot, pull: PullRequest, received: Received, at: float, act: str) -> str:
    """Why the head may not be the one that was there at the time of a comment or label.

    Only the forge's own times count, since a commit's dates are whatever its author likes.
    """
    # The forge counts in whole seconds; within one, the order of receipt decides.
    arrivals = sorted(
        bot.store.inbox.head_arrivals(pull.ref), key=lambda each: (each[1].at, each[0])
    )
    of_head = list(takewhile(lambda each: each[1].head_sha == pull.head_sha, reversed(arrivals)))
    exact = [(arrival.at, event_id) for event_id, arrival in of_head if not arrival.polled]
    if exact and exact[0] > (at, received.id):
        return f"The pull request got a new commit after your {act}"
    # Between two polls the head may have been another, and come back.
    was_polled = isinstance(received.event, Commented | Labeled) and received.event.polled
    if not was_polled and (exact or any(arrival.at < at for _, arrival in of_head)):
        return ""
    if pull.head_pushed_at is None:
        return "The fork was deleted, so the time of its last push is unknown"
    if pull.head_pushed_at > at:
        return f"There was a push after your {act}, which may have moved the pull request's head"
    return ""


def _url(bot: Bot, pull: PullRequest) -> str:
    return pull.ssh_url if bot.config().buildenv.clone_git_repo_via == "ssh" else pull.clone_url
