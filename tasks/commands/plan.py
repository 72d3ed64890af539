"""`bot: plan`."""

import tempfile
from collections import defaultdict
from pathlib import Path

from tasks.bot import Bot
from tasks.builder.jobs import max_jobs
from tasks.builder.start import NothingToBuildError, buildable_changes
from tasks.builds.prepare import check_out, for_scripts
from tasks.commands.build import NOTHING_MISSING, new_builds, wanted_builds
from tasks.commands.request import Request, command
from tasks.failures import explain
from tasks.jobs.options import all_options
from tools.comments.estimate import build_list, changed_names, picture, total
from tools.comments.markdown import code, problem, prose
from tools.comments.options import options_table, sizing_note
from tools.common.errors import BotError, TemporaryError
from tools.hook.run import HookTimeoutError, give_up_on_hanging_hook
from tools.model import Build, Job
from tools.store.inbox import Outcome

_MAX_LISTED_CHARACTERS = 20_000


@command("plan", needs_build_permission=True)
def plan(bot: Bot, request: Request) -> Outcome:
    """Show what `bot: build` with the same arguments would submit, and why. Submits nothing."""
    wanted = wanted_builds(bot, request)
    if isinstance(wanted, Outcome):
        return wanted
    new = new_builds(bot, request, wanted)
    if not new:
        return Outcome("answered", NOTHING_MISSING)
    source = new[0][0].source
    assert source
    commit = code(source.head_sha[:8])
    parts = [f"Nothing was submitted. This is what {commit} would get."]
    # What several targets have in common is said once, above them.
    groups = defaultdict(list)
    for build, job in new:
        names = prose(changed_names(build.change)) or "No easyconfig is new or changed."
        shared = (
            names,
            *(f"⚠️ {prose(each)}" for each in build.change.warnings),
            picture(job.work.estimate.builds),
        )
        groups[shared].append(_plan_of(bot, request, build, job))
    parts += [part for shared, plans in groups.items() for part in (*shared, *plans) if part]
    return Outcome("answered", "\n\n".join(parts))


def _plan_of(bot: Bot, request: Request, build: Build, job: Job) -> str:
    title = f"**{code(str(build.target))} on {code(build.target.node_type)}**"
    inside = build.directory.relative_to(bot.config().buildenv.jobs_base_dir)
    timeouts: list[bool] = request.once("hook timeouts", list)
    try:
        give_up_on_hanging_hook(timeouts)
        with tempfile.TemporaryDirectory(dir=bot.store.directory, prefix="plan-") as scratch:
            build.directory = job.directory = Path(scratch, inside)
            checkout = check_out(bot, build, job)
            options = all_options(bot.config(), build.overrides, job, [], checkout.after_hook)
            if checkout.script:
                options = for_scripts(bot, build, job, checkout).options
    except TemporaryError:
        raise
    except BotError as error:
        timeouts.append(isinstance(error, HookTimeoutError))
        return f"{title} would get no job.\n\n{explain(bot.config(), error)}"
    timeouts.append(False)
    lists: list[str] = request.once("lists of builds", list)
    listing = build_list(checkout.estimate, build.change)
    if listing in lists or sum(map(len, lists)) > _MAX_LISTED_CHARACTERS:
        listing = prose(f"{total(checkout.estimate.builds)}.") if "<table" in listing else ""
    else:
        lists.append(listing)
    how = "" if checkout.script else _own_builder(bot, build)
    parts = [title, *filter(None, [listing, how]), options_table(options)]
    if checkout.sizing:
        parts.append(sizing_note(checkout.sizing, options, is_open=True))
    return "\n\n".join(parts)


def _own_builder(bot: Bot, build: Build) -> str:
    try:
        buildable_changes(bot, build)
    except TemporaryError:
        raise
    except NothingToBuildError as error:
        return f"✅ There would be nothing to build. {problem(error)}"
    except BotError as error:
        return f"❌ It would get no job. {problem(error)}"
    if max_jobs(bot) == 1:
        return "The bot's own builder would build what is missing side by side, in one job."
    return (
        "The bot's own builder would build what is missing as a graph of jobs. These are the "
        "options for all of it together; rules and sizing go by each job's own easyconfigs."
    )
