"""The label `bot:deploy` for builds by the bot's own builder: put them into the live stack."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tasks.bot import Bot
from tasks.deploy.policy import artefact_name
from tools.builder import mounted
from tools.builder.install import Installer, UnfinishedError, unfinished
from tools.builder.journal import Journal
from tools.builder.tarball import Tarball
from tools.comments.markdown import code, prose
from tools.common import units
from tools.common.errors import BotError, as_bot_error
from tools.config.model import Config
from tools.config.repos import read_repositories
from tools.model import INSTALLED, NOT_INSTALLED, Build

log = logging.getLogger(__name__)


def installer(bot: Bot) -> Installer:
    def on_installed(journal: Journal) -> None:
        # A store that was restored from a backup may lack the build, or have given its id away.
        with suppress(IndexError):
            if bot.store.builds.get(journal.build_id).created_at <= journal.started_at:
                _add_row(bot, journal.build_id, INSTALLED, since=journal.started_at)

    return Installer(bot.store.directory, on_installed)


def finish_installing(bot: Bot, builds: Sequence[Build]) -> list[str]:
    """Whatever has become of the pull request. Returns what still can't go on, as Markdown."""
    stopped = []
    for build in builds:
        if build.plan and build.succeeded:
            try:
                installer(bot).finish_interrupted_of(build.plan, build.id)
            except (BotError, OSError) as error:
                log.error("%s: %s", build, error)
                if build.id in unfinished(bot.store.directory):
                    stopped.append(_refusal(build, error))
    return stopped


def install_newest(
    bot: Bot, present: Sequence[Build], since: float
) -> tuple[list[Build], list[str]]:
    """Of each target. Returns those that are live now, and why the others are not, as Markdown."""
    newest = {str(build.target): build for build in present if build.plan}
    live, refusals = [], []
    for build in newest.values():
        try:
            _install(bot, build)
        except (BotError, OSError) as error:
            log.warning("%s: not installed: %s", build, error)
            _add_row(bot, build.id, NOT_INSTALLED, since, _why(error))
            refusals.append(_refusal(build, error))
        else:
            _add_row(bot, build.id, INSTALLED, since)
            live.append(build)
    return live, refusals


def _why(error: BotError | OSError) -> str:
    known = as_bot_error(error)
    assert known
    return prose(f"{known.message} {known.hint}".strip())


def _refusal(build: Build, error: BotError | OSError) -> str:
    how = "is not installed yet" if isinstance(error, UnfinishedError) else "was not installed"
    return f"- {code(str(build.target))} {how}. {_why(error)}"


def _install(bot: Bot, build: Build) -> None:
    config, name, tarball = bot.config(), artefact_name(build), None
    assert build.plan
    if name and config.deploycfg.upload_policy != "none":
        tarball = Tarball(build.directory / name, _prefix(config, build))
    if checksum := installer(bot).install(build.plan, build.id, tarball):
        with bot.store.builds.edit(build.id) as stored:
            stored.report = stored.report and replace(stored.report, checksums={name: checksum})
    roots = [build.plan.roots[kind] for kind in ("software", "modules") if build.plan.roots]
    mounted.remember(bot.store.directory, build.plan.installpath, roots, build.target.accelerator)


def _add_row(bot: Bot, build_id: int, status: str, since: float, text: str = "") -> None:
    """Once, though the event is handled again after a crash and while it waits for a comment."""
    with bot.store.builds.edit(build_id) as build:
        assert build.plan
        if any(row.status == status and row.at >= since for row in build.rows):
            return
        if status == INSTALLED:
            log.info("%s: installed in %s", build, build.plan.installpath)
            modules = units.count(len(build.plan.installations), "module")
            text = f"{modules} in {code(str(build.plan.installpath))}."
        build.add_row(status, text)
        bot.show(build)


def _prefix(config: Config, build: Build) -> str:
    """EESSI's tarballs start at the top of the repository."""
    target, node = build.target, config.node_types.get(build.target.node_type)
    version = read_repositories(config).settings(target.repo_id).get("repo_version")
    accelerator = f"/accel/{target.accelerator}" if target.accelerator else ""
    os_type = node.os if node else "linux"
    return f"{version}/software/{os_type}/{target.arch}{accelerator}" if version else ""
