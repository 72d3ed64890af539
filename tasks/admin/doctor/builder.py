"""Checks of the site's EasyBuild, with each command and options that a target gives it."""

import os
import platform
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tasks.admin.doctor.alike import all_targets, label_of
from tasks.admin.doctor.host import writable_directory
from tools.builder import site_eb, staging
from tools.common.errors import BotError
from tools.common.finding import Finding, finding_for
from tools.config.model import Config
from tools.model import Target

_OLDEST = 4, 9
_FIX = (
    "Correct `[easybuild] command` or `options`, or set `load_modules` or `site_config_script` "
    "under `[buildenv]`."
)


@dataclass(frozen=True)
class Answer:
    findings: tuple[Finding, ...]
    # Empty if `eb` does not work here.
    settings: dict[str, str]


class SiteEb:
    """`eb` takes a second to start, so targets with the same command and options share answers."""

    def __init__(self) -> None:
        self._answers: dict[tuple[str, ...], Answer] = {}
        self._versions: dict[tuple[str, ...], tuple[int, ...]] = {}

    def answer_for(self, config: Config, target: Target) -> Answer:
        easybuild = config.easybuild_for(target)
        command = tuple(staging.program_at(config, easybuild.command))
        words = *command, *site_eb.split_off_files(easybuild.options)[0]
        if words not in self._answers:
            try:
                self._answers[words] = self._ask(config, target, command, words)
            except BotError as error:
                self._answers[words] = Answer((_no_answer(config, target, error),), {})
        return self._answers[words]

    def _ask(
        self, config: Config, target: Target, command: tuple[str, ...], words: Sequence[str]
    ) -> Answer:
        before = "bash", "-c", staging.start_script(config, target, config.directory), "start"
        if command not in self._versions:
            self._versions[command] = site_eb.version(command, before)
        version = self._versions[command]
        found = f"`{command[0]}` is EasyBuild {'.'.join(map(str, version))} here"
        if version < _OLDEST:
            raise BotError(f"{found}, and the bot needs 4.9 or later.")
        settings = site_eb.settings(words, before)
        works = Finding("EasyBuild", "ok", f"{found}. The compute nodes are not tried.")
        return Answer((works, *_obstacles(config, settings, before)), settings)


def findings(config: Config, eb: SiteEb) -> Iterator[Finding]:
    if config.buildenv.build_job_script:
        yield Finding("EasyBuild", "skipped", "`build_job_script` does all the building.")
        return
    by_finding: dict[Finding, list[Target]] = {}
    for target in all_targets(config):
        for finding in eb.answer_for(config, target).findings:
            by_finding.setdefault(finding, []).append(target)
    for finding, targets in by_finding.items():
        if finding.status != "ok" and not config.sets_up_builder:
            only = "That does not matter for repositories that have `bot/build.sh`."
            finding = replace(finding, status="skipped", found=f"{finding.found} {only}")
        yield replace(finding, check=finding.check + label_of(config, targets))


def _no_answer(config: Config, target: Target, error: BotError) -> Finding:
    finding = finding_for("EasyBuild", error, _FIX)
    is_own = config.easybuild_for(target).command != config.easybuild.command
    if is_own and target.arch.partition("/")[0] != platform.machine():
        mend = "It is for another CPU than this host's. `eessi-bot doctor --job` tries its nodes."
        return replace(finding, status="warning", mend=mend)
    return finding


def why_not_writable(path: str) -> str:
    """Empty if it is, or if it is relative, and so lies in a checkout."""
    try:
        if path.startswith("/"):
            writable_directory(Path(path))
    except BotError as error:
        return error.message
    return ""


def _obstacles(
    config: Config, settings: dict[str, str], before: Sequence[str]
) -> Iterator[Finding]:
    # Without the sandbox a build is only a test, for which the first job turns these off.
    is_test = config.buildenv.job_sandbox == "off"
    if settings.get("package") == "True" and not is_test:
        yield Finding(
            "EasyBuild package",
            "failed",
            "Every build is refused, since the bot can't keep the packages that `package` makes.",
            "Add `--disable-package` to `[easybuild] options`.",
        )
    if (archive := settings.get("repository")) not in (None, "FileRepository") and not is_test:
        yield Finding(
            "EasyBuild repository",
            "failed",
            f"Every build is refused, since it would push to a `{archive}` before the label.",
            "Add `--repository=FileRepository` and a `--repositorypath` to `[easybuild] options`.",
        )
    if site_eb.lacks_modules_tool(tool := settings.get("modules-tool", ""), before):
        yield Finding(
            "modules tool",
            "warning",
            f"EasyBuild is set to use {tool}, which is not found on this host.",
            "The nodes need it. Set it up in `[buildenv] site_config_script`, or name another "
            "with `--modules-tool` in `[easybuild] options`.",
        )
    # EasyBuild goes on without an archive that is closed, but not without one that is missing.
    kept_in = settings.get("repositorypath", "").partition(", ")[0]
    is_needed = archive == "FileRepository" and config.easybuild.install and not is_test
    if is_needed and not os.path.lexists(kept_in) and (why := why_not_writable(kept_in)):
        yield Finding(
            "repositorypath",
            "failed",
            f"Every build fails, since EasyBuild can't make its archive `{kept_in}`. {why}",
            "Make that directory, or add another `--repositorypath` to `[easybuild] options`.",
        )
    sources = re.split(":|, ", settings.get("sourcepath", ""))[0]
    if why := why_not_writable(sources):
        yield Finding(
            "sourcepath",
            "warning",
            f"The label can't keep downloads in `{sources}`. {why}",
            f"Make it writable, or add `--sourcepath=DIRECTORY:{sources}` to "
            "`[easybuild] options`.",
        )
