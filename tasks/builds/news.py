"""Have people told how a build stands. All is worked out from the store, so it can be repeated."""

import time
from collections import defaultdict

from tasks.bot import Bot
from tasks.builds.siblings import of_same_comment, target_names, topic_of
from tools.comments.headline import headline
from tools.comments.markdown import code, prose
from tools.comments.sync import sync_comment
from tools.jobdir.job_links import event_directory
from tools.model import UNFINISHED, Build, Job, JobState, Records, Result
from tools.store.outbox import Urgency

_TELL_OF_DELAY_AFTER_S = 300
# Further failures are only progress, or a broken graph would use up the hour's writes.
_URGENT_FAILURES = 3
_MAX_WARNINGS = 10
_FAILURES_SHOWN = 5


def tell_of_progress(bot: Bot, build: Build, failed_before: int) -> None:
    """`failed_before` is how many of its easyconfigs had failed before this step."""
    records = bot.store.records(build)
    job = records.job
    is_running = bool(records.counts) or job.state in (
        JobState.RUNNING,
        JobState.ENDED,
        JobState.FINISHED,
    )
    with bot.store.transaction():
        if is_running != build.is_running:
            with bot.store.builds.edit(build.id) as build:
                build.is_running = is_running
            records = bot.store.records(build)
        if job.is_announced:
            failed = records.counts.get("failed", 0)
            _show(bot, records, has_failure=failed_before < min(failed, _URGENT_FAILURES))
        if job.is_announced or job.wait or job.times.paused:
            bot.show_status(build)
        _tell_of_sync(bot, build)
        _tell_of_pause(bot, build)
        _tell_of_wait(bot, build, job)
        _tell_of_delays(bot, build, job)


def tell_of_end(bot: Bot, build: Build, job: Job) -> None:
    """`job` is its first."""
    assert build.report
    if build.report.ended_as is Result.NOTHING_TO_BUILD and build.report.problem:
        _tell_of_nothing(bot, build, job)
    elif build.report.problem:
        _tell_of_refusal(bot, build, job)
    elif job.is_announced:
        bot.show(build)
    _tell_of_wait(bot, build, job)
    _tell_of_sync(bot, build)
    bot.show_status(build)


def _tell_of_sync(bot: Bot, build: Build) -> None:
    """On the pull request whose merge has started it."""
    if build.sync and build.sync.pull:
        syncs = [
            bot.store.records(e, _FAILURES_SHOWN) for e in bot.store.builds.of_same_command(build)
        ]
        urgency = Urgency.PROGRESS if build.is_open else Urgency.RESULT
        topic = f"sync {event_directory(build).name}"
        bot.keep_reply(build.sync.pull, topic, sync_comment(bot.config(), syncs), urgency)


def _show(bot: Bot, records: Records, has_failure: bool) -> None:
    build, job, held_up = records.build, records.job, records.held_up
    told = headline(records, bot.config().deploycfg.require_tests)
    is_alarming = (held_up and held_up.ref) or (job.progress and job.progress.hopeless)
    is_news = is_alarming or has_failure or not build.comment.id
    content = str(told), job.times.starts, job.times.requeues, job.warnings
    bot.show(build, Urgency.NEWS if is_news else Urgency.PROGRESS, content)


def _tell_of_refusal(bot: Bot, build: Build, job: Job) -> None:
    """One reply lists all the builds of a comment that got no job, and grows with each."""
    alike = defaultdict(list)
    for each, _ in of_same_comment(bot, build, job):
        if each.report and each.report.problem and each.report.ended_as is Result.NOT_SUBMITTED:
            alike[each.report.problem.explanation].append(each)
    parts = []
    for explanation, builds in alike.items():
        lead = f"❌ **No job** for {target_names(builds)}."
        if attempt := job.attempt:
            lead += f" This was attempt {attempt.number}, since {attempt.reason}."
        parts += [lead, explanation]
    topic = build.token if job.attempt else f"no job for {topic_of(build, job)}"
    bot.keep_reply(build.origin, topic, "\n\n".join(parts))


def _tell_of_nothing(bot: Bot, build: Build, job: Job) -> None:
    assert build.report and build.report.problem
    alike = [
        each
        for each, _ in of_same_comment(bot, build, job)
        if each.report and each.report.ended_as is Result.NOTHING_TO_BUILD and each.report.problem
    ]
    warnings = dict.fromkeys(warning for each in alike for warning in each.change.warnings)
    body = f"✅ **Nothing to build** for {target_names(alike)}. {build.report.problem.explanation}"
    body += "".join(f"\n\n⚠️ {prose(each)}" for each in list(warnings)[:_MAX_WARNINGS])
    bot.keep_reply(build.origin, f"nothing for {topic_of(build, job)}", body)


def _tell_of_pause(bot: Bot, build: Build) -> None:
    paused = bot.store.pause.get()
    if not (paused and not build.cancel and (job := bot.store.jobs.paused(build.id))):
        return
    waits = "This build waits"
    if job.attempt:
        waits = f"Attempt {job.attempt.number} for {code(str(build.target))} waits"
    if build.source:
        waits += f", at commit {code(build.source.head_sha[:12])},"
    waits += " until an admin resumes them. `bot: cancel` stops it."
    body = f"⏸️ {prose(str(paused))}\n\n{waits}"
    bot.reply(build.origin, f"pause of {topic_of(build, job)}", body)


def _tell_of_wait(bot: Bot, build: Build, job: Job) -> None:
    """For a first job that Slurm has not taken at once. A later one shows in the headline."""
    if not job.wait:
        return
    waiting = [
        (each, its.wait)
        for each, its in of_same_comment(bot, build, job)
        if its.wait and its.state in UNFINISHED and not its.ref
    ]
    body = "The builds that had to wait for Slurm are no longer waiting."
    if waiting:
        body = (
            f"⏳ **Waiting** to submit the job for {target_names([each for each, _ in waiting])}."
            f"\n\n{waiting[0][1].reason}\n\n"
            "The bot keeps trying, and submits builds in order. `bot: cancel` stops them."
        )
    bot.keep_reply(build.origin, f"Slurm busy for {topic_of(build, job)}", body)


def _tell_of_delays(bot: Bot, build: Build, first: Job) -> None:
    for job in bot.store.jobs.open_of(build.id, (JobState.SUBMITTING, JobState.ENDED)):
        since = job.times.seen_over or job.times.sbatch
        if not job.problem or time.time() - since <= _TELL_OF_DELAY_AFTER_S:
            continue
        if job.state is JobState.SUBMITTING:
            notice = "⏳ Slurm does not answer. This build waits, and is submitted when it does."
            bot.reply(build.origin, f"outage of {topic_of(build, first)}", notice)
        else:
            lead = f"⏳ Job {code(job.name)} has ended, but its report has to wait."
            bot.reply(build.origin, f"wait of {build.token}", f"{lead} {job.problem.explanation}")
