"""When a pull request is closed: stop its builds, then move their directories to the trash bin."""

import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from tasks import legacy
from tasks.bot import Bot
from tasks.builds.cancel import can_be_cancelled, cancel_builds
from tools.common import trees
from tools.common.errors import BotError, NotYetError
from tools.config.sections import ChatLevel
from tools.forge.events import Closed
from tools.jobdir import job_links
from tools.model import UNFINISHED, Build, Cancel, Job, PullRef, repository_path
from tools.store.inbox import Received
from tools.upload import uploaded_list

log = logging.getLogger(__name__)

# Tries come a second apart, and unlike the event's age they don't grow while the bot is down.
_MAX_WAITING_TRIES = 900


def clean_up(bot: Bot, received: Received, event: Closed) -> None:
    pr = event.pr
    if not cancel_closed(bot, event):
        return
    unfinished = _unfinished(bot, pr)
    if unfinished and received.failed_tries < _MAX_WAITING_TRIES:
        raise NotYetError("Its jobs have not been reported yet.")
    for build in unfinished:
        log.warning("%s: has not ended, so its directory stays where it is", build)
    legacy.take_over_finished(bot, pr)
    if (movable := _movable(bot, pr)) and not bot.forge.pull_request(pr).is_open:
        try:
            _move_to_bin(bot, received, movable)
        except OSError as error:
            raise BotError(
                "The job directories could not be moved to the trash bin.",
                "Ask an admin to check `trash_bin_dir` and its free space.",
                str(error),
            ) from error


def cancel_closed(bot: Bot, event: Closed) -> bool:
    """False if the pull request turns out to be open again."""
    if not _unfinished(bot, event.pr):
        legacy.take_over_unreported(bot, only_pr=event.pr)
    if to_cancel := list(filter(can_be_cancelled, _unfinished(bot, event.pr))):
        pull = bot.forge.pull_request(event.pr)
        if pull.is_open:
            return False
        if pull.merged_by is not None and not bot.config().easybuild.sync_on_merge:
            # The label has promised to install these.
            to_cancel = [each for each in to_cancel if not each.rebuild]
        cancel_builds(bot, to_cancel, Cancel(event.sender, "closed"))
    return True


def _unfinished(bot: Bot, pr: PullRef) -> list[Build]:
    return [build for build in bot.store.builds.of(pr) if _is_in_use(bot, build)]


def _is_in_use(bot: Bot, build: Build) -> bool:
    """A build that the bot has given up may still have jobs."""
    return build.is_open or bool(bot.store.jobs.open_of(build.id, UNFINISHED))


def _movable(bot: Bot, pr: PullRef) -> dict[Path, list[Build]]:
    """By `event_` directory, which unlike `pr_N` belongs to one repository."""
    by_event = defaultdict(list)
    for build in bot.store.builds.of_number(pr.number):
        event = job_links.event_directory(build)
        if event.parents[2] == bot.config().buildenv.jobs_base_dir:
            by_event[event].append(build)
    links = job_links.links_by_event({event.parent for event in by_event})
    return {
        event: builds
        for event, builds in by_event.items()
        if all(build.pr == pr and not _is_in_use(bot, build) for build in builds)
        # A job that could not be taken over may still be running.
        and links[event] <= bot.store.jobs.links(build.id for build in builds)
    }


def _move_to_bin(bot: Bot, received: Received, movable: dict[Path, list[Build]]) -> None:
    """The store is changed last, so that after a crash it still names all that was to be moved."""
    config, pr = bot.config(), received.event.pr
    day = time.strftime("%Y.%m.%d", time.gmtime(received.received_at))
    trash = config.trash_bin_dir / repository_path(pr.repo) / day

    def in_bin(path: Path) -> Path:
        return trash / path.relative_to(config.buildenv.jobs_base_dir)

    moved = []
    for event, builds in movable.items():
        trees.move(event, in_bin(event))
        for job in (job for build in builds for job in bot.store.jobs.of(build.id)):
            _move_links(config.job_manager.job_ids_dir, job, in_bin)
        if in_bin(event).exists():
            moved += builds
    for pull in dict.fromkeys(event.parent for event in movable):
        _move_the_rest(bot, pr, pull, in_bin(pull))

    pulls = sorted({str(job_links.origin_directory(b)) for b in moved})
    with bot.store.transaction():
        for stale in moved:
            with bot.store.builds.edit(stale.id) as build:
                build.directory = in_bin(build.directory)
            with bot.store.jobs.edit_all(bot.store.jobs.of(build.id)) as jobs:
                for job in jobs:
                    job.directory, job.link = in_bin(job.directory), job.link and in_bin(job.link)
        if pulls:
            note = config.clean_up.moved_job_dirs_comment.format(
                job_dirs=pulls, trash_bin_dir=trash
            )
            bot.reply(pr, f"clean-up {received.delivery}", note, ChatLevel.CHATTY)
            log.info("%s: moved %s to %s", pr, ", ".join(pulls), trash)


def _move_links(job_ids_dir: Path | None, job: Job, in_bin: Callable[[Path], Path]) -> None:
    if job.link is None:
        return
    listed = job_links.listings(job_ids_dir, job.link.name, job.directory)
    if in_bin(job.directory).exists():
        for path in (in_bin(job.link), *listed):
            job_links.link(path, in_bin(job.directory))
    else:
        for path in listed:
            path.unlink()
    if job_links.points_into(job.link, job.directory):
        job.link.unlink()


def _move_the_rest(bot: Bot, pr: PullRef, pull: Path, destination: Path) -> None:
    """`uploaded.txt` and failed checkouts, unless they may be another repository's."""
    # Listed first: a directory that is made later has had its build in the store by then.
    entries = list(pull.glob("*"))
    here = (b for b in bot.store.builds.of_number(pr.number) if b.directory.is_relative_to(pull))
    is_in_use = any(build.pr != pr or _is_in_use(bot, build) for build in here)
    if is_in_use or any(entry.name[0].isdecimal() for entry in entries):
        return
    for entry in entries:
        earlier = destination / entry.name
        if entry.name == "uploaded.txt":
            uploaded_list.prepend(pull, destination)
        trees.move(entry, earlier)
    with contextlib.suppress(OSError):
        pull.rmdir()
