"""Advice for a whole graph, from what each of its jobs got."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tasks.analysis.overall import cost, shared_advice
from tasks.jobs.cores import decides_cores, overruling_options, sized_cores
from tasks.jobs.next_step import causes_of_advice, how_to_ask
from tools.comments.commands import command_for
from tools.comments.easyconfigs import names
from tools.common import units
from tools.common.text import first_of
from tools.config.model import Config
from tools.model import Advice, Build, Job
from tools.model.cores import FewerCores
from tools.slurm.cores import CORE_OPTIONS
from tools.slurm.ending import Ending
from tools.slurm.record import JobRecord

_MAX_JOBS = 3


@dataclass(frozen=True)
class _Advised:
    job: Job
    usage: JobRecord
    advice: Sequence[Advice]
    ending: Ending | None = None


def advice_on_graph(config: Config, build: Build, jobs: Sequence[Job]) -> Iterator[str]:
    """First what holds for all its jobs, and then rules for the few that matter most."""
    ran = [
        _Advised(job, job.report.usage, _not_left_to_sizing(config, build, job))
        for job in jobs
        if job.report and job.report.usage and job.report.usage.elapsed_s
        if not job.work.only_surveys
    ]
    # One request suits them all only if they had the same, and if it is known what each needs.
    grants = {(each.usage.cpus, each.usage.memory_bytes, each.usage.time_limit_s) for each in ran}
    is_alike = len(grants) == 1 and all(each.job.succeeded for each in ran)
    shared = list(shared_advice(ran)) if is_alike else []
    causes: dict[str, str | None] = {}
    for neediest, one in shared:
        causes |= causes_of_advice(neediest.job, [one])
        yield one.text
    if causes:
        yield how_to_ask(config, build, ran[0].job, causes, command_for(build.target))
    covered = {_name_of(one) for _, one in shared}
    if ran[1:] and config.sizing.mode != "apply" and covered & {"--mem", "--time"}:
        yield "With `[sizing] mode = apply`, each easyconfig gets its own memory, time and cores."

    # No rule applies to the tests alone.
    building = [each for each in ran if not each.job.work.tests]
    left = [(each, [a for a in each.advice if _name_of(a) not in covered]) for each in building]
    ranked = sorted((pair for pair in left if pair[1]), key=lambda pair: -cost(pair[0].usage))
    for each, advice in ranked[:_MAX_JOBS]:
        yield f"{names(each.job.work.easyconfigs)}: {' '.join(one.text for one in advice)}"
        if own := causes_of_advice(each.job, advice):
            yield how_to_ask(config, build, each.job, own, command="")
    if more := len(ranked[_MAX_JOBS:]):
        yield f"The dashboard has advice on {units.count(more, 'more job')}."
    yield from _on_sized_cores(config, ran)


def _on_sized_cores(config: Config, ran: Sequence[_Advised]) -> Iterator[str]:
    """A graph's comment does not show the options of each job."""
    by_cost = sorted(ran, key=lambda each: -(each.usage.elapsed_s or 0))
    sized = [(each.job, fewer) for each in by_cost if (fewer := _fewer_cores(config, each.job))]
    if not sized:
        return
    told = [
        f"{names(job.work.easyconfigs)} ({fewer.count} of {fewer.instead_of})"
        for job, fewer in sized[:_MAX_JOBS]
    ]
    listed = first_of(told, _MAX_JOBS, len(sized))
    why = "Earlier builds show that this hardly delays the whole build."
    if config.sizing.mode == "apply":
        yield f"Sizing chose fewer cores for {listed}. {why}"
    else:
        yield f"Sizing suggests fewer cores for {listed}. {why}"
        yield "An admin can turn that on with `[sizing] mode = apply`."


def _fewer_cores(config: Config, job: Job) -> FewerCores | None:
    """What the job got, or a suggestion that the job itself has not disproved."""
    is_applied = config.sizing.mode == "apply"
    holds = sized_cores(job.options) if is_applied else not job.needed_more_cores
    return job.setup.sizing.cores if job.setup.sizing and job.succeeded and holds else None


def _not_left_to_sizing(config: Config, build: Build, job: Job) -> list[Advice]:
    """A rule would name other cores than sizing does, and keep them for every later version."""
    assert job.report
    is_left = bool(_fewer_cores(config, job))
    if config.sizing.mode == "apply" and not job.work.is_parallel:
        is_left = not decides_cores(overruling_options(config, build, job))
    return [one for one in job.report.advice if not (is_left and _name_of(one)[2:] in CORE_OPTIONS)]


def _name_of(advice: Advice) -> str:
    return advice.option.partition("=")[0]
