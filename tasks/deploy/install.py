"""The label `bot:deploy` for builds by the bot's own builder: put them into the live stack."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from tasks.bot import Bot
from tasks.deploy.policy import artefact_name
from tools.builder.install import finish_interrupted, install
from tools.comments.markdown import code, prose
from tools.common import units
from tools.common.errors import BotError, as_bot_error
from tools.config.model import Config
from tools.config.repos import read_repositories
from tools.model import INSTALLED, NOT_INSTALLED, Build

log = logging.getLogger(__name__)


def finish_installing(bot: Bot, builds: Sequence[Build]) -> None:
    """What a crash has left half done is finished, whatever has become of the pull request."""
    for build in builds:
        if build.plan and build.succeeded:
            try:
                finish_interrupted(build.plan, bot.store.directory)
            except (BotError, OSError) as error:
                log.error("%s: %s", build, error)


def install_newest(
    bot: Bot, present: Sequence[Build], since: float
) -> tuple[list[Build], list[str]]:
    """Of each target. Returns those that are live now, and why the others are not, as Markdown."""
    newest = {str(build.target): build for build in present if build.plan}
    live, refusals = [], []
    for build in newest.values():
        status, text, checksum = _install(bot, build)
        with bot.store.builds.edit(build.id) as stored:
            if checksum and stored.report:
                stored.report = replace(stored.report, checksums={artefact_name(build): checksum})
            # The event is handled again after a crash, and while it waits for a comment.
            if not any(row.status == status and row.at >= since for row in stored.rows):
                stored.add_row(status, text)
                bot.show(stored)
        if status == INSTALLED:
            live.append(build)
        else:
            refusals.append(f"- {code(str(build.target))} was not installed. {text}")
    return live, refusals


def _install(bot: Bot, build: Build) -> tuple[str, str, str]:
    """The status and text of its row, and its tarball's checksum."""
    config, plan = bot.config(), build.plan
    assert plan
    tarball = None
    if artefact_name(build) and config.deploycfg.upload_policy != "none":
        tarball = build.directory / artefact_name(build), _prefix(config, build)
    try:
        checksum = install(plan, bot.store.directory, tarball)
    except (BotError, OSError) as error:
        known = as_bot_error(error)
        assert known
        log.warning("%s: not installed: %s", build, known)
        return NOT_INSTALLED, prose(f"{known.message} {known.hint}"), ""
    log.info("%s: installed in %s", build, plan.installpath)
    modules = units.count(len(plan.installations), "module")
    return INSTALLED, f"{modules} in {code(str(plan.installpath))}.", checksum


def _prefix(config: Config, build: Build) -> str:
    """EESSI's tarballs start at the top of the repository."""
    target, node = build.target, config.node_types.get(build.target.node_type)
    version = read_repositories(config).settings(target.repo_id).get("repo_version")
    accelerator = f"/accel/{target.accelerator}" if target.accelerator else ""
    os_type = node.os if node else "linux"
    return f"{version}/software/{os_type}/{target.arch}{accelerator}" if version else ""
