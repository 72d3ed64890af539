"""Checks of the live stack, and of what the label does with a build."""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tasks.admin.doctor.alike import all_targets
from tasks.admin.doctor.host import nearest_existing, writable_directory
from tasks.builder.finish import has_bucket
from tools.builder.staging import program_at
from tools.common.errors import BotError
from tools.common.finding import CheckWarning, Finding, tried
from tools.config.easybuild import filled
from tools.config.model import Config


def findings(config: Config) -> Iterator[Finding]:
    if config.buildenv.build_job_script:
        return
    fix = "Correct `[easybuild] installpath`, or its permissions."
    if config.easybuild.install:
        fix += " If the bot is only to read the stack, set `install = false`."
    yield tried("installpath", partial(_installpaths, config), fix)
    if config.easybuild.after_install:
        yield tried("after_install", partial(_after_install, config))
    elif not config.easybuild.install and not has_bucket(config):
        yield Finding(
            "tarball",
            "warning",
            "With `install = false` the label makes a tarball, and nothing takes it from the job "
            "directory.",
            "Set `[easybuild] after_install`, or a bucket under `[deploycfg]`.",
        )


def _installpaths(config: Config) -> str:
    """Different CPUs in one path are an error in app.cfg, so they never get here."""
    targets = all_targets(config)
    paths = sorted({config.installpath(target) for target in targets})
    found = list(map(writable_directory if config.easybuild.install else _readable, paths))
    if len(paths) < len({(config.installpath(target), target.repo_id) for target in targets}):
        raise CheckWarning(
            "Several repository ids share an install path, so only one can install a module.",
            "Use `{repo_id}` in `[easybuild] installpath`.",
        )
    is_set = any(each.installpath for each in config.easybuild_settings)
    if is_set and not config.deploycfg.deploy_permission:
        raise CheckWarning(
            "Nobody may install a build there.", "Name them in `[deploycfg] deploy_permission`."
        )
    return " ".join(found[:3]) + (f" {len(found) - 3} more were checked." if found[3:] else "")


def _readable(path: Path) -> str:
    existing = nearest_existing(path)
    if not existing.is_dir() or not os.access(existing, os.R_OK | os.X_OK):
        raise BotError(f"`{existing}` is not a directory that this account can read.")
    if existing != path:
        raise CheckWarning(
            f"`{path}` does not exist, so a build finds nothing installed.",
            "Unless the stack is new, mount it or correct `[easybuild] installpath`.",
        )
    return f"`{path}` can be read."


def _after_install(config: Config) -> str:
    programs: dict[str, None] = {}
    for target in all_targets(config):
        values = vars(target) | {"installpath": config.installpath(target)}
        (program,) = program_at(config, [filled(config.easybuild.after_install[0], values)])
        if not shutil.which(program):
            raise BotError(
                f"There is no program `{program}` that this account can run.",
                "Install it on this host, or correct `[easybuild] after_install`.",
            )
        programs[f"`{program}`"] = None
    return f"Found {', '.join(programs)}. Nothing was run."
