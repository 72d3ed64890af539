"""A restored store is behind: a job that it calls unsubmitted may have been submitted since."""

from pathlib import Path

from tasks.bot import Bot
from tasks.jobs.options import all_options
from tools.comments.commands import command_to_repeat
from tools.comments.job_comment import announcing
from tools.common.errors import BotError
from tools.git.mirror import Mirror
from tools.jobdir import job_links
from tools.model import Build, Job, JobRef, JobState, PullRef
from tools.slurm.options import parse_options


class Restored:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        # A store is restored only while the bot is down, so one look at each build is enough.
        self._unchanged: set[int] = set()

    def catch_up(self, build: Build, job: Job) -> bool:
        """Call it before a job's directory is touched. True if the scheduler has the job."""
        if build.id in self._unchanged:
            return False
        if links := _forgotten_links(self._bot, build):
            _follow(self._bot, build, job, links[0])
            return True
        _fetch_again(self._bot, build)
        self._unchanged.add(build.id)
        return False


def _forgotten_links(bot: Bot, build: Build) -> list[Path]:
    """Each job gets its link before it is released, in a place where it can't write."""
    if not build.directory.exists():
        return []
    links = set(job_links.origin_directory(build).glob("[0-9]*")) - bot.store.jobs.links([build.id])
    return sorted(each for each in links if job_links.points_into(each, build.directory))


def _follow(bot: Bot, build: Build, job: Job, link: Path) -> None:
    config, since = bot.config(), link.lstat().st_mtime
    is_taken = any(each.link == link for each in bot.store.jobs.named(link.name))
    if build.staging or is_taken or not job_links.is_whole_build(link):
        raise BotError(
            f"The bot was restored from a backup, and job `{link.name}` has this directory.",
            f"That job goes on. `{command_to_repeat(build)}` builds in a new directory.",
        )
    node = config.node_types.get(build.target.node_type)
    of_node = parse_options(node.slurm_params if node else "", "the node type")
    # Only the scheduler knows its cluster. It may have left the queue, which a held job can't.
    options = job.options or all_options(config, build.overrides, job, [], of_node)
    found = bot.scheduler.find(job.directory, [o for o in options if o.name != "hold"], since)
    comment = None
    if isinstance(pr := build.origin, PullRef):
        comment = announcing(bot.own_comments(pr), pr.number, link.name, None)
    with bot.store.transaction():
        for state in JobState.SUBMITTING, JobState.HELD:
            with bot.store.jobs.edit(job.id) as job:
                job.state = state
        with bot.store.jobs.edit(job.id) as job:
            job.ref = JobRef(link.name, job.directory, found.cluster if found else "")
            job.state, job.link, job.times.sbatch = JobState.QUEUED, link, since
            job.not_before, job.failed_tries, job.problem = 0, 0, None
            # A comment that is there has its first rows already.
            job.times.queued = 0 if comment else since
        with bot.store.builds.edit(build.id) as build:
            build.comment.id = comment.id if comment else None


def _fetch_again(bot: Bot, build: Build) -> None:
    """A backup has no git mirrors."""
    mirror, source, pr = Mirror(bot.store.directory, build.origin.repo), build.source, build.origin
    if source and not build.cancel and not mirror.has(source):
        authorization = bot.forge.git_authorization(pr.repo)
        if isinstance(pr, PullRef):
            mirror.fetch(bot.forge.pull_request(pr), source.origin_url, authorization)
        else:
            mirror.fetch_branch(pr.branch, source.origin_url, authorization)
        mirror.merged_tree(source.base_sha, source.head_sha)
