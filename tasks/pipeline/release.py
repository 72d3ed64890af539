"""Let a submitted job go: its links and metadata, the job that merges its profile, the release."""

import logging
import time

from tasks.bot import Bot
from tools.comments.header import hand_over_rows, header
from tools.common import safe_files
from tools.common.bundled import JOB_SCRIPTS
from tools.common.errors import BotError
from tools.jobdir import job_links
from tools.model import Build, State
from tools.slurm.options import parse_options

log = logging.getLogger(__name__)

_PLACEMENT = {"account", "clusters", "partition", "qos", "reservation", "constraint"}


def hand_over(bot: Bot, build: Build) -> None:
    """The job's scripts may rely on the metadata file, so it is written before the release."""
    assert build.job
    config, builds = bot.config(), bot.store.builds.sharing_a_job(build)
    for each in builds:
        assert each.link
        try:
            job_links.write_metadata(each, config.git.hosting_platform)
            job_links.link(each.link, each.directory)
            job_links.list_as_submitted(config.job_manager.job_ids_dir, each)
            # Slurm would follow a link that the pull request has brought, and write there.
            for path in each.log_file(), each.log_file("error"):
                if path.is_symlink() and path.is_relative_to(each.directory):
                    path.unlink()
            if each.pack and each.cancelled_by:
                safe_files.write(each.files.cancel, b"")
        except OSError as error:
            log.warning("%s: its metadata file or a link could not be made: %s", each, error)
    needs_merge_job = build.profiler in ("slurm", "both") and config.profiling.merge == "job"
    if needs_merge_job and not build.merge_job_tried:
        _submit_merge_job(bot, build)
    is_wanted = not all(each.cancelled_by for each in builds)
    if is_wanted and any(option.name == "hold" for option in build.options):
        bot.scheduler.release(build.job, build.options)
    _enter_queue(bot, builds)


def give_up_release(bot: Bot, build: Build, error: BotError) -> None:
    """The job would stay held for ever, so the watcher is to cancel it."""
    hint = "An admin can set `job_handover_protocol = delayed_begin`."
    warning = f"{error.message} {error.detail} {hint}"
    _enter_queue(bot, bot.store.builds.sharing_a_job(build), warning)


def _enter_queue(bot: Bot, builds: list[Build], still_held_because: str = "") -> None:
    config = bot.config()
    with bot.store.builds.edit_all(builds) as builds:
        for build in builds:
            build.state, build.not_before, build.failed_tries = State.QUEUED, 0, 0
            build.header, build.refusal = header(config, build), ""
            submitted, released = hand_over_rows(config, build, time.time())
            build.rows.append(submitted)
            if still_held_because:
                build.warnings.append(still_held_because)
                build.cancelled_by = build.cancelled_by or config.github.app_name
                build.cancelled_because = "it could not be released"
            else:
                build.rows.append(released)
            bot.show(build)
            bot.show_status(build)


def _submit_merge_job(bot: Bot, build: Build) -> None:
    """At most once: a report can do without it."""
    assert build.job
    words = [f"--dependency=afterany:{build.job.id}", "--time=10", "--output=/dev/null"]
    options = [option for option in build.options if option.name in _PLACEMENT]
    options += parse_options([*words, "--job-name=eessi-bot-merge"], "profiling")
    arguments = build.job.id, str(build.files.hdf5), str(build.files.merged)
    with bot.store.builds.edit(build.id) as build:
        build.merge_job_tried = True
    try:
        # From another directory, since a build's job is known by its own.
        script, directory = JOB_SCRIPTS / "merge-profile.sh", build.directory.parent
        merge_job = bot.scheduler.submit(script, options, directory, *arguments)
    except BotError as error:
        log.warning("%s: no job will merge its profile: %s", build, error)
        return
    with bot.store.builds.edit(build.id) as build:
        build.merge_job = merge_job
