"""How a build stands in one sentence, and what to do next. Plain text."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tools.comments import outcome
from tools.comments.commands import command_for
from tools.comments.easyconfigs import counted, names
from tools.comments.outcome import Headline, job_headline
from tools.comments.tested import what_broke
from tools.common import units
from tools.config.model import Config
from tools.model import PASSED, Build, Cause, Records, Report, Result

_MAX_KINDS = 4
_MAX_NAMES = 2
# GitHub's limit for the description of a commit status.
_MAX_STATUS = 140
REBUILDS = "The bot rebuilds what is affected, and then continues by itself."


def headline(records: Records, require_tests: bool) -> Headline:
    build, job = records.build, records.job
    report, result = build.report, build.result(require_tests)
    if report is None:
        return _under_way(records)
    if result is Result.NOTHING_TO_BUILD:
        return Headline(
            "✅", "Nothing to build", ": it changes nothing that this stack is built from"
        )
    if result is Result.NOT_SUBMITTED:
        return Headline("❌", "Not submitted")
    general = (each for each in report.causes if not (each.easyconfig or each.is_of_tests))
    if story := next((each.story for each in general), ""):
        return Headline("❌", "The build failed", f": {story}")
    if build.staging and job.ref:
        return _of_graph(records, report, result)
    if result is Result.FAILED and report.ended_as is Result.BUILT and job.report:
        return outcome.tests_failed(job.report)
    return job_headline(job, report.have_tests_failed)


def status_text(records: Records, require_tests: bool) -> str:
    """Where the headline is too long for a commit status, the causes stay and the names go."""
    whole = str(headline(records, require_tests)).replace("`", "")
    causes = records.build.report.causes if records.build.report else ()
    if len(whole) <= _MAX_STATUS or not (records.counts.get("failed") and causes):
        return whole
    kinds = ", ".join(dict.fromkeys(each.words or "another failure" for each in causes))
    return f"Failed: {kinds} ({counted(records.counts)})."


def problems_afterwards(build: Build) -> list[str]:
    """What the label has failed at, although the build itself is deployed."""
    leads = {
        "`after_install` failed.": build.problem_in("after_install"),
        "The sources were not kept.": build.problem_in("sources"),
    }
    is_deployed = build.is_deployed("install", "pack")
    return [f"{lead} {problem}" for lead, problem in leads.items() if problem and is_deployed]


def next_step(records: Records, config: Config, *, is_newest: bool = True) -> str:
    """`is_newest` among the builds of its target, since the label installs no other."""
    build, report = records.build, records.build.report
    require_tests = config.deploycfg.require_tests
    if report is None:
        return "" if build.cancel else _while_under_way(records)
    retry = f"`{command_for(build.target, 'retry')}`"
    if report.ended_as not in PASSED:
        return " ".join([*problems_afterwards(build), report.next_step])
    if problems := problems_afterwards(build):
        again = "run `eessi-bot stack sync`" if build.sync else "set the label"
        return f"{' '.join(problems)} An admin has to correct that. Then {again} again."
    if build.sync:
        return ""
    if (refused := build.refused_install) and refused.is_rebuilt:
        return f"{refused.problem} {REBUILDS} That build has a comment of its own."
    if build.is_outdated or not is_newest:
        return ""
    if refused := build.refused_install:
        again = f" {retry} builds what has changed. Then set the label again."
        return refused.problem + (again if refused.is_stale else "")
    if build.result(require_tests) is Result.FAILED:
        does = (
            "repeats them, and builds only what has changed" if build.staging else "builds it again"
        )
        return f"The label deploys it only after its tests pass. {retry} {does}."
    if report.ended_as is Result.UP_TO_DATE:
        return "To build it again, change its easyconfig, or give its entry `rebuild: true`."
    if build.rolled_back:
        return f"`{command_for(build.target)}` builds that again."
    can_be_installed = build.staging and records.counts and not build.staging.test_only
    is_offered = can_be_installed and not (build.is_deployed("install", "pack") or build.rebuild)
    does = "installs it" if config.easybuild.install else "makes its tarball"
    return f"The label `bot:deploy` {does}." if is_offered else ""


def _under_way(records: Records) -> Headline:
    build, job, held_up = records.build, records.job, records.held_up
    if build.cancel:
        return outcome.being_cancelled(build.cancel)
    if held_up and held_up.ref:
        return job_headline(held_up)
    if not (build.staging and build.is_running):
        return job_headline(job)
    rest = counted(records.counts) or "looking for what is missing"
    rest += "; the tests are under way" * records.is_testing
    return Headline(
        "🔨", "Running", f": {rest}" + "; Slurm takes no more jobs right now" * bool(held_up)
    )


def _while_under_way(records: Records) -> str:
    job = records.held_up or records.job
    progress, named = None if job.cancel else job.progress, f"jobid:{job.name}"
    if progress and records.build.sync:
        if progress.needs_admin:
            return "Release it, or stop the sync with `eessi-bot stack cancel`."
        is_stuck = progress.hopeless or (progress.is_stalled and not job.report)
        stop = "`eessi-bot stack cancel` stops the sync." if is_stuck else ""
        return f"{stop} {progress.request}".strip()
    if progress and progress.is_stalled and not job.report:
        return f"`bot: log {named}` shows the end of its log, and `bot: cancel {named}` stops it."
    if progress and progress.needs_admin:
        stop = f"stop it with `bot: cancel {named}` and send `bot: retry`"
        return f"Ask an admin to release it, or {stop}."
    if progress and progress.hopeless:
        stop = f"Stop it with `bot: cancel {named}`, and ask for less or ask an admin."
        return f"{stop} {progress.request}".strip()
    return ""


def _of_graph(records: Records, report: Report, result: Result) -> Headline:
    build, counts = records.build, counted(records.counts)
    assert build.staging
    if result is Result.COMPARED:
        return Headline("🔍", "Compared", " the stack with its branch")
    if result is Result.UP_TO_DATE and build.sync:
        return Headline("✅", "Up to date", ": there is nothing that a sync would build")
    if result is Result.UP_TO_DATE:
        return Headline("✅", "Up to date", f": the stack has {names(build.staging.installed)}")
    if result is Result.CANCELLED:
        why = outcome.why_cancelled(build.cancel) if build.cancel else ""
        return Headline("🚫", "Cancelled", why + (counts and f": {counts}"))
    if report.ended_as is Result.FAILED:
        return Headline("❌", "Failed", f": {_failures(report.causes)} ({counts})")
    took = units.duration(max(1, report.ended_at - records.job.times.sbatch))
    built = Headline("✅", "Built", f" in {took}: {counts}")
    if report.have_tests_failed:
        title = "Built and installed" if build.is_deployed("install") else "Built"
        symbol = "❌" if result is Result.FAILED else "⚠️"
        return Headline(
            symbol, f"{title}, but the tests failed", f"{what_broke(report)} ({counts})"
        )
    if build.staging.test_only:
        return replace(built, symbol="⚠️", title="Built as a test")
    if build.is_deployed("install", "pack"):
        title = "Built and " + ("installed" if build.is_deployed("install") else "packed")
        if build.rolled_back:
            return Headline("⚠️", f"{title}, but rolled back", f": {names(build.rolled_back)}")
        if build.problem_in("after_install"):
            return Headline("⚠️", f"{title}, but `after_install` failed", f": {counts}")
        return Headline("📦", title, f": {counts}, in {took}")
    if build.refused_install and build.refused_install.is_rebuilt:
        return Headline("🔁", "Built, but the stack has changed since", f": {counts}")
    if build.refused_install and build.refused_install.is_stale:
        return Headline("❌", "Built, but it can no longer be installed", f": {counts}")
    if build.refused_install:
        return Headline("⚠️", f"Built, but not {build.refused_install.step}ed", f": {counts}")
    return built


def _failures(causes: Sequence[Cause]) -> str:
    by_words = defaultdict(list)
    for each in causes:
        lead = each.words and f"{each.words} {'with' if each.is_of_tests else 'in'} "
        by_words[lead].append(each.easyconfig)
    told = [lead + names([*dict.fromkeys(its)], _MAX_NAMES) for lead, its in by_words.items()]
    return "; ".join(told[:_MAX_KINDS]) + ("; and others" if told[_MAX_KINDS:] else "")
