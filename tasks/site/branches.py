"""The tip of a branch, as a build's source."""

from tasks.bot import Bot
from tools.common.errors import BotError
from tools.git.mirror import Mirror
from tools.model import BranchRef, Source


def pinned_branch(bot: Bot, repo: str, name: str = "") -> tuple[BranchRef, Source]:
    """By default, of the repository's default branch. Only for the bot's own builder."""
    remote, site = bot.forge.remote(repo), bot.config().buildenv
    branch, mirror = name or remote.default_branch, Mirror(bot.store.directory, repo)
    url = remote.ssh_url if site.clone_git_repo_via == "ssh" else remote.clone_url
    sha = mirror.fetch_branch(branch, url, bot.forge.git_authorization(repo))
    if site.build_job_script or mirror.has_file(sha, "bot/build.sh"):
        what = "`build_job_script`" if site.build_job_script else "`bot/build.sh`"
        raise BotError(
            f"`{repo}` is built by {what}, so the bot does not know its stack.",
            "The `stack` commands are for the bot's own builder.",
        )
    return BranchRef(repo, branch), Source(sha, sha, branch, mirror.tree_of(sha), url)
