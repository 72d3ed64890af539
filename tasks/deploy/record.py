"""Write down what has gone into a stack, or has been taken back. Each can be repeated."""

import logging
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from tasks.bot import Bot
from tools.builder import mounted, staged
from tools.model import Build, Deploy, FollowUp, Installation, Live, LogEntry, Undo

log = logging.getLogger(__name__)

Step = Literal["install", "pack"]


def record(
    bot: Bot,
    build: Build,
    step: Step,
    by: str,
    modules: Collection[str] | None = None,
    undos: Mapping[str, Undo] | None = None,
    tarball: Path | None = None,
) -> None:
    """A sync names the `modules` of each batch. Any other build goes in as a whole."""
    staging = build.staging
    assert staging
    roots = [staging.roots[kind] for kind in ("software", "modules") if staging.roots]
    mounted.remember(bot.store.directory, staging.installpath, roots, build.target.accelerator)
    live, store = Live(time.time(), by), bot.store.installations
    by_id = {
        each.id: _entry(build, each, step, live, undos or {})
        for each in store.of(build.id, "built", "reused")
        if not build.sync or each.module in (modules or ())
    }
    with bot.store.builds.edit(build.id) as build:
        # Once more, since the end of a job may have changed them meanwhile.
        installations = [e for e in map(store.get, by_id) if e.stage in ("built", "reused")]
        if not installations or (build.is_deployed(step) and not build.sync):
            return
        for each in installations:
            each.live = live if step == "install" else None
            if build.sync:
                each.stage = "installed" if step == "install" else "packed"
        store.save(installations)
        entries = [by_id[each.id] for each in installations]
        for entry in entries if build.sync and step == "install" else ():
            bot.store.stack_views.mark(entry.stack, entry.module, "installed")
        entries = [each for each in entries if not _is_logged(bot, each)]
        bot.store.stack_log.add(entries)
        if build.report and build.report.checksums:
            tarball = build.directory / build.artefact
        _follow_up(bot, entries, staging.installpath, tarball)
        if not build.is_deployed(step):
            build.deploys.append(Deploy(step, live.at, by))
        bot.show(build)
        bot.show_status(build)
    log.info("%s: %sed %d for %s", build, step, len(entries), staging.installpath)


def _is_logged(bot: Bot, entry: LogEntry) -> bool:
    """Another build may have installed the same staged files. Only its entry can undo that."""
    if entry.action != "install" or entry.undo or not entry.states:
        return False
    last = bot.store.stack_log.installation_of(entry.stack, entry.module)
    return last is not None and (last.action, last.states) == ("install", entry.states)


def record_rollback(bot: Bot, build: Build, entry_id: int, by: str) -> None:
    assert build.staging
    with bot.store.transaction():
        if not (entry := bot.store.stack_log.if_current(entry_id)):
            return
        now = time.time()
        undone = replace(
            entry, at=now, action="rollback", requested_by=by, approved_by=by, undo=None
        )
        bot.store.stack_log.add_rollback(undone, entry)
        state: Literal["outdated", "missing"] = "outdated" if entry.replaces else "missing"
        bot.store.stack_views.mark(entry.stack, entry.module, state, "it was rolled back")
        _follow_up(bot, [entry], build.staging.installpath, None)
        with bot.store.builds.edit(build.id) as build:
            build.deploys.append(Deploy("rollback", now, by, module=entry.module))
            bot.show(build)
            bot.show_status(build)
    log.info("%s: rolled back in %s for %s", entry.module, entry.stack, by)


def _entry(
    build: Build, installation: Installation, action: Step, live: Live, undos: Mapping[str, Undo]
) -> LogEntry:
    staging = build.staging
    assert staging and build.source
    modules = staging.roots.get("modules") or staging.installpath / "modules"
    entry = LogEntry(
        live.at,
        action,
        staging.installpath.resolve(),
        Path(modules, staging.modules_suffix if staging.roots else "all"),
        installation.module,
        installation.easyconfig,
        build.target,
        build.origin,
        build.source.head_sha,
        build.id,
        requested_by=build.owner,
        approved_by=live.by,
        merged_pull=build.sync.pull if build.sync else None,
        is_dependency=installation.reason == "dependency",
        replaces=installation.replaces,
        undo=undos.get(installation.module),
    )
    # An installation that was interrupted can be finished without its staged files.
    with suppress(staged.StaleError):
        changes = staged.read(installation).changes
        entry.inputs, entry.states = changes.inputs, changes.after
    return entry


def _follow_up(
    bot: Bot, entries: Sequence[LogEntry], installpath: Path, tarball: Path | None
) -> None:
    if bot.config().easybuild.after_install and entries:
        first, modules = entries[0], tuple(each.module for each in entries)
        bot.store.follow_ups.add(
            FollowUp(
                first.build_id,
                first.target,
                installpath,
                first.modulepath,
                modules,
                str(tarball or ""),
            )
        )
