"""Write down that a build has gone into its stack."""

import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from tasks.bot import Bot
from tools.builder import mounted, staged
from tools.model import Build, Deploy, FollowUp, Installation, Live, LogEntry

log = logging.getLogger(__name__)


def record(bot: Bot, build: Build, step: Literal["install", "pack"], by: str) -> None:
    """Only the first call for a build changes anything."""
    staging = build.staging
    assert staging
    if bot.store.builds.get(build.id).is_deployed(step):
        return
    roots = [staging.roots[kind] for kind in ("software", "modules") if staging.roots]
    mounted.remember(bot.store.directory, staging.installpath, roots, build.target.accelerator)
    installations, live = bot.store.installations.of(build.id), Live(time.time(), by)
    entries = [_entry(build, each, step, live) for each in installations]
    for each in installations if step == "install" else ():
        each.live = live
    with bot.store.builds.edit(build.id) as build:
        if build.is_deployed(step):
            return
        bot.store.installations.save(installations)
        bot.store.stack_log.add(entries)
        if bot.config().easybuild.after_install:
            bot.store.follow_ups.add(_follow_up(build, installations))
        build.deploys.append(Deploy(step, live.at, by))
        bot.show(build)
        bot.show_status(build)
    log.info("%s: %sed for %s", build, step, staging.installpath)


def _entry(
    build: Build, installation: Installation, action: Literal["install", "pack"], live: Live
) -> LogEntry:
    assert build.staging and build.source
    entry = LogEntry(
        live.at,
        action,
        build.staging.installpath.resolve(),
        installation.module,
        installation.easyconfig,
        build.target,
        build.origin,
        build.source.head_sha,
        build.id,
        requested_by=build.owner,
        approved_by=live.by,
    )
    # An installation that was interrupted can be finished without its staged files.
    with suppress(staged.StaleError):
        changes = staged.read(installation).changes
        entry.inputs, entry.states = changes.inputs, changes.after
    return entry


def _follow_up(build: Build, installations: list[Installation]) -> FollowUp:
    staging = build.staging
    assert staging and build.report
    modules = staging.roots.get("modules") or staging.installpath / "modules"
    return FollowUp(
        build.id,
        build.target,
        staging.installpath,
        Path(modules, staging.modules_suffix if staging.roots else "all"),
        tuple(each.module for each in installations),
        str(build.directory / build.artefact) if build.report.checksums else "",
    )
