"""What a job that tests has found, in words."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from tasks.builder.causes import cause_of_job
from tasks.jobs.logs import as_allowed
from tools.builder.staging import LOGS
from tools.builder.tested import Dependent, Results, ScriptRun, output_in
from tools.comments import status_table
from tools.comments.easyconfigs import names, short_name
from tools.common.text import clipped
from tools.config.model import Config
from tools.easybuild.logs import causes
from tools.easybuild.logs.locate import Places
from tools.jobdir.result_file import read_result
from tools.model import Build, Cause, Excerpt, Job, Kind, Tested

_MAX_DEPENDENTS = 200
_MAX_EXPLAINED = 12
_MAX_DESCRIPTION = 24_000


def findings_of(
    config: Config, build: Build, job: Job, results: Results | None
) -> tuple[Tested, set[str], dict[str, Cause]]:
    """With the easyconfigs that have passed, and a cause for each that is to blame."""
    # A kill for memory may have hit any check, which then says nothing about the software.
    if not results or results.problem or not job.report or job.report.ending:
        cause = _of_job(config, build, job, results)
        return Tested(causes=(cause,)), set(), dict.fromkeys(job.work.tests, cause)
    found = list(_causes(config, build, job, results))
    ranked = sorted(results.dependents.items(), key=lambda pair: pair[1].state == "unchecked")
    tested = Tested(
        all(not each.blames for each in results.runs) if results.runs else None,
        _description(job, results),
        {module: each.state for module, each in ranked[:_MAX_DEPENDENTS]},
        len(ranked[_MAX_DEPENDENTS:]),
        tuple(cause for cause, _ in found),
    )
    return tested, set(results.passed), {name: cause for cause, its in found for name in its}


def _of_job(config: Config, build: Build, job: Job, results: Results | None) -> Cause:
    own = cause_of_job(job)
    why = results.problem if results and results.problem else own.story
    excerpts = causes.test_cause(job.log_file(), Places(job.directory.resolve())) if job.ref else []
    cause = as_allowed(config, excerpts[0]) if excerpts else Cause("", Kind.TEST_STEP)
    return replace(
        cause,
        easyconfig=job.work.tests[0] if build.sync else "",
        story=f"The tests did not finish: {clipped(why, 400).rstrip('.')}.",
        next_step=own.next_step,
    )


def _causes(
    config: Config, build: Build, job: Job, results: Results
) -> Iterator[tuple[Cause, list[str]]]:
    for number, run in enumerate(each for each in results.runs if each.blames):
        yield _of_script(config, build, job, run, number < _MAX_EXPLAINED), run.blames
    broken = ((name, each) for name, each in results.dependents.items() if each.blames)
    for number, (module, each) in enumerate(broken):
        yield _of_dependent(config, build, job, module, each, number < _MAX_EXPLAINED), each.blames


def _of_script(config: Config, build: Build, job: Job, run: ScriptRun, is_explained: bool) -> Cause:
    output = output_in(job, run.logs)
    found = (
        causes.test_cause(output, Places(job.directory.resolve()))
        if output and is_explained
        else []
    )
    how = f"ended with exit status {run.status}" if run.status else "reports a failure"
    return replace(
        as_allowed(config, found[0]) if found else Cause("", Kind.TEST_STEP),
        easyconfig=run.blames[0] if build.sync else "",
        story=f"`{run.script}` {how}{f' for {names(run.blames)}' if build.sync else ''}.",
        next_step="" if output else "Its output is not shown, since it tests licensed software.",
    )


def _of_dependent(
    config: Config, build: Build, job: Job, module: str, dependent: Dependent, is_explained: bool
) -> Cause:
    output = output_in(job, dependent.logs)
    places = Places(job.directory.resolve())
    found = (
        causes.causes(output, places, was_killed=dependent.has_hung)
        if output and is_explained
        else []
    )
    cause = as_allowed(config, found[-1]) if found else Cause("", None)
    does, file = (
        "hangs" if dependent.has_hung else "fails",
        short_name(dependent.easyconfig) + ".eb",
    )
    lead = f"To rebuild it too{', in a pull request' * bool(build.sync)},"
    next_step = (
        f"{lead} list it in an easystack like this: `- {file}: {{options: {{rebuild: true}}}}`"
        if build.staging and build.staging.has_easystacks
        else f"{lead} add or change `{file}`. A new comment line in that file is enough."
    )
    return Cause(
        dependent.blames[0],
        Kind.DEPENDENT,
        cause.line,
        tuple(Excerpt(f"{module}: {each.title}", each.text) for each in cause.excerpts[:1]),
        story=f"The installed `{short_name(module)}` breaks with the new "
        f"{names(dependent.blames)}. Its sanity check {does} now, but passes on the live stack.",
        next_step=next_step,
    )


def _description(job: Job, results: Results) -> str:
    for run in islice(results.runs, 1):
        verdict = output_in(job, run.logs) and read_result(
            job.directory / LOGS / run.logs / "verdict"
        )
        if verdict and len(status_table.cell(verdict.description)) <= _MAX_DESCRIPTION:
            return verdict.description
    return ""
