"""Take each new build into the queue. Every step stores its intent first and can be repeated."""

import logging
import re
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from tasks import failures
from tasks.bot import Bot, Queue
from tasks.pipeline.builder.parts import dependency_options, prepare_part
from tasks.pipeline.builder.start import NothingToBuildError, start
from tasks.pipeline.pack import allocation, packing_key, write_pack_script
from tasks.pipeline.paused import tell_of_pause
from tasks.pipeline.prepare import prepare
from tasks.pipeline.refusal import nothing_to_build, of_same_comment, refuse
from tasks.pipeline.release import give_up_release, hand_over
from tasks.pipeline.restored import Restored
from tasks.pipeline.waiting import join_line, tell_of_wait, wait_in_line
from tools.common import meters
from tools.common.errors import BotError, NotYetError, TemporaryError
from tools.common.log_lines import about
from tools.hook.run import give_up_on_hanging_hook
from tools.jobdir import job_links
from tools.model import BEFORE_QUEUE, BEFORE_SBATCH, UNFINISHED, Build, JobRef, Pack, PullRef, State
from tools.slurm.client import BusyError
from tools.slurm.options import Layer, Option, as_text, merge

log = logging.getLogger(__name__)

# An sbatch whose answer was lost may still be on its way. Looking too early would double the job.
_SBATCH_SETTLES_S = 10
_STILL_WAITING = (State.WAITING, State.SUBMITTING)
_TELL_OF_OUTAGE_AFTER_S = 300
_PART_WAITS_S = 2
_NOT_ABOUT_SIZE = re.compile("invalid (partition|account|qos|feature|generic res)", re.IGNORECASE)


def submit_queue(bot: Bot) -> Queue:
    def due() -> dict[PullRef, int]:
        builds = bot.store.builds
        return builds.due_despite_pause() if bot.store.pause.get() else builds.due(*BEFORE_QUEUE)

    return Queue(due, partial(_next_step, bot, Restored(bot)))


def _next_step(bot: Bot, restored: Restored, build_id: int) -> None:
    build, paused = bot.store.builds.get(build_id), bot.store.pause.get()
    steps = {
        State.NEW: _prepare,
        State.PACKING: _pack,
        State.WAITING: _pack,
        State.SUBMITTING: _look_for_job,
        State.HELD: hand_over,
    }
    try:
        with about(build):
            if build.state in BEFORE_SBATCH and restored.catch_up(build):
                log.info("it was submitted after the backup, and is followed again")
            elif build.state in BEFORE_SBATCH and build.cancelled_by:
                _withdraw(bot, build)
            elif build.state in BEFORE_SBATCH and paused:
                tell_of_pause(bot, build, paused)
            else:
                steps[build.state](bot, build)
    except NothingToBuildError as error:
        nothing_to_build(bot, build, error)
    except NotYetError:
        bot.store.builds.look_at(build_id, time.time() + _PART_WAITS_S)
    except Exception as error:
        _after_failure(bot, build, error)
    if build.waits_for and bot.store.builds.get(build_id).state not in _STILL_WAITING:
        tell_of_wait(bot, build)


def _prepare(bot: Bot, build: Build) -> None:
    if build.part:
        prepared = prepare_part(bot, build)
    else:
        earlier = [each for each in of_same_comment(bot, build) if each.id < build.id]
        give_up_on_hanging_hook([each.hook_timed_out for each in earlier])
        prepared = prepare(bot, build)
    if prepared.script is None:
        start(bot, build, prepared)
        return
    with bot.store.builds.edit(build.id) as build:
        build.script, build.options, build.graph = prepared.script, prepared.options, prepared.graph
        build.sizing, build.profiler, build.pack = prepared.sizing, prepared.profiler, None
        if prepared.warning and prepared.warning not in build.warnings:
            build.warnings.append(prepared.warning)
        if build.pack_event:
            build.state = State.PACKING
            return
    _submit(bot, [build])


def _withdraw(bot: Bot, build: Build) -> None:
    with bot.store.builds.edit(build.id) as build:
        build.state, build.refusal = State.NOT_SUBMITTED, f"Cancelled by {build.cancelled_by}."
        bot.show_status(build)


def _pack(bot: Bot, build: Build) -> None:
    if not build.pack_event:
        _submit(bot, [build])
        return
    of_comment = [b for b in bot.store.builds.of(build.pr) if b.pack_event == build.pack_event]
    may_get_more = bot.store.inbox.is_waiting(build.pack_event or 0)
    if may_get_more or any(each.state is State.NEW for each in of_comment):
        with bot.store.builds.edit(build.id) as build:
            build.not_before = time.time() + 0.5
        return
    ready = (each for each in of_comment if each.state is build.state and not each.cancelled_by)
    if together := [each for each in ready if packing_key(each) == packing_key(build)]:
        _submit(bot, together)


def _submit(bot: Bot, builds: list[Build]) -> None:
    """As one job."""
    if bot.store.pause.get():  # it began during the checkout
        return
    if join_line(bot, builds):
        return
    first, pack = builds[0], None
    script, directory = first.script, first.directory
    options = [option for option in first.options if option.source != Layer.SCRIPT]
    options = merge(options, dependency_options(bot, first))
    if len(builds) > 1:
        options, slots = allocation(builds, bot.scheduler.limits(first.options))
        directory = job_links.event_directory(first) / f"pack_{first.id}"
        script = write_pack_script(directory, builds, slots)
        pack = Pack(directory, 0, len(builds), slots, tuple(options))
    with bot.store.builds.edit_all(builds) as builds:
        if any(build.cancelled_by for build in builds):  # the next step withdraws it
            return
        for number, build in enumerate(builds):
            build.pack = pack and replace(pack, number=number)
            build.state, build.submitted_at = State.SUBMITTING, time.time()
            build.not_before = time.time() + _SBATCH_SETTLES_S
    assert script
    try:
        job = bot.scheduler.submit(script, options, directory)
    except TemporaryError:
        raise
    except BusyError as error:
        wait_in_line(bot, builds, error)
        return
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
    earlier = map(bot.store.builds.get, first.part.after if first.part else ())
    if "dependency problem" in error.detail and any(b.state in UNFINISHED for b in earlier):
        # Slurm has forgotten a job whose end the bot has not seen yet.
        with bot.store.builds.edit(first.id) as first:
            first.state, first.not_before = State.NEW, time.time() + _SBATCH_SETTLES_S
        return
    is_sized = any(option.source == Layer.SIZING for option in first.options) and not first.attempt
    if (not first.pack and not is_sized) or _NOT_ABOUT_SIZE.search(error.detail):
        asked = as_text(first.options).replace("`", "'")
        hint = f"The options were `{asked}`."
        if first.attempt:
            hint += " With `[sizing] max_mem` and `max_time` an admin can keep retries below that."
        for build in builds:
            # It was rejected without them too, so they were not the cause.
            with bot.store.builds.edit(build.id) as build:
                build.warnings = [w for w in build.warnings if not w.endswith(error.detail)]
            refuse(bot, build, BotError(error.message, hint, error.detail))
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
    elif build.waits_for or failures.BRIEFLY.gives_up(build.failed_tries):
        error = BotError("Slurm does not answer sbatch.", detail=build.refusal.partition("\n")[2])
        wait_in_line(bot, builds, error)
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
    known, build = failures.logged(before, error), bot.store.builds.get(before.id)
    is_temporary = isinstance(known, TemporaryError)
    wait_s = failures.SUBMISSION.wait_s(build.failed_tries)
    # While a job may exist, giving up would lose it.
    if build.state is before.state is State.SUBMITTING:
        _wait_for_slurm(bot, build, known)
    elif build.state is State.SUBMITTING:
        _postpone(bot, build, known, max(wait_s, _SBATCH_SETTLES_S))
    elif build.job and not is_temporary and failures.BRIEFLY.gives_up(build.failed_tries):
        give_up_release(bot, build, known)
    elif build.cancelled_by and not build.job:
        _withdraw(bot, build)
    elif build.job or (is_temporary and not failures.SUBMISSION.gives_up(build.failed_tries)):
        _postpone(bot, build, known, wait_s)
    else:
        refuse(bot, build, known)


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
