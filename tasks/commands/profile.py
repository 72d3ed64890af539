"""`bot: profile`."""

from dataclasses import replace

from tasks.bot import Bot
from tasks.builds.profiles import profile_of_easyconfig
from tasks.commands.choosing import builds_with_jobs, named_easyconfig
from tasks.commands.request import NO_SUCH_BUILD, Request, command
from tasks.jobs.measure import profile_files
from tools.comments import easyconfigs
from tools.comments.job_comment import easyconfig_table
from tools.comments.markdown import code, prose
from tools.comments.outcome import doing
from tools.comments.view import MAX_ROWS
from tools.common import units
from tools.model import Build, Job, JobState
from tools.profile import mermaid, phases
from tools.profile.sources import ProfileFiles
from tools.store.inbox import Outcome

_MAX_JOBS = 5


@command("profile", example="bot: profile [EASYCONFIG] [jobid:N]")
def profile(bot: Bot, request: Request) -> Outcome:
    """Post the charts of one easyconfig or job, also after its end, or else of the running jobs."""
    arguments, builds = request.arguments, builds_with_jobs(bot, request)
    if not builds and arguments.has_filters:
        return NO_SUCH_BUILD
    if arguments.plain_words:
        build, name = named_easyconfig(bot, request, builds)
        job, files = profile_of_easyconfig(bot.config(), bot.store, build, name)
        title = f"**{code(easyconfigs.short_name(name))}** in job {code(job.name)}"
        return Outcome(
            "answered", _charts(bot, f"{title} for {code(str(build.target))}", job, files)
        )
    found = [
        (build, job) for build in builds[::-1] for job in _wanted_jobs(bot, build, arguments.jobid)
    ]
    if not found:
        hint = "`bot: profile NAME` plots one easyconfig, also after its end."
        return Outcome("answered", f"No such job is running. {hint}")
    told = [
        _charts(
            bot,
            f"**Job {code(job.name)}** for {code(str(build.target))}",
            job,
            profile_files(bot.config(), job),
        )
        for build, job in found[:_MAX_JOBS]
    ]
    if len(found) > _MAX_JOBS:
        told.append(f"These are {_MAX_JOBS} of {len(found)} jobs. Name others with `jobid:N`.")
    return Outcome("answered", "\n\n".join(told))


def _wanted_jobs(bot: Bot, build: Build, names: list[str]) -> list[Job]:
    """While a graph runs, the id of its first job stands for all that are running."""
    running = bot.store.jobs.open_of(build.id, [JobState.RUNNING])
    named = [
        job for name in names for job in bot.store.jobs.named(name) if job.build_id == build.id
    ]
    if running and all(job.directory == build.directory for job in named):
        return running
    return [job for job in named if job.report or job.state is JobState.RUNNING]


def _charts(bot: Bot, title: str, job: Job, files: ProfileFiles) -> str:
    is_running = job.report is None
    if job.setup.profiler == "off":
        return f"{title} {'is not being' if is_running else 'was not'} profiled."
    if job.setup.profiler == "slurm" and is_running:
        return (
            f"{title} is profiled by Slurm, whose profile can be read only when the job has ended."
        )
    profile = replace(files, is_brief=files.is_brief or is_running).read()
    if profile is None and not is_running:
        return f"{title} has no profile, or it was deleted."
    if profile is None or profile.too_short:
        return (
            f"{title} {'has too few samples yet' if is_running else 'was too brief to be sampled'}."
        )
    at = phases.last_position(profile) if is_running else None
    is_going_on = at or (is_running and not files.easyconfig)
    facts = f"{'has run' if is_going_on else 'ran'} for {units.duration(profile.duration_s)}"
    facts += f", used up to {units.size(profile.peak_rss_bytes)}"
    facts += f", and is now {doing(at.easyconfig, at.step)}." if at else "."
    table = easyconfigs.of_one_job(
        phases.by_easyconfig(profile), MAX_ROWS // _MAX_JOBS, is_running=is_running
    )
    charts = (
        mermaid.charts(profile, files.granted).strip()
        if bot.config().profiling.plots != "off"
        else ""
    )
    return "\n\n".join(filter(None, [f"{title} {prose(facts)}", easyconfig_table(table), charts]))
