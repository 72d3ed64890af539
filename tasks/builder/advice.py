"""Advice for a whole graph, from what each of its jobs got."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tasks.analysis.overall import cost, shared_advice
from tasks.jobs.next_step import causes_of_advice, how_to_ask
from tools.comments.commands import command_for
from tools.comments.easyconfigs import names
from tools.common import units
from tools.config.model import Config
from tools.model import Advice, Build, Job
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
        _Advised(job, job.report.usage, job.report.advice)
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
        yield "With `[sizing] mode = apply`, each easyconfig gets its own memory and time."

    left = [(each, [a for a in each.advice if _name_of(a) not in covered]) for each in ran]
    ranked = sorted((pair for pair in left if pair[1]), key=lambda pair: -cost(pair[0].usage))
    for each, advice in ranked[:_MAX_JOBS]:
        yield f"{names(each.job.work.easyconfigs)}: {' '.join(one.text for one in advice)}"
        if own := causes_of_advice(each.job, advice):
            yield how_to_ask(config, build, each.job, own, command="")
    if more := len(ranked[_MAX_JOBS:]):
        yield f"The dashboard has advice on {units.count(more, 'more job')}."


def _name_of(advice: Advice) -> str:
    return advice.option.partition("=")[0]
