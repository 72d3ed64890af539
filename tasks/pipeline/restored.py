"""A restored store is behind: a build that it calls unsubmitted may have had a job since."""

from dataclasses import replace
from pathlib import Path

from tasks.bot import Bot
from tasks.legacy.adopt import comment_of
from tasks.legacy.original_jobs import can_be_followed
from tasks.pipeline.slurm_options import all_options
from tools.comments.header import header
from tools.common.errors import BotError
from tools.git.mirror import Mirror
from tools.jobdir import job_links
from tools.model import Build, JobRef, State
from tools.slurm.options import parse_options


class Restored:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        # A store is restored only while the bot is down, so one look at each build is enough.
        self._unchanged: set[int] = set()

    def catch_up(self, build: Build) -> bool:
        """Call it before a build's directory is touched. True if the build has its job now."""
        bot, whole = self._bot, build.part.of if build.part else build.id
        if whole in self._unchanged:
            return False
        if links := _forgotten_links(bot, bot.store.builds.get(whole)):
            _follow(bot, build, links[0])
            return True
        _fetch_again(bot, build)
        self._unchanged.add(whole)
        return False


def _forgotten_links(bot: Bot, build: Build) -> list[Path]:
    """Each job gets its link before it is released, in a place where it can't write."""
    if not build.directory.exists():
        return []
    same_number = bot.store.builds.of_number(build.pr.number)
    known = {each.link for each in same_number if each.part and each.part.of == build.id}
    links = job_links.pull_directory(build.directory, build.pr.number).glob("[0-9]*")
    return sorted(
        each for each in set(links) - known if job_links.points_into(each, build.directory)
    )


def _follow(bot: Bot, build: Build, link: Path) -> None:
    config, since = bot.config(), link.lstat().st_mtime
    is_taken = any(each.link == link for each in bot.store.builds.of(build.pr))
    if build.part or is_taken or not can_be_followed(link):
        raise BotError(
            f"The bot was restored from a backup, and job `{link.name}` has this directory.",
            "That job is left alone. `bot: retry` builds in a new directory.",
        )
    node = config.node_types.get(build.target.node_type)
    of_node = parse_options(node.slurm_params if node else "", "the node type")
    # Only the scheduler knows its cluster. It may have left the queue, which a held job can't.
    options = [
        o for o in build.options or all_options(config, build, [], of_node) if o.name != "hold"
    ]
    found = bot.scheduler.find(build.directory, options, since)
    job = JobRef(link.name, build.directory, found.cluster if found else "")
    comment = comment_of(bot, replace(build, job=job), bot.forge.comments(build.pr))
    with bot.store.transaction():
        for state in State.SUBMITTING, State.HELD:
            with bot.store.builds.edit(build.id) as build:
                build.state = state
        with bot.store.builds.edit(build.id) as build:
            build.state, build.job, build.link, build.submitted_at = State.QUEUED, job, link, since
            build.not_before, build.failed_tries, build.refusal = 0, 0, ""
            build.header = header(config, build)
            build.comment_id = comment.id if comment else None
            if not comment:
                build.add_row("submitted", f"job id `{job.id}`", since)
            bot.show(build)
            bot.show_status(build)


def _fetch_again(bot: Bot, build: Build) -> None:
    """A backup has no git mirrors."""
    mirror, source = Mirror(bot.store.directory, build.pr.repo), build.source
    if source and not build.cancelled_by and not mirror.has(source):
        authorization = bot.forge.git_authorization(build.pr.repo)
        mirror.fetch(bot.forge.pull_request(build.pr), source.origin_url, authorization)
        mirror.merged_tree(source.base_sha, source.head_sha)
