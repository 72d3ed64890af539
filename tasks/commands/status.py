"""`bot: status`: our builds from the store, and other instances' from their comments."""

from dataclasses import replace

from tasks.bot import Bot
from tasks.commands.pinning import fetch, source_of
from tasks.commands.request import Request, command
from tasks.legacy.adopt import adopt_jobs_of
from tasks.pipeline.graph import changes_by_repository
from tasks.pipeline.summary import listed, summary_of
from tools.comments.markdown import folded
from tools.comments.other_instances import read_job_comment
from tools.comments.status import last_builds, status_table
from tools.common.errors import BotError
from tools.common.units import count
from tools.config.repos import read_repositories
from tools.model import (
    PullRequest,
)
from tools.store.inbox import Outcome


@command("status", example="bot: status [last_build]")
def status(bot: Bot, request: Request) -> Outcome:
    """Sum up all instances' builds of the head, and list each build, or each target's last."""
    config = bot.config()
    adopt_jobs_of(bot, request.pr)
    comments = bot.forge.comments(request.pr)
    builds = bot.store.builds.of(request.pr)
    urls = {comment.id: comment.url for comment in comments}
    is_paused = bot.store.pause.get() is not None
    jobs = [
        replace(listed(config, b, is_paused), url=urls.get(b.comment_id or 0, "")) for b in builds
    ]
    own_comments = {build.comment_id for build in builds}
    for comment in comments:
        # Anyone can post what looks like a job comment.
        is_another_instances = comment.by_bot and comment.id not in own_comments
        if is_another_instances and (
            job := read_job_comment(comment, config.submitted_job_comments)
        ):
            jobs.append(replace(job, are_tests_required=config.deploycfg.require_tests))
    by_time = sorted(jobs, key=lambda job: job.at)
    shown = last_builds(by_time) if "last_build" in request.arguments.plain_words else by_time
    pull = bot.forge.pull_request(request.pr)
    overview = summary_of(config, builds, jobs, pull, _not_concerned(bot, pull))
    table = status_table(shown, "0.8" if config.is_legacy else "0.9")
    table = folded(count(len(shown), "build"), table) if shown else table
    return Outcome("answered", f"{overview}\n\n{table}".strip())


def _not_concerned(bot: Bot, pull: PullRequest) -> set[str]:
    """Repository ids, in lower case. None if the change can't be had."""
    if len(read_repositories(bot.config()).sections or ()) < 2:
        return set()
    try:
        source = source_of(bot, pull, *fetch(bot, pull), pull.head_sha)
        changes = changes_by_repository(bot, pull.ref, source, resolves=False)
    except BotError:
        return set()
    return {repo_id.lower() for repo_id, each in changes.items() if not each.is_concerned}
