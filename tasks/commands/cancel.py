"""`bot: cancel`."""

from functools import partial

from tasks.bot import Bot
from tasks.builds.cancel import can_be_cancelled, cancel_builds
from tasks.commands.choosing import chosen_builds
from tasks.commands.request import NO_SUCH_BUILD, Commit, Request, command
from tasks.site.targets import passes_filters
from tools.comments.commands import CommandLine, find_commands, parse_arguments
from tools.comments.markdown import code
from tools.config.values import is_listed
from tools.forge.events import Commented
from tools.model import Build, Cancel, Target
from tools.store.inbox import Outcome

START_BUILDS = ("build", "retry")


@command("cancel", needs_build_permission=True)
def cancel(bot: Bot, request: Request) -> Commit:
    """Stop this pull request's unfinished builds, or with `jobid:N` a job that you started."""
    return partial(_cancel, bot, request)


def is_cancelled_already(bot: Bot, request: Request, target: Target) -> bool:
    """Whether a later `bot: cancel`, which did not wait for this command, covers the target."""
    for later in bot.store.inbox.ahead_of_their_turn(request.received):
        if isinstance(later.event, Commented) and later.event.at >= request.comment.at:
            outcomes = bot.store.inbox.outcomes(later)
            for line in find_commands(later.event.body):
                is_done = line.number in outcomes and outcomes[line.number].kind == "answered"
                if is_done and line.name == cancel.name and _covers(bot, request, line, target):
                    return True
    return False


def _covers(bot: Bot, request: Request, later: CommandLine, target: Target) -> bool:
    arguments = parse_arguments(later)
    if not arguments.jobid:
        return passes_filters(target, arguments)
    # An earlier `retry` must not take that job for one that had been cancelled before.
    named = chosen_builds(bot, bot.store.builds.of(request.pr), arguments)
    return request.line.name == "retry" and any(b.target == target and b.cancel for b in named)


def _cancel(bot: Bot, request: Request) -> Outcome:
    sender, arguments = request.comment.sender, request.arguments
    # A cancel that comes late was not meant for what has been asked for since.
    earlier = (b for b in bot.store.builds.of(request.pr) if b.asked_at <= request.comment.at)
    builds = chosen_builds(bot, earlier, arguments)
    chosen = [
        b
        for b in builds
        if can_be_cancelled(b) and (is_listed(sender, [b.owner]) or not arguments.jobid)
    ]
    cancel_builds(bot, chosen, Cancel(sender))
    names = ", ".join(_name(bot, each) for each in chosen)
    told = [f"Cancelled {names}. Start again with `bot: retry`."] if chosen else []
    if not arguments.jobid and _overtakes_a_build(bot, request):
        which = " for these targets" if arguments.has_filters else ""
        told.append(f"An earlier command is still being handled. It will start no job{which}.")
        told.append("Send it again if you still want those builds.")
    objections = [_why_not(bot, b) for b in builds if arguments.jobid and b not in chosen]
    if told or objections:
        return Outcome("answered" if told else "refused", " ".join(told + objections))
    if not builds and arguments.has_filters:
        return NO_SUCH_BUILD
    return Outcome("answered", "Nothing to cancel. `bot: status` lists earlier builds.")


def _overtakes_a_build(bot: Bot, request: Request) -> bool:
    return any(
        line.name in START_BUILDS and line.number not in bot.store.inbox.outcomes(earlier)
        for earlier in bot.store.inbox.waiting_before(request.received)
        if isinstance(earlier.event, Commented) and earlier.event.at <= request.comment.at
        if is_listed(earlier.event.sender, bot.config().build_permission)
        for line in find_commands(earlier.event.body)
    )


def _name(bot: Bot, build: Build) -> str:
    job = bot.store.jobs.first_of(build.id).name
    return code(str(build.target)) + (job and f" (job {code(job)})")


def _why_not(bot: Bot, build: Build) -> str:
    job = f"Job {code(bot.store.jobs.first_of(build.id).name)}"
    if not can_be_cancelled(build):
        return f"{job} has ended or been cancelled already."
    owner = code(build.owner) if build.owner else "someone else"
    return f"{job} was started by {owner}; `bot: cancel` without `jobid:` stops all builds."
