"""Which commit a command builds: the one that its author saw."""

import re

from tasks import failures
from tasks.bot import Bot
from tasks.commands.request import Request
from tasks.commands.reviewed import Act, base_is_uncertain, head_is_uncertain
from tools.common.errors import BotError, TemporaryError
from tools.git.mirror import CheckoutError, Mirror
from tools.model import PullRequest, Source

_OUTAGE = re.compile(
    r"returned error: (5\d\d|429)|could not resolve|failed to connect|early EOF|RPC failed"
    r"|connection (refused|reset|timed out)",
    re.IGNORECASE,
)


def pinned_source(bot: Bot, request: Request) -> Source:
    pull = request.once("pull request", lambda: bot.forge.pull_request(request.pr))
    if not pull.is_open:
        raise BotError("This pull request is closed.", "Reopen it to build it.")
    commit, act = request.arguments.commit, Act(request.received, request.comment.at, "comment")
    if why := request.once("base", lambda: base_is_uncertain(bot, pull, act)):
        raise BotError(
            f"{why}, so nothing was built.",
            f"Look at what it changes there, then send `{request.line}` again.",
        )
    # An author can make another commit whose id begins with the same digits.
    is_exact = len(commit or "") == len(pull.head_sha)
    if not is_exact and (why := request.once("head", lambda: head_is_uncertain(bot, pull, act))):
        raise BotError(
            f"{why}, so nothing was built.",
            "Send the command again, with the full id of the commit that you reviewed."
            if commit
            else f"Look at `{pull.head_sha[:12]}`, then send "
            f"`{request.line} commit:{pull.head_sha}`.",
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


def _url(bot: Bot, pull: PullRequest) -> str:
    return pull.ssh_url if bot.config().buildenv.clone_git_repo_via == "ssh" else pull.clone_url
