"""A sync installs what is built as it goes, in dependency order, whatever else fails."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from tasks.bot import Bot, Queue
from tasks.builder.blocking import block_dependents
from tasks.builder.finish import artefact_name
from tasks.deploy.install import installer, tarball_for, why
from tasks.deploy.record import record
from tools.builder import sources, staged
from tools.builder.install import UnfinishedError
from tools.builder.staged import StagedBuild, StaleError
from tools.common.errors import BotError
from tools.common.log_lines import about
from tools.easybuild.software import split
from tools.model import Build, Cause, Deploy, Installation, Kind, Origin

log = logging.getLogger(__name__)

# Each batch holds the stack's lock, for which a pull request's label may be waiting.
_MOST_AT_ONCE = 50
_AFTER_INTERRUPTION_S = 3


def install_queue(bot: Bot) -> Queue:
    turns: dict[int, float] = {}

    def due() -> Mapping[Origin, int]:
        """The targets of a branch take turns."""
        waiting = bot.store.builds.with_something_to_install(bot.config().easybuild.install)
        return {waiting[each]: each for each in sorted(waiting, key=lambda e: -turns.get(e, 0))}

    def work(build_id: int) -> None:
        turns[build_id] = time.time()
        build = bot.store.builds.get(build_id)
        with about(build):
            _install_next(bot, build)
        bot.store.builds.wake(build_id)

    return Queue(due, work)


def _install_next(bot: Bot, build: Build) -> None:
    installs = bot.config().easybuild.install
    batch = _ready(bot, build, _MOST_AT_ONCE if installs else None)
    install = partial(_install if installs else _pack, bot, build)
    try:
        if batch:
            install(batch)
    except UnfinishedError as error:
        log.warning("%s", error)
        time.sleep(_AFTER_INTERRUPTION_S)
    except (BotError, OSError) as error:
        if len(batch) == 1 or not installs:
            _refuse(bot, build, batch, error)
            return
        # One of them is at fault, and must not stop the others.
        for _ in batch:
            _install_one(bot, build)


def _install_one(bot: Bot, build: Build) -> None:
    if batch := _ready(bot, build, 1):
        try:
            _install(bot, build, batch)
        except UnfinishedError:
            return
        except (BotError, OSError) as error:
            _refuse(bot, build, batch, error)


def _ready(bot: Bot, build: Build, most: int | None) -> list[Installation]:
    """It also blocks what was built on top of one that could not be installed."""
    store, ready = bot.store.installations, {}
    for each in store.of(build.id, "built", "reused")[:most]:
        others = (name for name in each.needs if name not in ready)
        needs = [one for one in store.named(build.id, others) if one.stage != "installed"]
        if lost := next((one for one in needs if not (one.is_open or one.is_staged)), None):
            each.stage = "blocked"
            each.blocked_by = lost.blocked_by or (lost.software or split(lost.easyconfig)).name
            with bot.store.transaction():
                store.save([each])
                block_dependents(bot, build, [each])
        elif not needs:
            ready[each.easyconfig] = each
    if not ready:  # the end of a dependency's job is still to be read
        time.sleep(0.2)
    return list(ready.values())


def _install(bot: Bot, build: Build, batch: Sequence[Installation]) -> None:
    assert build.staging
    earlier = {name for each in batch for name in each.needs} - {e.easyconfig for e in batch}
    for each in bot.store.installations.named(build.id, earlier):
        if not staged.read(each).is_live():
            raise StaleError(f"What it was built against has changed since: `{each.module}`.")
    _keep_sources(bot, build, batch)
    installer(bot).install(StagedBuild(build.id, build.staging, batch), build.owner)
    record(bot, build, "install", build.owner, [each.module for each in batch])


def _pack(bot: Bot, build: Build, batch: Sequence[Installation]) -> None:
    """For a stack that the bot only reads, it comes here once, when all jobs are over."""
    assert build.staging
    tarball = tarball_for(bot.config(), build, artefact_name(bot.config(), build))
    _keep_sources(bot, build, batch)
    everything = StagedBuild(build.id, build.staging, batch)
    installer(bot).install(everything, build.owner, tarball, only_packs=True)
    record(bot, build, "pack", build.owner, [each.module for each in batch], tarball=tarball.path)


def _keep_sources(bot: Bot, build: Build, batch: Sequence[Installation]) -> None:
    try:
        for each in batch:
            sources.keep(staged.read(each))
    except OSError as error:
        with bot.store.builds.edit(build.id) as build:
            if not build.problem_in("sources"):
                build.deploys.append(Deploy("sources", time.time(), problem=why(error)))


def _refuse(
    bot: Bot, build: Build, batch: Sequence[Installation], error: BotError | OSError
) -> None:
    log.warning("not installed: %s", error)
    # A hint would speak of the label.
    message = error.message if isinstance(error, BotError) else why(error)
    kind = Kind.REPLACED if isinstance(error, StaleError) else Kind.SITE
    cause = Cause("", kind, story=f"it was built, but not installed. {message}")
    for each in batch:
        each.stage, each.cause = "failed", replace(cause, easyconfig=each.easyconfig)
    with bot.store.transaction():
        bot.store.installations.save(batch)
        block_dependents(bot, build, batch)
