"""`bot: profile`."""

from tasks.bot import Bot
from tasks.commands.request import NO_SUCH_BUILD, Request, command
from tasks.pipeline.measure import digest_of
from tasks.pipeline.targets import chosen_builds
from tools.comments.markdown import code, prose
from tools.comments.outcome import doing
from tools.comments.report import easyconfig_table
from tools.common import units
from tools.model import Build, State
from tools.slurm.record import JobRecord
from tools.store.inbox import Outcome

_MAX_JOBS = 5


@command("profile")
def profile(bot: Bot, request: Request) -> Outcome:
    """Post the charts so far of this pull request's running jobs, or of `jobid:N`."""
    builds = chosen_builds(bot.store.builds.of(request.pr), request.arguments)
    if not builds and request.arguments.has_filters:
        return NO_SUCH_BUILD
    wanted = request.arguments.jobid
    parts = (bot.store.builds.get(each) for b in builds if b.plan for each in b.plan.open_parts)
    named = [part for part in parts if part.job and (not wanted or part.job_name in wanted)]
    running = [build for build in (*builds, *named) if build.state is State.RUNNING]
    if not running:
        return Outcome(
            "answered", "No such job is running. A finished job's comment has its charts."
        )
    told = [_so_far(bot, build) for build in running[:_MAX_JOBS]]
    if len(running) > _MAX_JOBS:
        told.append(f"These are {_MAX_JOBS} of {len(running)} jobs. Name others with `jobid:N`.")
    return Outcome("answered", "\n\n".join(told))


def _so_far(bot: Bot, build: Build) -> str:
    title = f"**Job {code(build.job_name)}** for {code(str(build.target))}"
    if build.profiler == "off":
        return f"{title} is not being profiled."
    if build.profiler == "slurm":
        return (
            f"{title} is profiled by Slurm, whose profile can be read only when the job has ended."
        )
    digest = digest_of(build, build.record or JobRecord(""))
    if digest is None or digest.profile.too_short:
        return f"{title} has too few samples yet."
    now = f", and is now {doing(at.easyconfig, at.step)}" if (at := digest.position) else ""
    facts = f"has run for {units.duration(digest.profile.duration_s)}, used up to "
    facts += f"{units.size(digest.profile.peak_rss_bytes)}{now}."
    charts = digest.charts.strip() if bot.config().profiling.plots != "off" else ""
    parts = [
        f"{title} {prose(facts)}",
        easyconfig_table(digest.easyconfigs, {}, "under way"),
        charts,
    ]
    return "\n\n".join(filter(None, parts))
