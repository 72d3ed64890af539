"""Checks for the bot's own builder: EasyBuild, and the live stack."""

from collections.abc import Iterator
from functools import partial

from tasks.admin.doctor.finding import CheckWarning, Finding, tried
from tasks.admin.doctor.host import writable_directory
from tasks.site.targets import native_target, native_targets
from tools.builder import site_eb, staging
from tools.common.errors import BotError
from tools.config.model import Config

_OLDEST = 4, 9
_FIX = "Set `[easybuild] command`, or `load_modules` or `site_config_script` under `[buildenv]`."


def findings(config: Config) -> Iterator[Finding]:
    if config.buildenv.build_job_script:
        yield Finding("EasyBuild", "skipped", "`build_job_script` does all the building.")
        return
    found = tried("EasyBuild", partial(_easybuild, config), _FIX)
    is_set_up = config.sets_up_builder
    if found.status == "failed" and not is_set_up:
        only = "Only repositories that have `bot/build.sh` can be built."
        found = Finding(found.check, "skipped", f"{found.found} {only}", found.mend)
    yield found
    yield tried("installpath", partial(_installpaths, config), "Correct `[easybuild] installpath`.")


def _easybuild(config: Config) -> str:
    target = native_target(config, next(iter(config.node_types)))
    before = "bash", "-c", staging.start_script(config, target, config.directory), "start"
    version = site_eb.version(
        staging.program_at(config, config.easybuild_for(target).command), before
    )
    found = f"`{config.easybuild.command[0]}` is EasyBuild {'.'.join(map(str, version))} here"
    if version < _OLDEST:
        raise BotError(f"{found}, and the bot needs 4.9 or later.")
    return f"{found}. The compute nodes are not tried."


def _installpaths(config: Config) -> str:
    """Different CPUs in one path are an error in app.cfg, so they never get here."""
    targets = native_targets(config, config.node_types)
    paths = sorted({config.installpath(target) for target in targets})
    found = [writable_directory(path) for path in paths]
    if len(paths) < len({(config.installpath(target), target.repo_id) for target in targets}):
        raise CheckWarning(
            "Several repository ids share an install path, so only one can install a module.",
            "Use `{repo_id}` in `[easybuild] installpath`.",
        )
    if config.easybuild.installpath and not config.deploycfg.deploy_permission:
        raise CheckWarning(
            "Nobody may install a build there.", "Name them in `[deploycfg] deploy_permission`."
        )
    return " ".join(found[:3]) + (f" {len(found) - 3} more were checked." if found[3:] else "")
