"""`bot: cancel`."""

from tasks.bot import Bot
from tasks.commands.request import NO_SUCH_BUILD, Answer, Request, command
from tasks.legacy.adopt import adopt_jobs_of
from tasks.pipeline.cancel import can_be_cancelled
from tasks.pipeline.targets import chosen_builds
from tools.comments.markdown import code
from tools.model import Build


@command("cancel", needs_build_permission=True)
def cancel(bot: Bot, request: Request) -> Answer:
    """Stop this pull request's unfinished builds, or with `jobid:N` a job that you started."""
    sender, arguments = request.comment.sender, request.arguments
    adopt_jobs_of(bot, request.pr)
    # A cancel that comes late was not meant for what has been asked for since.
    earlier = (b for b in bot.store.builds.of(request.pr) if b.asked_at <= request.comment.at)
    builds = chosen_builds(earlier, arguments)
    if not builds and arguments.has_filters:
        return NO_SUCH_BUILD
    chosen = [
        b for b in builds if can_be_cancelled(b) and (b.owner == sender or not arguments.jobid)
    ]
    objections = [_why_not(b) for b in builds if arguments.jobid and b not in chosen]
    if chosen:
        listed = ", ".join(map(_name, chosen))
        done = f"Cancelled {listed}. Start again with `bot: retry`."
        return Answer("answered", " ".join([done, *objections]), cancelled=chosen)
    if objections:
        return Answer("refused", " ".join(objections))
    return Answer("answered", "Nothing to cancel. `bot: status` lists earlier builds.")


def _name(build: Build) -> str:
    return code(str(build.target)) + (f" (job {code(build.job_name)})" if build.job else "")


def _why_not(build: Build) -> str:
    job = f"Job {code(build.job_name)}"
    if not can_be_cancelled(build):
        return f"{job} has ended or been cancelled already."
    owner = code(build.owner) if build.owner else "someone else"
    return f"{job} was started by {owner}; `bot: cancel` alone stops all builds."
