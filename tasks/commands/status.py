"""`bot: status`: our builds from the store, and other instances' from their comments."""

from tasks.bot import Bot
from tasks.commands.pinning import fetch, source_of
from tasks.commands.request import Request, command
from tasks.legacy.adopt import adopt_jobs_of
from tasks.pipeline.graph import changes_by_repository
from tasks.pipeline.targets import requested_targets
from tools.comments.commands import Arguments
from tools.comments.header import node_label
from tools.comments.other_instances import read_job_comment
from tools.comments.status import Goal, Listed, coverage, last_builds, status_table
from tools.common.errors import BotError
from tools.config.repos import read_repositories
from tools.model import (
    AFTER_THE_BUILD,
    BEFORE_QUEUE,
    BEFORE_SBATCH,
    Build,
    PullRequest,
    State,
    Target,
)
from tools.store.inbox import Outcome
from tools.store.summary import display_state


@command("status", example="bot: status [last_build]")
def status(bot: Bot, request: Request) -> Outcome:
    """List all instances' builds, or each target's last, and the targets still to be built."""
    config = bot.config()
    adopt_jobs_of(bot, request.pr)
    comments = bot.forge.comments(request.pr)
    builds = bot.store.builds.of(request.pr)
    urls = {comment.id: comment.url for comment in comments}
    is_paused = bot.store.pause.get() is not None
    jobs = [_listed(build, urls.get(build.comment_id or 0, ""), is_paused) for build in builds]
    own_comments = {build.comment_id for build in builds}
    for comment in comments:
        # Anyone can post what looks like a job comment.
        is_another_instances = comment.by_bot and comment.id not in own_comments
        if is_another_instances and (
            job := read_job_comment(comment, config.submitted_job_comments)
        ):
            jobs.append(job)
    jobs.sort(key=lambda job: job.at)

    shown = last_builds(jobs) if "last_build" in request.arguments.plain_words else jobs
    expected = [_goal(target) for target in requested_targets(config, Arguments())]
    pull = bot.forge.pull_request(request.pr)
    spared = _not_concerned(bot, pull)
    lacking = coverage(
        [job for job in jobs if job.goal.repo_id.lower() not in spared],
        [goal for goal in expected if goal.repo_id.lower() not in spared],
        pull.head_sha,
    )
    table = status_table(shown, "0.8" if config.is_legacy else "0.9")
    return Outcome("answered", f"{table}\n\n{lacking}".strip())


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


def _goal(target: Target) -> Goal:
    return Goal(target.arch, target.accelerator, target.repo_id)


def _listed(build: Build, url: str, is_paused: bool) -> Listed:
    target, report = build.target, build.report
    node = node_label(target.node_arch or target.arch)
    ends = [row.at for row in build.rows if row.status not in AFTER_THE_BUILD]
    was_refused = build.state is State.NOT_SUBMITTED
    return Listed(
        goal=_goal(target),
        node=f"{node} {target.node_accelerator}".strip(),
        verdict=report.verdict if report else "FAILURE" if was_refused else None,
        commit=build.source.head_sha if build.source else "",
        at=max(ends, default=build.created_at),
        status=(report and report.ending)
        or ("paused" if is_paused and build.state in BEFORE_SBATCH else "")
        or ("waiting for Slurm" if build.state is State.WAITING else "")
        or (display_state(build) if build.state is State.IN_PARTS else "")
        or ("preparing" if build.state in BEFORE_QUEUE else build.state),
        url=url,
    )
