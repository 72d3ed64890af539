"""Take each new build into the queue. Every step stores its intent first and can be repeated."""

import logging
import time
from dataclasses import replace
from pathlib import Path

from tasks.bot import Bot, backoff_s
from tasks.failures import UNEXPECTED, explain
from tasks.pipeline.pack import allocation, packing_key, write_pack_script
from tasks.pipeline.paused import tell_of_pause
from tasks.pipeline.prepare import prepare
from tasks.pipeline.release import give_up_release, hand_over
from tools.comments.markdown import code
from tools.common import meters
from tools.common.errors import BotError, TemporaryError
from tools.common.log_lines import about
from tools.jobdir import job_links
from tools.model import BEFORE_QUEUE, BEFORE_SBATCH, Build, JobRef, Pack, State
from tools.slurm.options import Layer, Option, as_text

log = logging.getLogger(__name__)

# An sbatch whose answer was lost may still be on its way. Looking too early would double the job.
_SBATCH_SETTLES_S = 10
_GIVE_UP_AFTER_TRIES = 20
_RELEASE_RETRIES = 2
_TELL_OF_OUTAGE_AFTER_S = 300


def submit_next(bot: Bot) -> bool:
    """Move one build a step on; False if none is due."""
    builds, paused = bot.store.builds, bot.store.pause.get()
    build = builds.next_despite_pause() if paused else builds.next_due(*BEFORE_QUEUE)
    if build is None:
        return False
    steps = {
        State.NEW: _prepare,
        State.PACKING: _pack,
        State.SUBMITTING: _look_for_job,
        State.HELD: hand_over,
    }
    try:
        with about(build):
            if not paused or build.state not in BEFORE_SBATCH:
                steps[build.state](bot, build)
            elif build.cancelled_by:
                with builds.edit(build.id) as build:
                    _withdraw(bot, build)
            else:
                tell_of_pause(bot, build, paused)
    except Exception as error:
        _after_failure(bot, build, error)
    return True


def _prepare(bot: Bot, build: Build) -> None:
    prepared = None if build.cancelled_by else prepare(bot, build)
    with bot.store.builds.edit(build.id) as build:
        if prepared is None or build.cancelled_by:
            _withdraw(bot, build)
            return
        build.script, build.options = prepared.script, prepared.options
        build.sizing, build.profiler, build.pack = prepared.sizing, prepared.profiler, None
        if prepared.warning and prepared.warning not in build.warnings:
            build.warnings.append(prepared.warning)
        if build.pack_event:
            build.state = State.PACKING
            return
    _submit(bot, [build])


def _withdraw(bot: Bot, edited: Build) -> None:
    edited.state, edited.refusal = State.NOT_SUBMITTED, f"Cancelled by {edited.cancelled_by}."
    bot.show_status(edited)


def _pack(bot: Bot, build: Build) -> None:
    of_comment = [b for b in bot.store.builds.of(build.pr) if b.pack_event == build.pack_event]
    may_get_more = bot.store.inbox.is_waiting(build.pack_event or 0)
    if may_get_more or any(each.state is State.NEW for each in of_comment):
        with bot.store.builds.edit(build.id) as build:
            build.not_before = time.time() + 0.5
        return
    ready = (each for each in of_comment if each.state is State.PACKING)
    _submit(bot, [each for each in ready if packing_key(each) == packing_key(build)])


def _submit(bot: Bot, builds: list[Build]) -> None:
    """As one job."""
    if bot.store.pause.get():  # it began during the checkout
        return
    first, pack = builds[0], None
    script, directory = first.script, first.directory
    options = [option for option in first.options if option.source != Layer.SCRIPT]
    if len(builds) > 1:
        options, slots = allocation(builds, bot.scheduler.limits(first.options))
        directory = job_links.event_directory(first) / f"pack_{first.id}"
        script = write_pack_script(directory, builds, slots)
        pack = Pack(directory, 0, len(builds), slots, tuple(options))
    with bot.store.builds.edit_all(builds) as builds:
        for number, build in enumerate(builds):
            build.pack = pack and replace(pack, number=number)
            build.state, build.submitted_at = State.SUBMITTING, time.time()
            build.not_before = time.time() + _SBATCH_SETTLES_S
    assert script
    try:
        job = bot.scheduler.submit(script, options, directory)
    except TemporaryError:
        raise
    except BotError as error:
        found = _taken_all_the_same(bot, directory, options, builds[0].submitted_at)
        if found is None:
            _after_rejection(bot, builds, error)
            return
        job = found
    _record_job(bot, builds, job)


def _taken_all_the_same(
    bot: Bot, directory: Path, options: list[Option], since: float
) -> JobRef | None:
    """A failure in words that we don't know may have come after Slurm took the job."""
    try:
        return bot.scheduler.find(directory, options, since)
    except TemporaryError:
        raise
    except BotError:  # as for a cluster that doesn't exist
        return None


def _after_rejection(bot: Bot, builds: list[Build], error: BotError) -> None:
    """A limit that the bot can't see, such as that of a QOS, must not cost a build its job."""
    first = builds[0]
    is_sized = any(option.source == Layer.SIZING for option in first.options) and not first.attempt
    if not first.pack and not is_sized:
        asked = as_text(first.options).replace("`", "'")
        hint = f"The options were `{asked}`."
        if first.attempt:
            hint += " With `[sizing] max_mem` and `max_time` an admin can keep retries below that."
        _refuse(bot, first, BotError(error.message, hint, error.detail))
        return
    what = "the shared allocation" if first.pack else "what sizing chose"
    with bot.store.builds.edit_all(builds) as builds:
        for build in builds:
            build.is_unsized = build.is_unsized or not build.pack
            build.state, build.not_before = State.NEW, 0
            build.pack = build.pack_event = None
            build.warnings.append(f"Slurm rejected {what}: {error.detail}")


def _look_for_job(bot: Bot, build: Build) -> None:
    builds = bot.store.builds.sharing_a_job(build)
    directory = build.pack.directory if build.pack else build.directory
    job = bot.scheduler.find(directory, build.options, build.submitted_at)
    if job:
        _record_job(bot, builds, job)
    elif build.failed_tries >= _GIVE_UP_AFTER_TRIES:
        error = BotError(
            "Slurm takes no jobs at present.", "Try `bot: retry` later.", build.refusal
        )
        with bot.store.transaction():
            for each in builds:
                _refuse(bot, each, error)
    else:
        with bot.store.builds.edit_all(builds) as builds:
            for each in builds:
                each.state, each.pack = State.NEW, None


def _record_job(bot: Bot, builds: list[Build], job: JobRef) -> None:
    with bot.store.builds.edit_all(builds) as builds:
        for build in builds:
            build.job, build.state, build.not_before, build.failed_tries = job, State.HELD, 0, 0
            build.refusal = ""
            build.link = job_links.pull_directory(build.directory, build.pr.number) / build.job_name
            log.info("%s: submitted for %s", build, build.directory)
    for build in builds:
        if build.asked_at and not build.attempt:
            meters.latency("comment_to_sbatch_seconds", time.time() - build.asked_at)


def _after_failure(bot: Bot, before: Build, error: Exception) -> None:
    known = error if isinstance(error, BotError) else UNEXPECTED
    log.warning("%s: %s", before, error, exc_info=known is UNEXPECTED)
    build, is_temporary = bot.store.builds.get(before.id), isinstance(error, TemporaryError)
    wait_s = backoff_s(build.failed_tries)
    # While a job may exist, giving up would lose it.
    if build.state is before.state is State.SUBMITTING:
        _wait_for_slurm(bot, build, known)
    elif build.state is State.SUBMITTING:
        _postpone(bot, build, known, max(wait_s, _SBATCH_SETTLES_S))
    elif build.job and not is_temporary and build.failed_tries >= _RELEASE_RETRIES:
        give_up_release(bot, build, known)
    elif build.job or (is_temporary and build.failed_tries < _GIVE_UP_AFTER_TRIES):
        _postpone(bot, build, known, wait_s)
    else:
        _refuse(bot, build, known)


def _wait_for_slurm(bot: Bot, build: Build, error: BotError) -> None:
    """A look that fails is no try: the build must have some left when Slurm is back."""
    is_long = time.time() - build.submitted_at > _TELL_OF_OUTAGE_AFTER_S
    _postpone(bot, build, error, 60 if is_long else _SBATCH_SETTLES_S, tries=0)
    if is_long:
        notice = "⏳ Slurm does not answer. This build waits, and is submitted when it does."
        bot.reply(build.pr, f"outage of {job_links.event_directory(build).name}", notice)


def _postpone(bot: Bot, build: Build, error: BotError, wait_s: float, tries: int = 1) -> None:
    with bot.store.builds.edit_all(bot.store.builds.sharing_a_job(build)) as builds:
        for each in builds:
            each.failed_tries, each.refusal = each.failed_tries + tries, str(error)
            each.not_before = time.time() + wait_s


def _refuse(bot: Bot, build: Build, error: BotError) -> None:
    log.info("%s: not submitted: %s", build, error)
    with bot.store.builds.edit(build.id) as build:
        build.state, build.refusal = State.NOT_SUBMITTED, str(error)
        lead = f"❌ **No job** for {code(str(build.target))} on {code(build.target.node_type)}."
        if build.attempt:
            lead += f" This was attempt {build.attempt.number}, since {build.attempt.reason}."
        bot.reply(build.pr, build.token, f"{lead}\n\n{explain(bot.config(), error)}")
        bot.show_status(build)
