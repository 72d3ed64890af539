"""`bot: status`: our builds from the store, and other instances' from their comments."""

from dataclasses import replace

from tasks.bot import Bot
from tasks.builds.standing import listed
from tasks.commands.pinning import fetch, source_of
from tasks.commands.request import Request, command
from tasks.posts.summary import summary_of
from tasks.site.changes import changes_by_repository
from tools.comments.markdown import folded
from tools.comments.other_instances import read_job_comment
from tools.comments.status import last_builds, status_table
from tools.common.errors import BotError
from tools.common.units import count
from tools.config.repos import read_repositories
from tools.model import BEFORE_QUEUE, BEFORE_SBATCH, Build, JobState, PullRequest, Result
from tools.store.inbox import Outcome


@command("status", example="bot: status [last_build]")
def status(bot: Bot, request: Request) -> Outcome:
    """Sum up all instances' builds of the head, and list each build, or each target's last."""
    config = bot.config()
    comments, builds = bot.forge.comments(request.pr), bot.store.builds.of(request.pr)
    urls = {comment.id: comment.url for comment in comments}
    found = [
        replace(listed(config, b), url=urls.get(b.comment.id or 0, ""), status=_status(bot, b))
        for b in builds
    ]
    own_comments = {build.comment.id for build in builds}
    words, require_tests = config.submitted_job_comments, config.deploycfg.require_tests
    # Anyone can post what looks like a job comment, so only other bots' count.
    others = (each for each in comments if each.by_bot and each.id not in own_comments)
    found += filter(None, (read_job_comment(each, words, require_tests) for each in others))
    by_time = sorted(found, key=lambda each: each.at)
    shown = last_builds(by_time) if "last_build" in request.arguments.plain_words else by_time
    pull = bot.forge.pull_request(request.pr)
    overview = summary_of(bot, builds, found, pull, _not_concerned(bot, pull))
    table = status_table(shown, "0.8" if config.is_legacy else "0.9")
    table = folded(count(len(shown), "build"), table) if shown else table
    return Outcome("answered", f"{overview}\n\n{table}".strip())


def _status(bot: Bot, build: Build) -> str:
    job = bot.store.jobs.first_of(build.id)
    if build.report and not job.ref:
        return job.state if build.report.ended_as is Result.NOT_SUBMITTED else build.report.ended_as
    if build.report:
        return (not build.staging and job.report and job.report.ending) or "finished"
    if job.state in BEFORE_SBATCH and bot.store.pause.get():
        return "paused"
    if job.state in BEFORE_QUEUE:
        return "waiting for Slurm" if job.state is JobState.WAITING else "preparing"
    return "running" if build.is_running else "queued"


def _not_concerned(bot: Bot, pull: PullRequest) -> set[str]:
    """Repository ids, in lower case. None if the change can't be had."""
    if len(read_repositories(bot.config()).sections or ()) < 2:
        return set()
    try:
        source = source_of(bot, pull, *fetch(bot, pull), pull.head_sha)
        changes = changes_by_repository(bot, pull.ref.repo, source, None)
    except BotError:
        return set()
    return {repo_id.lower() for repo_id, each in changes.items() if not each.is_concerned}
