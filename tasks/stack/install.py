"""A sync installs what is built as it goes, in dependency order, whatever else fails."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tasks import failures
from tasks.bot import Bot, Queue
from tasks.builder.blocking import block, block_dependents
from tasks.builder.finish import artefact_name
from tasks.deploy.install import installer, tarball_for, why
from tasks.deploy.record import record
from tools.builder import sources, staged
from tools.builder.install import UnfinishedError
from tools.builder.staged import StagedBuild, StaleError
from tools.common.errors import BotError
from tools.common.log_lines import about
from tools.model import Build, Cause, Deploy, Installation, Kind, Origin

log = logging.getLogger(__name__)

# Each batch holds the stack's lock, for which a pull request's label may be waiting.
_MOST_AT_ONCE = 50
_AFTER_INTERRUPTION_S = 3


def install_queue(bot: Bot) -> Queue:
    turns: dict[int, float] = {}

    def due() -> Mapping[Origin, int]:
        """The targets of a branch take turns."""
        installs = bot.config().easybuild.install
        waiting = bot.store.builds.with_something_to_install(installs)
        # A failure may yet be tried again at its job's end, and there is only one tarball.
        waiting = {n: waiting[n] for n in waiting if installs or not bot.store.jobs.open_ids(n)}
        return {waiting[each]: each for each in sorted(waiting, key=lambda e: -turns.get(e, 0))}

    def work(build_id: int) -> None:
        turns[build_id] = time.time()
        build = bot.store.builds.get(build_id)
        with about(build):
            try:
                _install_next(bot, build)
            except UnfinishedError:  # the log and /healthz have it
                time.sleep(_AFTER_INTERRUPTION_S)
        bot.store.builds.wake(build_id)

    return Queue(due, work)


def _install_next(bot: Bot, build: Build) -> None:
    assert build.staging
    # First, since what a crash has left half installed must be neither chosen nor refused.
    installer(bot).finish_interrupted_of(StagedBuild(build.id, build.staging, ()))
    installs = bot.config().easybuild.install
    if not (batch := _ready(bot, build, _MOST_AT_ONCE if installs else None)):
        time.sleep(0.2)  # the end of a dependency's job is still to be read
        return
    error = _try(_install if installs else _pack, bot, build, batch)
    if error and (len(batch) == 1 or not installs):
        _refuse(bot, build, batch, error)
    elif error:
        # One of them is at fault, and must not stop the others.
        for _ in batch:
            if bot.store.builds.get(build.id).cancel or not (one := _ready(bot, build, 1)):
                return
            if error := _try(_install, bot, build, one):
                _refuse(bot, build, one, error)


def _try(
    step: Callable[[Bot, Build, Sequence[Installation]], None],
    bot: Bot,
    build: Build,
    batch: Sequence[Installation],
) -> BotError | None:
    try:
        step(bot, build, batch)
    except UnfinishedError:
        raise
    except BotError as error:
        return error
    except Exception as error:  # otherwise, the sync would never end
        return failures.logged(build, error)
    return None


def _ready(bot: Bot, build: Build, most: int | None) -> list[Installation]:
    """It also blocks what was built on top of one that could not be installed."""
    store = bot.store.installations
    ready: dict[str, Installation] = {}
    for each in store.to_install(build.id):
        if len(ready) == most:
            break
        others = store.named(build.id, (name for name in each.needs if name not in ready))
        needs = [one for one in others if one.stage not in ("installed", "packed")]
        if lost := next((one for one in needs if not (one.is_open or one.is_staged)), None):
            block(each, lost)
            with bot.store.transaction():
                store.save([each])
                block_dependents(bot, build, [each])
        elif not needs:
            ready[each.easyconfig] = each
    return list(ready.values())


def _install(bot: Bot, build: Build, batch: Sequence[Installation]) -> None:
    assert build.staging
    earlier = {name for each in batch for name in each.needs} - {e.easyconfig for e in batch}
    needs = bot.store.installations.named(build.id, earlier)
    _keep_sources(bot, build, batch)
    installer(bot).install(StagedBuild(build.id, build.staging, batch), build.owner, needs=needs)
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


def _refuse(bot: Bot, build: Build, batch: Sequence[Installation], error: BotError) -> None:
    log.warning("not installed: %s", error)
    kind = Kind.REPLACED if isinstance(error, StaleError) else Kind.SITE
    # Its hint would speak of the label.
    cause = Cause("", kind, story=f"it was built, but not installed. {error.message}")
    with bot.store.transaction():
        now = (bot.store.installations.get(each.id) for each in batch)
        left = [each for each in now if each.stage in ("built", "reused")]
        for each in left:
            each.stage, each.cause = "failed", replace(cause, easyconfig=each.easyconfig)
        bot.store.installations.save(left)
        block_dependents(bot, build, left)
