"""The builds that one comment has asked for. They share their replies."""

from tasks.bot import Bot
from tools.comments.markdown import code
from tools.jobdir.job_links import event_directory
from tools.model import Build, Job


def of_same_comment(bot: Bot, build: Build, first_job: Job) -> list[tuple[Build, Job]]:
    """Each with its first job; the build itself too. A later attempt stands alone."""
    if first_job.attempt:
        return [(build, first_job)]
    pairs = (
        (each, bot.store.jobs.first_of(each.id)) for each in bot.store.builds.of_same_command(build)
    )
    return [(each, job) for each, job in pairs if not job.attempt]


def topic_of(build: Build, job: Job) -> str:
    return build.token if job.attempt else event_directory(build).name


def target_names(builds: list[Build]) -> str:
    names = ", ".join(f"{code(str(b.target))} on {code(b.target.node_type)}" for b in builds)
    return f"{len(builds)} targets: {names}" if builds[1:] else names
