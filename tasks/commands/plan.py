"""`bot: plan`."""

import tempfile
from dataclasses import replace
from pathlib import Path

from tasks.bot import Bot
from tasks.commands.build import new_builds, wanted_builds
from tasks.commands.request import Answer, Request, command
from tasks.failures import explain
from tasks.pipeline.prepare import prepare
from tools.comments.markdown import code, prose
from tools.comments.report import easyconfig_names, options_table, sizing_note
from tools.common.errors import BotError, TemporaryError
from tools.model import Build


@command("plan", needs_build_permission=True)
def plan(bot: Bot, request: Request) -> Answer:
    """Show what `bot: build` with the same arguments would submit, and why. Submits nothing."""
    wanted = wanted_builds(bot, request)
    if isinstance(wanted, Answer):
        return wanted
    builds = new_builds(bot, request, wanted)
    first = builds[0]
    assert first.source
    parts = [
        f"Nothing was submitted. This is what {code(first.source.head_sha[:8])} would get.",
        easyconfig_names(first.easyconfigs) or "No easyconfig is new or changed.",
        *(f"⚠️ {prose(warning)}" for warning in first.warnings),
        *(_plan_of(bot, build) for build in builds),
    ]
    return Answer("answered", "\n\n".join(parts))


def _plan_of(bot: Bot, build: Build) -> str:
    title = f"**{code(str(build.target))} on {code(build.target.node_type)}**"
    inside = build.directory.relative_to(bot.config().buildenv.jobs_base_dir)
    try:
        with tempfile.TemporaryDirectory(dir=bot.store.directory, prefix="plan-") as scratch:
            prepared = prepare(bot, replace(build, directory=Path(scratch, inside)))
    except TemporaryError:
        raise
    except BotError as error:
        return f"{title} would get no job.\n\n{explain(bot.config(), error)}"
    parts = [title, options_table(prepared.options)]
    if prepared.sizing:
        parts.append(sizing_note(prepared.sizing, prepared.options, is_open=True))
    return "\n\n".join(parts)
