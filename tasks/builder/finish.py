"""The report of a graph whose last job is over."""

import logging
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from tasks.bot import Bot
from tasks.builder.advice import advice_on_graph
from tasks.jobs.measure import profile_files
from tasks.jobs.next_step import how_to_reproduce
from tasks.jobs.remedies import AFTER_FIX, remedy_for
from tasks.jobs.report import MAX_REGRESSIONS
from tools.builder import plots
from tools.builder.kept import KEPT_DAYS
from tools.comments.commands import command_for
from tools.comments.easyconfigs import names
from tools.common import trees
from tools.common.errors import BotError
from tools.common.isolated import call_in_child
from tools.config.model import Config
from tools.config.repos import read_repositories
from tools.model import PASSED, Build, Cause, Installation, Job, Kind, Report, Result, Tested
from tools.slurm.ending import Ending

log = logging.getLogger(__name__)

_MAX_WITH_EXCERPTS = 12
_MAX_NOTES = 10
# Each takes a screen.
_MAX_KILLS_PLOTTED = 2


def report_of_graph(bot: Bot, build: Build) -> Report:
    config, staging, jobs = bot.config(), build.staging, bot.store.jobs.of(build.id)
    assert staging
    left = bot.store.installations.of(build.id, "waiting", "building")
    for each in left:
        each.stage = "cancelled"
    bot.store.installations.save(left)
    installations = bot.store.installations.of(build.id)
    result, tested = _result(build, installations), _all_tested(jobs, installations)
    causes = _causes(build, installations, tested.causes if tested else ())
    is_uploaded = (
        result is Result.BUILT and has_bucket(config) and not (staging.test_only or build.sync)
    )
    _free_installed(installations)
    is_reproducible = causes and result is not Result.CANCELLED and not _needs_admin(build)
    regressions = [line for job in jobs if job.report for line in job.report.regressions]
    return Report(
        result,
        # Not the present, since the bot may have been down.
        max(max(job.times.ended, job.times.latest) for job in jobs) or time.time(),
        have_tests_failed=any(each.is_of_tests for each in causes),
        tested=tested and replace(tested, causes=()),
        causes=causes,
        artefacts=(artefact_name(config, build),) if is_uploaded else (),
        charts=_draw(config, build, installations, jobs),
        next_step=_next_step(build, result, causes, installations),
        reproduce=_how_to_reproduce(config, build, jobs[0], causes) if is_reproducible else "",
        advice=tuple(advice_on_graph(config, build, jobs)),
        regressions=tuple(regressions[:MAX_REGRESSIONS]),
        notes=tuple(_notes(jobs))[:_MAX_NOTES],
    )


def has_bucket(config: Config) -> bool:
    settings = config.deploycfg
    return bool(settings.bucket_name or settings.endpoint_url or settings.artefact_upload_script)


def _free_installed(installations: Sequence[Installation]) -> None:
    """A sync would otherwise leave a second copy of the whole stack."""
    for each in installations:
        if each.stage == "installed":
            with suppress(OSError):  # `clean` will try again
                trees.remove(Path(each.directory))


def _result(build: Build, installations: Sequence[Installation]) -> Result:
    assert build.staging
    is_surveyed = build.staging.is_surveyed
    unfinished = {"cancelled", *(("built", "reused") if build.sync else ())}
    is_untested = any(each.tests and each.is_staged for each in installations)
    is_unfinished = is_untested or any(each.stage in unfinished for each in installations)
    if build.cancel and (is_unfinished or not is_surveyed):
        return Result.CANCELLED
    has_failed = build.staging.cause or not all(each.is_staged for each in installations)
    if has_failed or is_untested or not is_surveyed:
        return Result.FAILED
    if installations or build.only_compares:
        return Result.BUILT if installations else Result.COMPARED
    return Result.UP_TO_DATE if build.staging.installed or build.sync else Result.NOTHING_TO_BUILD


def _all_tested(jobs: Sequence[Job], installations: Sequence[Installation]) -> Tested | None:
    """A sync has several rounds, and a later one knows better."""
    rounds = [job.tested for job in jobs if job.tested]
    if not rounds:
        return None
    causes = tuple(cause for each in rounds for cause in each.causes)
    has_script = any(each.has_script_passed is not None for each in rounds)
    has_script = has_script and not any(each.tests and each.is_staged for each in installations)
    return Tested(
        all(each.kind is not Kind.TEST_STEP for each in causes) if has_script else None,
        rounds[-1].description,
        {module: state for each in rounds for module, state in each.dependents.items()},
        max(each.more_dependents for each in rounds),
        causes,
    )


def _how_to_reproduce(config: Config, build: Build, first: Job, causes: Sequence[Cause]) -> str:
    failed = [each.easyconfig for each in causes if each.easyconfig and not each.is_of_tests]
    robot_paths = config.easybuild_for(build.target).robot_paths
    own = how_to_reproduce(build, first, failed, robot_paths)
    if not (build.staging and build.staging.roots):
        return own
    what = f"the build directory, which is kept for up to {KEPT_DAYS} days"
    what = what if failed else "this build's view of the stack"
    return f"# For an admin: a shell in {what}\neessi-bot shell {first.name}\n\n{own}"


def _causes(
    build: Build, installations: Sequence[Installation], of_tests: Sequence[Cause]
) -> tuple[Cause, ...]:
    """The first of each kind comes first, so that no kind is hidden behind many of another."""
    assert build.staging
    causes = [*filter(None, [build.staging.cause, *(each.cause for each in installations)])]
    causes = [*(each for each in causes if not each.is_of_tests), *of_tests]
    firsts = {id(each) for each in {each.words: each for each in reversed(causes)}.values()}
    causes.sort(key=lambda each: id(each) not in firsts)
    brief = (replace(each, excerpts=(), line="") for each in causes[_MAX_WITH_EXCERPTS:])
    return *causes[:_MAX_WITH_EXCERPTS], *brief


def _needs_admin(build: Build) -> bool:
    cause = build.staging.cause if build.staging else None
    return cause is not None and cause.kind is Kind.SITE


def _next_step(
    build: Build, result: Result, causes: Sequence[Cause], installations: Sequence[Installation]
) -> str:
    if result in (*PASSED, Result.COMPARED):
        return ""
    if build.sync:
        command = f"eessi-bot stack sync --target {shlex.quote(build.target.node_type)}"
        return f"`{command}` builds what is left." if build.sync.installs else ""
    is_kept = any(each.is_staged for each in installations)
    what = "only what failed or changed" if is_kept else "it again"
    again = f"`{command_for(build.target, 'retry')}` builds {what}."
    if _needs_admin(build):
        return f"After that, {again}"
    needs_fix = any(
        e.easyconfig and not e.ending and remedy_for(e.kind).then == AFTER_FIX for e in causes
    )
    return f"{AFTER_FIX} {again}" if needs_fix and result is Result.FAILED else again


def _notes(jobs: Sequence[Job]) -> Iterator[str]:
    building = [job for job in jobs if job.report and job.report.usage and job.work.easyconfigs]
    # How the jobs were measured is the same for all of them, and the longest says it best.
    if building and (report := max(building, key=_elapsed_s).report):
        yield from report.notes
    for job in jobs:
        if job.attempt and job.work.easyconfigs:
            yield f"{names(job.work.easyconfigs)}: {job.attempt.reason}, and was submitted again."
        if job.succeeded and job.report and job.report.survived_kill:
            yield f"In job `{job.name}` a process was killed for lack of memory."


def _elapsed_s(job: Job) -> int:
    return (job.report.usage.elapsed_s or 0) if job.report and job.report.usage else 0


def artefact_name(config: Config, build: Build) -> str:
    target, node = build.target, config.node_types.get(build.target.node_type)
    version = read_repositories(config).settings(target.repo_id).get("repo_version")
    platform = [target.arch, *(["accel", target.accelerator] if target.accelerator else [])]
    words = [
        "eessi",
        version or target.repo_id,
        "software",
        node.os if node else "linux",
        *platform,
    ]
    return f"{'-'.join(words).replace('/', '-')}-{int(time.time())}.tar.gz"


def _tests_of(job: Job) -> Literal["", "passed", "failed"]:
    return "" if not job.work.tests else "passed" if job.succeeded else "failed"


def _draw(
    config: Config, build: Build, installations: Sequence[Installation], jobs: Sequence[Job]
) -> str:
    """Leaves the picture in the build's directory, and returns the charts."""
    is_tested = any(job.work.tests and job.times.starts and job.report for job in jobs)
    if not (is_tested or any(each.usage and each.usage.duration_s for each in installations)):
        return ""
    ran = [
        plots.RanJob(
            job.times.starts[-1], job.times.ended, profile_files(config, job), _tests_of(job)
        )
        for job in jobs
        if job.times.starts and job.report
    ]
    by_id = {job.id: job for job in jobs}
    killed = {
        each.job_id: plots.Killed(
            each.easyconfig, each.cause.ending, profile_files(config, by_id[each.job_id])
        )
        for each in installations
        if each.cause and each.cause.ending in (Ending.OUT_OF_MEMORY, Ending.TIME_LIMIT)
        if each.cause.ending and each.usage
    }
    first, shown = jobs[0], list(killed.values())[:_MAX_KILLS_PLOTTED]
    title = f"{'Sync' if build.sync else 'Build'} of {build.target} (job {first.name})"
    try:
        return call_in_child(
            plots.draw, installations, ran, shown, first.times.sbatch, title, first.files.plot
        )
    except BotError as error:
        log.warning("its plots could not be drawn: %s", error)
        return ""
