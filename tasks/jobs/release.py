"""Let a submitted job go: its links and metadata, the job that merges its profile, the release."""

import logging
import time

from tasks.bot import Bot
from tools.common import safe_files
from tools.common.bundled import JOB_SCRIPTS
from tools.common.errors import BotError
from tools.jobdir import job_links
from tools.model import Cancel, Job, JobState
from tools.slurm.options import parse_options

log = logging.getLogger(__name__)

_PLACEMENT = {"account", "clusters", "partition", "qos", "reservation", "constraint"}


def hand_over(bot: Bot, job: Job) -> None:
    """The job's scripts may rely on the metadata file, so it is written before the release."""
    assert job.ref
    jobs = bot.store.jobs.in_same_allocation(job)
    for each in jobs:
        try:
            _write_files(bot, each)
        except OSError as error:
            log.warning("the metadata file or a link of job %s can't be made: %s", each.name, error)
    is_merged_on_node = bot.config().profiling.merge == "job"
    if (
        is_merged_on_node
        and job.setup.profiler in ("slurm", "both")
        and not job.setup.merge_job_tried
    ):
        _submit_merge_job(bot, job)
    is_wanted = not all(each.cancel for each in jobs)
    if is_wanted and any(option.name == "hold" for option in job.options):
        bot.scheduler.release(job.ref, job.options)
    _enter_queue(bot, jobs)


def give_up_release(bot: Bot, job: Job, error: BotError) -> None:
    """The job would stay held for ever, so the watcher is to cancel it."""
    hint = "An admin can set `job_handover_protocol = delayed_begin`."
    warning = f"{error.message} {error.detail} {hint}"
    _enter_queue(bot, bot.store.jobs.in_same_allocation(job), warning)


def _write_files(bot: Bot, job: Job) -> None:
    assert job.link
    config, build = bot.config(), bot.store.builds.get(job.build_id)
    job_links.write_metadata(build, job, config.git.hosting_platform)
    job_links.link(job.link, job.directory)
    job_links.list_as_submitted(config.job_manager.job_ids_dir, job)
    # Slurm would follow a link that the pull request has brought, and write there.
    for path in job.log_file(), job.log_file("error"):
        if path.is_symlink() and path.is_relative_to(job.directory):
            path.unlink()
    if job.pack and job.cancel:
        safe_files.write(job.files.cancel, b"")


def _enter_queue(bot: Bot, jobs: list[Job], still_held_because: str = "") -> None:
    with bot.store.jobs.edit_all(jobs) as jobs:
        for job in jobs:
            job.state, job.not_before, job.failed_tries = JobState.QUEUED, 0, 0
            job.problem, job.times.queued = None, time.time()
            if still_held_because:
                job.warn(still_held_because)
                job.cancel = job.cancel or Cancel(bot.config().instance_name, "held")
            else:
                job.times.released = job.times.queued


def _submit_merge_job(bot: Bot, job: Job) -> None:
    """At most once: a report can do without it."""
    assert job.ref
    words = [f"--dependency=afterany:{job.ref.id}", "--time=10", "--output=/dev/null"]
    options = [option for option in job.options if option.name in _PLACEMENT]
    options += parse_options([*words, "--job-name=eessi-bot-merge"], "profiling")
    arguments = job.ref.id, str(job.files.hdf5), str(job.files.merged)
    with bot.store.jobs.edit(job.id) as job:
        job.setup.merge_job_tried = True
    try:
        # From another directory, since a build's job is known by its own.
        script, directory = JOB_SCRIPTS / "merge-profile.sh", job.directory.parent
        merge_job = bot.scheduler.submit(script, options, directory, *arguments)
    except BotError as error:
        log.warning("no job will merge its profile: %s", error)
        return
    with bot.store.jobs.edit(job.id) as job:
        job.setup.merge_job = merge_job
