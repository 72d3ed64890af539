"""`bot: plan`."""

import tempfile
from collections import defaultdict
from pathlib import Path

from tasks.bot import Bot
from tasks.builder.jobs import max_jobs
from tasks.builder.start import NothingToBuildError, check_buildable, entries_of
from tasks.builds.prepare import check_out, for_scripts
from tasks.commands.build import NOTHING_MISSING, new_builds, wanted_builds
from tasks.commands.request import Request, command
from tasks.failures import explain
from tasks.jobs.options import all_options
from tools.comments.easyconfigs import names
from tools.comments.estimate import build_list, changed_names, picture, total
from tools.comments.markdown import code, problem, prose
from tools.comments.options import options_table, sizing_note
from tools.common.errors import BotError, TemporaryError
from tools.common.text import first_of
from tools.easybuild.touched import Touched
from tools.hook.run import HookTimeoutError, give_up_on_hanging_hook
from tools.model import Build, Estimate, Job
from tools.store.inbox import Outcome

_MAX_LISTED_CHARACTERS = 20_000
_MAX_NAMED = 3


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
        changed = prose(changed_names(build.change)) or "No easyconfig is new or changed."
        shared = (
            changed,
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
    how = "" if checkout.script else _own_builder(bot, build, checkout.estimate)
    parts = [title, *filter(None, [listing, how]), options_table(options)]
    if checkout.sizing:
        parts.append(sizing_note(checkout.sizing, options, is_open=True))
    return "\n\n".join(parts)


def _own_builder(bot: Bot, build: Build, estimate: Estimate) -> str:
    entries = entries_of(bot, build)
    parts = [f"⚠️ {prose(each)}" for each in entries.warnings]
    try:
        check_buildable(bot, build, entries)
    except NothingToBuildError as error:
        return "\n\n".join([*parts, f"✅ There would be nothing to build. {problem(error)}"])
    except BotError as error:
        return "\n\n".join([*parts, f"❌ It would get no job. {problem(error)}"])
    if estimate.installed:
        parts.append(prose(f"Left out, since the stack has them: {names(estimate.installed)}."))
    how = (
        "side by side, in one job."
        if max_jobs(bot) == 1
        else "as a graph of jobs. These are the options for all of it together; rules and sizing "
        "use each job's own easyconfigs."
    )
    parts += [_guesses(entries.touched), f"The bot's own builder would build what is missing {how}"]
    return "\n\n".join(parts)


def _guesses(touched: Touched) -> str:
    text = "This plan guesses that what the base branch needs is installed and up to date."
    files = (each.partition("#")[0] for each in (*touched.paths, *touched.deleted))
    if others := list(dict.fromkeys(each for each in files if not each.endswith(".eb"))):
        named = first_of(
            [code(each[:200]) for each in others[:_MAX_NAMED]], _MAX_NAMED, len(others)
        )
        text += f" It does not know what uses {named}, and so has to be rebuilt."
    return f"{text} The first job asks the node."
