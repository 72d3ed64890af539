"""The label `bot:deploy` for builds by the bot's own builder: put them into the live stack."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from tasks.bot import Bot
from tasks.builder.finish import artefact_name
from tasks.deploy.rebuild import start_rebuild
from tasks.deploy.record import record, record_rollback
from tools.builder import sources, staged
from tools.builder.install import Installer, UnfinishedError, unfinished
from tools.builder.journal import Journal
from tools.builder.staged import StagedBuild, StaleError
from tools.builder.tarball import Tarball
from tools.comments.commands import command_for
from tools.comments.headline import REBUILDS
from tools.comments.markdown import code, prose
from tools.common.errors import BotError, as_bot_error
from tools.config.model import Config
from tools.config.repos import read_repositories
from tools.model import Build, Deploy, DeployStep, Result
from tools.store.inbox import Received

log = logging.getLogger(__name__)


def installer(bot: Bot) -> Installer:
    def on_installed(journal: Journal) -> None:
        # A store that was restored from a backup may lack the build, or have given its id away.
        build = bot.store.builds.find(journal.build_id)
        if not (build and build.staging and build.created_at <= journal.started_at):
            return
        if journal.undoes:
            record_rollback(bot, build, journal.undoes, journal.approved_by)
        else:
            record(bot, build, "install", journal.approved_by, journal.modules, journal.undos)

    return Installer(bot.store.directory, bot.config().replaced_dir, on_installed)


def finish_installing(bot: Bot, builds: Sequence[Build]) -> list[str]:
    """Whatever has become of the pull request. Returns what still can't go on, as Markdown."""
    stopped = []
    for build in builds:
        if build.staging and build.report and build.report.ended_as is Result.BUILT:
            try:
                installer(bot).finish_interrupted_of(_staged(bot, build))
            except (BotError, OSError) as error:
                log.error("%s: %s", build, error)
                if build.id in unfinished(bot.store.directory):
                    stopped.append(_refusal(build, error))
    return stopped


def install(bot: Bot, received: Received, build: Build, *, may_rebuild: bool = True) -> str:
    """Returns why it is not live now, as an item of a Markdown list; nothing if it is. With
    `install = false`, it is only packed."""
    by = received.event.sender
    step: Literal["install", "pack"] = "install" if bot.config().easybuild.install else "pack"
    _keep_sources(bot, received, build)
    try:
        _install(bot, build, by, step)
    except (BotError, OSError) as error:
        log.warning("%s: not %sed: %s", build, step, error)
        if bot.store.builds.get(build.id).is_deployed(step):
            return (
                f"- {code(str(build.target))} is {step}ed, but has no tarball. {prose(why(error))}"
            )
        tried = Deploy(
            step, time.time(), by, received.id, why(error), isinstance(error, StaleError)
        )
        with bot.store.transaction():
            # A merge and a label can meet the same build at the same time.
            is_rebuilt = any(each.is_rebuilt for each in bot.store.builds.get(build.id).deploys)
            if tried.is_stale and (
                is_rebuilt or (may_rebuild and start_rebuild(bot, build, by, tried.problem))
            ):
                _add_try(bot, build, replace(tried, is_rebuilt=True))
                lead = f"- {code(str(build.target))} is not {step}ed yet."
                return f"{lead} {prose(tried.problem)} {REBUILDS}"
            _add_try(bot, build, tried)
        return _refusal(build, error, step)
    record(bot, build, step, by)
    return ""


def _add_try(bot: Bot, build: Build, tried: Deploy) -> None:
    with bot.store.builds.edit(build.id) as build:
        # The event is handled again after a crash, and while it waits for a comment.
        known = {(each.event, each.step, each.is_rebuilt) for each in build.deploys}
        if (tried.event, tried.step, tried.is_rebuilt) not in known:
            build.deploys.append(tried)
            bot.show(build)
            bot.show_status(build)


def _keep_sources(bot: Bot, received: Received, build: Build) -> None:
    """First, so that no crash can leave software without them. A failure stops nothing."""
    assert build.staging
    has_failed, problem = bool(build.problem_in("sources")), ""
    if build.staging.first_format or (build.is_deployed("install", "pack") and not has_failed):
        return
    try:
        for each in bot.store.installations.of(build.id):
            sources.keep(staged.read(each))
    except StaleError as error:
        if not has_failed:  # the installation will say it
            return
        problem = error.message
    except OSError as error:
        problem = why(error)
    if problem or has_failed:
        _add_try(
            bot, build, Deploy("sources", time.time(), received.event.sender, received.id, problem)
        )


def why(error: BotError | OSError) -> str:
    known = as_bot_error(error)
    assert known
    return f"{known.message} {known.hint}".strip()


def _refusal(build: Build, error: BotError | OSError, step: str = "install") -> str:
    how = "is not installed yet" if isinstance(error, UnfinishedError) else f"was not {step}ed"
    told = why(error)
    if isinstance(error, StaleError):
        told += f" Send `{command_for(build.target, 'retry')}`, and then set the label again."
    return f"- {code(str(build.target))} {how}. {prose(told)}"


def _staged(bot: Bot, build: Build) -> StagedBuild:
    assert build.staging
    return StagedBuild(build.id, build.staging, bot.store.installations.of(build.id))


def _install(bot: Bot, build: Build, by: str, step: DeployStep) -> None:
    config, name, tarball = bot.config(), build.artefact, None
    is_packed = (
        build.report and name in build.report.checksums and (build.directory / name).exists()
    )
    if step == "pack" or (name and config.deploycfg.upload_policy != "none"):
        name = name or artefact_name(config, build)
        tarball = tarball_for(config, build, name)
    if build.is_deployed(step) and (is_packed or not tarball):
        return
    # A tarball that is made again must not bring back what was rolled back.
    only_packs = step == "pack" or build.is_deployed(step)
    if checksum := installer(bot).install(_staged(bot, build), by, tarball, only_packs=only_packs):
        with bot.store.builds.edit(build.id) as build:
            assert build.report
            build.report = replace(build.report, artefacts=(name,), checksums={name: checksum})


def tarball_for(config: Config, build: Build, name: str) -> Tarball:
    """EESSI's tarballs start at the top of the repository."""
    target, node = build.target, config.node_types.get(build.target.node_type)
    version = read_repositories(config).settings(target.repo_id).get("repo_version")
    accelerator = f"/accel/{target.accelerator}" if target.accelerator else ""
    os_type = node.os if node else "linux"
    prefix = f"{version}/software/{os_type}/{target.arch}{accelerator}" if version else ""
    return Tarball(build.directory / name, prefix)
