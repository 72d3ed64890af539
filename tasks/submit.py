"""Take each new build into the queue. Every step stores its intent first and can be repeated."""

import logging
import time

from tasks.bot import Bot, backoff_s
from tasks.failures import UNEXPECTED, explain
from tasks.prepare import prepare
from tasks.sizing import SOURCE as SIZING
from tasks.submit_options import SCRIPT
from tools import job_links
from tools.bundled import SCRIPTS
from tools.errors import BotError, TemporaryError
from tools.render.header import hand_over_rows, header
from tools.render.text import code
from tools.scheduler.base import JobRef
from tools.slurm.options import as_text, parse_options
from tools.store.model import BEFORE_QUEUE, Build, State

log = logging.getLogger(__name__)

# An sbatch whose answer was lost may still be on its way. Looking too early would double the job.
_SBATCH_SETTLES_S = 10
_GIVE_UP_AFTER_TRIES = 20
_PLACEMENT = {"account", "clusters", "partition", "qos", "reservation", "constraint"}


def submit_next(bot: Bot) -> bool:
    """Move one build a step on; False if none is due."""
    build = bot.store.builds.next_due(*BEFORE_QUEUE)
    if build is None:
        return False
    step = {State.NEW: _submit, State.SUBMITTING: _look_for_job, State.HELD: _hand_over}
    try:
        step[build.state](bot, build)
    except Exception as error:
        _after_failure(bot, build, error)
    return True


def _submit(bot: Bot, build: Build) -> None:
    prepared = None if build.cancelled_by else prepare(bot, build)
    with bot.store.builds.edit(build.id) as build:
        if prepared is None or build.cancelled_by:
            build.state, build.refusal = State.NOT_SUBMITTED, f"Cancelled by {build.cancelled_by}."
            bot.show_status(build)
            return
        build.options, build.profiler = prepared.options, prepared.profiler
        build.sizing = prepared.sizing
        if prepared.warning and prepared.warning not in build.warnings:
            build.warnings.append(prepared.warning)
        build.state, build.submitted_at = State.SUBMITTING, time.time()
        build.not_before = time.time() + _SBATCH_SETTLES_S
    options = [option for option in build.options if option.source != SCRIPT]
    try:
        job = bot.scheduler.submit(prepared.script, options, build.directory)
    except TemporaryError:
        raise
    except BotError as error:
        _after_rejection(bot, build, error)
    else:
        _record_job(bot, build, job)


def _after_rejection(bot: Bot, build: Build, error: BotError) -> None:
    if any(option.source == SIZING for option in build.options) and not build.attempt:
        # A limit that the bot can't see, such as that of a QOS, must not cost the build.
        with bot.store.builds.edit(build.id) as build:
            build.state, build.not_before, build.is_unsized = State.NEW, 0, True
            build.warnings.append(f"Slurm rejected what sizing chose: {error.detail}")
        return
    asked = as_text(build.options).replace("`", "'")
    _refuse(bot, build, BotError(error.message, f"The options were `{asked}`.", error.detail))


def _look_for_job(bot: Bot, build: Build) -> None:
    job = bot.scheduler.find(build.directory, build.options, build.submitted_at)
    if job:
        _record_job(bot, build, job)
    elif build.failed_tries >= _GIVE_UP_AFTER_TRIES:
        hint = "Try `bot: retry` later."
        _refuse(bot, build, BotError("Slurm takes no jobs at present.", hint, build.refusal))
    else:
        with bot.store.builds.edit(build.id) as build:
            build.state = State.NEW


def _record_job(bot: Bot, build: Build, job: JobRef) -> None:
    with bot.store.builds.edit(build.id) as build:
        build.job, build.state, build.not_before, build.failed_tries = job, State.HELD, 0, 0
        build.refusal = ""
        build.link = job_links.pull_directory(build.directory, build.pr.number) / job.id
    log.info("%s: submitted from %s", build, build.directory)


def _hand_over(bot: Bot, build: Build) -> None:
    """The job's scripts may rely on the metadata file, so it is written before the release."""
    assert build.job and build.link
    config = bot.config()
    try:
        job_links.write_metadata(build)
        job_links.link(build.link, build.directory)
        job_links.list_as_submitted(config.job_manager.job_ids_dir, build)
    except OSError as error:
        log.warning("%s: its metadata file or a link could not be made: %s", build, error)
    needs_merge_job = build.profiler in ("slurm", "both") and config.profiling.merge == "job"
    if needs_merge_job and not build.merge_job:
        _submit_merge_job(bot, build)
    if not build.cancelled_by and any(option.name == "hold" for option in build.options):
        bot.scheduler.release(build.job, build.options)
    _enter_queue(bot, build)


def _enter_queue(bot: Bot, build: Build, warning: str = "") -> None:
    config = bot.config()
    with bot.store.builds.edit(build.id) as build:
        build.state, build.not_before, build.failed_tries = State.QUEUED, 0, 0
        build.header = header(config, build)
        build.rows += hand_over_rows(config, build, time.time())
        if warning:
            build.warnings.append(warning)
            build.cancelled_by = build.cancelled_by or config.github.app_name
            build.cancelled_because = "it could not be released"
        bot.show(build)
        bot.show_status(build)


def _submit_merge_job(bot: Bot, build: Build) -> None:
    assert build.job
    words = [f"--dependency=afterany:{build.job.id}", "--time=10", "--output=/dev/null"]
    options = [option for option in build.options if option.name in _PLACEMENT]
    options += parse_options([*words, "--job-name=eessi-bot-merge"], "profiling")
    arguments = build.job.id, str(build.files.hdf5), str(build.files.merged)
    try:
        # From another directory, since a build's job is known by its own.
        script, directory = SCRIPTS / "merge-profile.sh", build.directory.parent
        merge_job = bot.scheduler.submit(script, options, directory, *arguments)
    except BotError as error:
        log.warning("%s: no job will merge its profile: %s", build, error)
        return
    with bot.store.builds.edit(build.id) as build:
        build.merge_job = merge_job


def _after_failure(bot: Bot, build: Build, error: Exception) -> None:
    known = error if isinstance(error, BotError) else UNEXPECTED
    log.warning("%s: %s", build, error, exc_info=known is UNEXPECTED)
    build = bot.store.builds.get(build.id)
    may_pass = isinstance(error, TemporaryError) and (
        build.job is not None or build.failed_tries < _GIVE_UP_AFTER_TRIES
    )
    # While a job may exist, giving up would lose it.
    if may_pass or build.state is State.SUBMITTING:
        wait_s = backoff_s(build.failed_tries)
        with bot.store.builds.edit(build.id) as build:
            build.failed_tries, build.refusal = build.failed_tries + 1, str(known)
            settles_s = _SBATCH_SETTLES_S if build.state is State.SUBMITTING else 0
            build.not_before = time.time() + max(wait_s, settles_s)
    elif build.job:
        hint = "An admin can set `job_handover_protocol = delayed_begin`."
        _enter_queue(bot, build, f"{known.message} {known.detail} {hint}")
    else:
        _refuse(bot, build, known)


def _refuse(bot: Bot, build: Build, error: BotError) -> None:
    log.info("%s: not submitted: %s", build, error)
    with bot.store.builds.edit(build.id) as build:
        build.state, build.refusal = State.NOT_SUBMITTED, str(error)
        lead = f"❌ **No job** for {code(str(build.target))} on {code(build.target.node_type)}."
        if build.attempt:
            lead += f" This was attempt {build.attempt.number}, since {build.attempt.reason}."
        bot.reply(build.pr, build.token, f"{lead}\n\n{explain(bot.config(), error)}")
        bot.show_status(build)
