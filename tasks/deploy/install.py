"""The label `bot:deploy` for builds by the bot's own builder: put them into the live stack."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from tasks.bot import Bot
from tools.builder import mounted
from tools.builder.install import Installer, UnfinishedError, unfinished
from tools.builder.journal import Journal
from tools.builder.staged import StagedBuild, StaleError
from tools.builder.tarball import Tarball
from tools.comments.commands import command_for
from tools.comments.markdown import code, prose
from tools.common.errors import BotError, as_bot_error
from tools.config.model import Config
from tools.config.repos import read_repositories
from tools.model import Build, Deploy, Live, Result
from tools.store.inbox import Received

log = logging.getLogger(__name__)


def installer(bot: Bot) -> Installer:
    def on_installed(journal: Journal) -> None:
        # A store that was restored from a backup may lack the build, or have given its id away.
        build = bot.store.builds.find(journal.build_id)
        if build and build.staging and build.created_at <= journal.started_at:
            _record_installed(bot, build, journal.approved_by)

    return Installer(bot.store.directory, on_installed)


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


def install(bot: Bot, received: Received, build: Build) -> str:
    """Returns why it is not live now, as an item of a Markdown list; nothing if it is."""
    by = received.event.sender
    try:
        _install(bot, build, by)
    except (BotError, OSError) as error:
        log.warning("%s: not installed: %s", build, error)
        refused = Deploy(
            "install", time.time(), by, received.id, _why(error), isinstance(error, StaleError)
        )
        with bot.store.builds.edit(build.id) as build:
            if build.is_deployed("install"):
                why = prose(_why(error))
                return f"- {code(str(build.target))} is installed, but has no tarball. {why}"
            # The event is handled again after a crash, and while it waits for a comment.
            if not any(each.event == received.id for each in build.deploys):
                build.deploys.append(refused)
                bot.show(build)
                bot.show_status(build)
        return _refusal(build, error)
    _record_installed(bot, build, by)
    return ""


def _why(error: BotError | OSError) -> str:
    known = as_bot_error(error)
    assert known
    return f"{known.message} {known.hint}".strip()


def _refusal(build: Build, error: BotError | OSError) -> str:
    how = "is not installed yet" if isinstance(error, UnfinishedError) else "was not installed"
    why = _why(error)
    if isinstance(error, StaleError):
        why += f" Send `{command_for(build.target, 'retry')}`, and then set the label again."
    return f"- {code(str(build.target))} {how}. {prose(why)}"


def _staged(bot: Bot, build: Build) -> StagedBuild:
    assert build.staging
    return StagedBuild(build.id, build.staging, bot.store.installations.of(build.id))


def _install(bot: Bot, build: Build, by: str) -> None:
    config, name, tarball = bot.config(), build.artefact, None
    is_packed = (
        build.report and name in build.report.checksums and (build.directory / name).exists()
    )
    if name and config.deploycfg.upload_policy != "none":
        tarball = Tarball(build.directory / name, _prefix(config, build))
    if build.is_deployed("install") and (is_packed or not tarball):
        return
    if checksum := installer(bot).install(_staged(bot, build), by, tarball):
        with bot.store.builds.edit(build.id) as build:
            build.report = build.report and replace(build.report, checksums={name: checksum})


def _record_installed(bot: Bot, build: Build, by: str) -> None:
    """Only the first call for a build changes anything."""
    staging = build.staging
    assert staging
    if bot.store.builds.get(build.id).is_deployed("install"):
        return
    roots = [staging.roots[kind] for kind in ("software", "modules") if staging.roots]
    mounted.remember(bot.store.directory, staging.installpath, roots, build.target.accelerator)
    installations, live = bot.store.installations.of(build.id), Live(time.time(), by)
    for each in installations:
        each.live = live
    with bot.store.builds.edit(build.id) as build:
        if not build.is_deployed("install"):
            bot.store.installations.save(installations)
            build.deploys.append(Deploy("install", live.at, by))
            bot.show(build)
            bot.show_status(build)
    log.info("%s: installed in %s", build, staging.installpath)


def _prefix(config: Config, build: Build) -> str:
    """EESSI's tarballs start at the top of the repository."""
    target, node = build.target, config.node_types.get(build.target.node_type)
    version = read_repositories(config).settings(target.repo_id).get("repo_version")
    accelerator = f"/accel/{target.accelerator}" if target.accelerator else ""
    os_type = node.os if node else "linux"
    return f"{version}/software/{os_type}/{target.arch}{accelerator}" if version else ""
