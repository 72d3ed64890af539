"""When a graph is tested, and what follows from the result.

A pull request's build is tested once, after its last easyconfig. A sync is tested in rounds, so
that it can install as it goes. What fails a round is held, with all that needs it, since the rest
of the sync may bring what it lacks. Only the last round, with all that is left, fails anything.
"""

from collections.abc import Sequence
from dataclasses import replace

from tasks.bot import Bot
from tasks.builder.blocking import block, block_dependents
from tasks.builder.findings import findings_of
from tasks.builder.jobs import add_job, is_strict_sync
from tools.builder.tested import read_results
from tools.model import Build, Cause, Installation, Job, Work


def add_job_if_due(bot: Bot, build: Build) -> None:
    """Call it inside a transaction, while there is room for a job."""
    store = bot.store.installations
    is_last = _is_all_built(bot, build)
    if not (is_last or build.sync) or store.has_tests(build.id, "running"):
        return
    waiting = store.with_tests(build.id, "due", *["held"] * is_last)
    if not waiting or not (build.sync or store.counts(build.id).keys() <= {"built", "reused"}):
        return
    chosen: dict[str, Installation] = {}
    for each in waiting:
        needs = store.named(build.id, (name for name in each.needs if name not in chosen))
        if lost := next((one for one in needs if not (one.is_open or one.is_staged)), None):
            block(each, lost)
        elif any(one.tests == "held" for one in needs):
            each.tests = "held"
        elif any(one.tests or one.is_open for one in needs):
            continue  # the end of a dependency's job is still to be read
        else:
            each.tests, chosen[each.easyconfig] = "running", each
        store.save([each])
    block_dependents(bot, build, [each for each in waiting if each.stage == "blocked"])
    if chosen:
        add_job(bot, build, Work(tests=tuple(chosen), is_surveyed=True))


def lacks_results(job: Job) -> bool:
    has_ended_itself = bool(
        job.report and job.report.verdict != "UNKNOWN" and not job.report.ending
    )
    return has_ended_itself and read_results(job) is None


def take_in(bot: Bot, build: Build, job: Job) -> None:
    """Of a job that is over."""
    store, results = bot.store.installations, read_results(job)
    tested, passed, causes = findings_of(bot.config(), build, job, results)
    with bot.store.transaction():
        bot.store.jobs.close(job)
        if bot.store.builds.get(build.id).cancel:
            return
        if job.report and job.report.retry:
            add_job(bot, build, job.work, job.report.retry)
            return
        own = store.with_tests(build.id, "running")
        is_strict = is_strict_sync(bot, build)
        is_last = _is_all_built(bot, build) and not store.has_tests(build.id, "due", "held")
        for each in own:
            each.tests = "held" if is_strict and each.easyconfig not in passed else ""
        if is_strict and is_last:
            _fail([each for each in own if each.tests], causes)
        elif is_strict:
            # The last round finds again what still holds then.
            states = tested.dependents
            unharmed = {name: states[name] for name in states if states[name] != "broken"}
            tested = replace(tested, causes=(), dependents=unharmed)
        store.save(own)
        with bot.store.jobs.edit(job.id) as job:
            job.tested = tested


def _is_all_built(bot: Bot, build: Build) -> bool:
    store = bot.store
    return not (store.jobs.open_ids(build.id) or store.installations.free_batches(build.id, 1))


def _fail(installations: Sequence[Installation], causes: dict[str, Cause]) -> None:
    lost: dict[str, Installation] = {}
    for each in installations:
        if cause := causes.get(each.easyconfig):
            # The report has the whole cause once, however many it fails.
            each.stage, each.cause = "failed", Cause(each.easyconfig, cause.kind)
        else:
            block(each, next(lost[name] for name in each.needs if name in lost))
        each.tests, lost[each.easyconfig] = "", each
