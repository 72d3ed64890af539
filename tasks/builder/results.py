"""What a graph learns from one of its jobs: what is built, has failed, or is tried again."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tasks.bot import Bot
from tasks.builder.blocking import block_anew, block_dependents
from tasks.builder.causes import cause_in_log, cause_of_job
from tasks.builder.jobs import add_job_for
from tools.builder import staging
from tools.builder.staging import Outcome
from tools.common import trees
from tools.model import Build, EasyconfigUsage, Installation, Job, Kind
from tools.slurm.ending import Ending


def follow(bot: Bot, build: Build, job: Job) -> bool:
    """Of a job that runs. True if it may have news before it ends."""
    assert build.staging
    unended = bot.store.installations.open_directories(job.id)
    if len(job.work.named) == 1 and not job.work.surveys:
        # Only its end tells a memory kill from a compile error, and that is a moment away.
        waiting = [e for e in map(bot.store.installations.get, unended.values()) if not e.job_name]
        for each in waiting:
            each.stage, each.job_name = "building", job.name
        bot.store.installations.save(waiting)
        return False
    begun, changed = staging.begun(build.staging), []
    for directory in (each for each in unended if each.rpartition("/")[2] in begun):
        each = bot.store.installations.get(unended[directory])
        outcome = staging.read_outcome(each, job)
        if outcome and outcome.state != each.stage:
            _note(each, job, outcome)
            if outcome.state == "failed":
                each.cause = cause_in_log(bot, job, each, outcome, was_stopped=False)
            changed.append(each)
    if changed:
        with bot.store.transaction():
            _save(bot, build, changed)
    return True


def outcomes_of(installations: Sequence[Installation], job: Job) -> dict[str, Outcome]:
    read = ((each.easyconfig, staging.read_outcome(each, job)) for each in installations)
    return {name: outcome for name, outcome in read if outcome} if job.ref else {}


def settle(
    bot: Bot,
    job: Job,
    own: Sequence[Installation],
    outcomes: Mapping[str, Outcome],
    *,
    was_withdrawn: bool,
) -> list[Installation]:
    """Bring a job's installations up to date with its end, without storing anything yet.

    Returns those that are to be tried again.
    """
    stopped = _stopped(bot, job, own, outcomes, was_withdrawn=was_withdrawn)
    retry = job.report.retry if job.report else None
    was_cancelled = job.report is not None and job.report.ending is Ending.CANCELLED
    for each in own:
        name, outcome = each.easyconfig, outcomes.get(each.easyconfig)
        if outcome:
            _note(each, job, outcome)
            _measure(each, job, is_alone=len(own) == 1)
        if each.is_staged or (each.stage == "failed" and not outcome):
            continue
        if outcome:
            with contextlib.suppress(OSError):  # `clean` will try again
                trees.remove(Path(each.directory))
        if name in stopped and (retry or was_withdrawn):
            _hand_back(each)
        elif outcome:
            each.stage = "failed"
            each.cause = cause_in_log(bot, job, each, outcome, was_stopped=name in stopped)
        elif name in stopped or (each.is_open and was_cancelled and not was_withdrawn):
            each.stage, each.cause = "failed", cause_of_job(job, name)
        else:
            _hand_back(each)
    return [each for each in own if each.easyconfig in stopped and retry and not was_withdrawn]


def store_settled(
    bot: Bot, build: Build, job: Job, own: Sequence[Installation], again: Sequence[Installation]
) -> None:
    """Call it inside a transaction. Each of `again` gets a job of its own."""
    _keep_installers_word(bot, own)
    _save(bot, build, own)
    if again and len(own) > 1:
        block_anew(bot, build)
    for each in bot.store.installations.named(build.id, [one.easyconfig for one in again]):
        if each.stage == "waiting" and job.report:
            add_job_for(bot, build, [each], attempt=job.report.retry)


def _keep_installers_word(bot: Bot, installations: Sequence[Installation]) -> None:
    """A sync may have installed or refused what is built while its job went on."""
    for each in (each for each in installations if each.stage == "built"):
        now = bot.store.installations.get(each.id)
        if now.digest and not now.is_open:
            each.stage, each.live = now.stage, now.live
            each.cause, each.blocked_by = now.cause, now.blocked_by


def _save(bot: Bot, build: Build, installations: Sequence[Installation]) -> None:
    bot.store.installations.save(installations)
    failed = [each for each in installations if each.stage == "failed"]
    block_dependents(bot, build, failed)
    for cause in filter(None, (each.cause for each in failed)):
        bot.store.listings.add_cause(build.id, cause)


def _stopped(
    bot: Bot,
    job: Job,
    own: Sequence[Installation],
    outcomes: Mapping[str, Outcome],
    *,
    was_withdrawn: bool,
) -> set[str]:
    """The easyconfigs that the job's end has stopped, as opposed to a fault of their own."""
    if job.succeeded or not (outcomes or was_withdrawn):
        # Without any progress, another job would only do the same again.
        ended = {name for name in outcomes if outcomes[name].state != "building"}
        waiting = [e.easyconfig for e in own if e.is_open and e.easyconfig not in ended]
        return set(waiting[:1] if job.report and job.report.retry else waiting)
    stopped = {name for name in outcomes if outcomes[name].state == "building"}
    if job.report and job.report.retry and not job.report.ending:
        # It may have failed because sizing gave it too few cores.
        return stopped | {name for name in outcomes if outcomes[name].state == "failed"}
    if not (job.report and job.report.ending is Ending.OUT_OF_MEMORY):
        return stopped
    # The kernel may have killed a compiler, and the job went on. A plain error is not its work.
    kinds = {
        each.easyconfig: cause_in_log(bot, job, each, outcome, was_stopped=False).kind
        for each in own
        if (outcome := outcomes.get(each.easyconfig)) and outcome.state == "failed"
    }
    stopped |= {name for name in kinds if kinds[name] is Kind.MEMORY}
    return stopped or {name for name in kinds if kinds[name] is None} or set(kinds)


def _note(installation: Installation, job: Job, outcome: Outcome) -> None:
    installation.stage, installation.digest = outcome.state, outcome.digest
    installation.job_name = job.name
    installation.usage = EasyconfigUsage(
        installation.easyconfig,
        max(0, outcome.end - outcome.start),
        cores=None,
        peak_rss_bytes=None,
        outcome="completed" if outcome.state == "built" else "unfinished",
        last_step="",
        start=outcome.start,
    )


def _hand_back(installation: Installation) -> None:
    """Another job may take it, unless it is blocked."""
    installation.stage = "blocked" if installation.stage == "blocked" else "waiting"
    installation.job_id, installation.job_name = 0, ""
    installation.usage = installation.cause = None


def _measure(installation: Installation, job: Job, *, is_alone: bool) -> None:
    own, record = installation.usage, job.report and job.report.usage
    if not (own and job.report and record):
        return
    sampled = next((e for e in job.report.easyconfigs if e.easyconfig == own.easyconfig), own)
    cores, peak = sampled.cores, sampled.peak_rss_bytes
    if is_alone and record.cpu_used_s and record.elapsed_s:
        cores = record.cpu_used_s / record.elapsed_s
    if is_alone and not record.memory_includes_cache:
        peak = record.peak_memory_bytes or peak
    installation.usage = replace(
        sampled,
        start=own.start,
        # Accounting has whole seconds, so a kill may seem to come before the start.
        duration_s=own.duration_s or max(sampled.duration_s, (record.end or 0) - own.start, 0.1),
        cores=cores,
        peak_rss_bytes=peak,
        granted_cores=record.cpus,
        granted_bytes=record.memory_bytes,
    )
