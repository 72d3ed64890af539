"""Which commit a command builds: the one that its author saw."""

from tasks.bot import Bot
from tasks.request import Request
from tools.errors import BotError, TemporaryError
from tools.forge.base import PullRequest
from tools.mirror import CheckoutError, Mirror
from tools.store.model import Source

_FETCH_RETRIES = 2


def pinned_source(bot: Bot, request: Request) -> tuple[Mirror, Source]:
    config = bot.config()
    pull = bot.forge.pull_request(request.pr)
    if not pull.is_open:
        raise BotError("This pull request is closed.", "Reopen it to build it.")
    commit = request.arguments.commit
    if commit is None and (doubt := _doubt_about_head(bot, request, pull)):
        raise BotError(
            f"{doubt}, so nothing was built.",
            f"Look at `{pull.head_sha[:12]}`, then send `{request.line} commit:{pull.head_sha}`.",
        )
    mirror = Mirror(bot.store.directory, request.pr.repo)
    url = pull.ssh_url if config.buildenv.clone_git_repo_via == "ssh" else pull.clone_url
    try:
        base_sha = mirror.fetch(pull, url)
    except CheckoutError as error:
        if error.step == "git_clone" and request.received.failed_tries < _FETCH_RETRIES:
            raise TemporaryError("`git fetch` failed.", detail=error.detail) from error
        raise
    head_sha = mirror.commit_between(base_sha, pull.head_sha, commit) if commit else pull.head_sha
    tree = mirror.merged_tree(base_sha, head_sha)
    return mirror, Source(head_sha, base_sha, pull.base_branch, tree, url)


def _doubt_about_head(bot: Bot, request: Request, pull: PullRequest) -> str:
    """Only the forge's own times count, since a commit's dates are whatever its author likes."""
    # The forge counts in whole seconds; within one, the order of receipt decides.
    commented = request.comment.at, request.received.id
    arrivals = sorted(
        (arrival.at, event_id, arrival.head_sha)
        for event_id, arrival in bot.store.inbox.head_arrivals(request.pr)
    )
    if arrivals and arrivals[-1][2] == pull.head_sha:
        moved = arrivals[-1][:2] > commented
        return "The pull request got a new commit after your comment" if moved else ""
    if pull.head_pushed_at is None:
        return "The fork is gone, and with it the time of its last push"
    if pull.head_pushed_at > request.comment.at:
        return "There was a push after your comment, which may have moved the pull request's head"
    return ""
