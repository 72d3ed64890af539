"""Checks of the bot's own host: directories, files and the hook's sandbox."""

import getpass
import os
import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tasks.admin.doctor.alike import all_targets
from tasks.builds.prepare import local_script
from tasks.jobs.script import container_of
from tasks.site.changes import robot_paths_for
from tasks.site.confinement import (
    confines_scripts,
    secret_paths,
    trusted_paths,
    writable_paths,
)
from tools.common import units
from tools.common.errors import BotError
from tools.common.finding import CheckWarning, Finding, tried
from tools.config.model import Config
from tools.config.repos import read_repositories
from tools.forge.checks import can_fetch
from tools.git.run import check_git_version
from tools.hook.run import WAYS_ON, has_site_hook
from tools.jobdir import sandbox as jobs
from tools.jobdir.batch_script import directives
from tools.sandbox.bubblewrap import sandbox_problem
from tools.slurm.options import Layer, parse_options
from tools.store.locks import HostLease
from tools.store.overview import Overview


def findings(config: Config) -> Iterator[Finding]:
    places = {
        "jobs_base_dir": config.buildenv.jobs_base_dir,
        "state_dir": config.state_dir,
        "trash_bin_dir": config.trash_bin_dir,
        "job_ids_dir": config.job_manager.job_ids_dir,
    }
    fix = "Make it writable for this account, or name another in app.cfg."
    for key, directory in places.items():
        if directory:
            yield tried(key, partial(writable_directory, directory), fix)
    for log in dict.fromkeys([config.event_handler.log_path, config.job_manager.log_path]):
        if log:
            yield tried("log_path", partial(_log, log), fix)
    yield tried("git", check_git_version)
    yield tried("free space", partial(_free_space, config), fix)
    yield tried("batch script", partial(_batch_script, config))
    if config.repo_targets.repos_cfg_dir:
        yield tried("repos.cfg", partial(_repositories, config), "Correct `repos_cfg_dir`.")
    else:
        yield Finding("repos.cfg", "skipped", "Without `repos_cfg_dir`, builds are for `default`.")
    if config.buildenv.allow_update_submit_opts:
        yield tried("sandbox", partial(_sandbox, config))
    else:
        yield Finding("sandbox", "skipped", "No hook runs: `allow_update_submit_opts` is off.")
    yield tried("separation", partial(_separation, config))
    yield tried("easyconfigs", partial(_easyconfigs, config))
    if os.path.lexists(config.state_dir / "bot.sqlite"):
        yield tried("submissions", partial(_submissions, config.state_dir))


def _separation(config: Config) -> str:
    shown = "`eessi-bot doctor --job` shows what a build reaches."
    if confines_scripts(config) and (problem := sandbox_problem()):
        raise CheckWarning(
            f"Builds need a sandbox on the nodes, and on this host {problem}.",
            f"`eessi-bot doctor --job` tries the nodes. If it fails there too: {jobs.WAYS_ON}",
        )
    if (user := config.job_manager.job_user) not in ("", getpass.getuser()):
        return f"Jobs run as `{user}`. {shown}"
    if not confines_scripts(config):
        raise CheckWarning(
            "A build can read the keys and change app.cfg, if the nodes see them.",
            f"Remove `job_sandbox = off`. {shown}",
        )
    containers = (container_of(config, name) for name in config.node_types)
    for shared in {Path(path) for each in containers for path in writable_paths(config, each)}:
        for path in (*secret_paths(config), *trusted_paths(config)):
            if shared in path.parents:
                raise CheckWarning(
                    f"Builds can write in `{shared}`, and so may get at `{path}` or replace it.",
                    "Keep the bot's files out of the shared paths and the writable binds.",
                )
    return f"Builds run only in a sandbox. {shown}"


def _easyconfigs(config: Config) -> str:
    targets = all_targets(config)
    paths = dict.fromkeys(p for each in targets for p in robot_paths_for(config, each).collection)
    for path in paths:
        if not os.access(path, os.R_OK | os.X_OK):
            raise CheckWarning(f"`{path}` can't be read.", "Correct `[easybuild] robot_paths`.")
    if not paths:
        return (
            "Only the repository's own are known. For all dependencies, set `[easybuild] "
            "robot_paths`, or install easybuild-easyconfigs with the bot."
        )
    return f"Dependencies are looked for in {', '.join(f'`{path}`' for path in paths)}."


def _submissions(state_dir: Path) -> str:
    """Show whether submissions are paused, since a forgotten pause looks like a broken bot."""
    HostLease(state_dir).check()
    with Overview(state_dir) as overview:
        if paused := overview.paused():
            raise CheckWarning(str(paused), "`eessi-bot resume` ends the pause.")
    return "They are not paused."


def nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if os.path.lexists(place))


def writable_directory(path: Path) -> str:
    existing = nearest_existing(path)
    if not existing.is_dir():
        raise BotError(f"`{existing}` is not a directory.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise BotError(f"This account can't write in `{existing}`.")
    return f"`{path}` is writable." if existing == path else f"`{path}` can be made."


def _log(path: Path) -> str:
    if not path.exists():
        writable_directory(path.parent)
    elif path.is_dir() or not os.access(path, os.W_OK):
        raise BotError(f"`{path}` is not a file that this account can write.")
    return f"`{path}` can be written."


def _free_space(config: Config) -> str:
    free = shutil.disk_usage(nearest_existing(config.buildenv.jobs_base_dir)).free
    if free < config.buildenv.min_free_space:
        raise BotError(
            f"{units.size(free)} is free for jobs, and builds are refused below "
            f"{units.size(config.buildenv.min_free_space)}.",
            "Make room with `eessi-bot clean`, or lower `min_free_space`.",
        )
    return f"{units.size(free)} is free for jobs; a quota may allow less."


def _batch_script(config: Config) -> str:
    script = local_script(config)
    if script is None:
        hint = "Check this host's network, or give this account a `~/.netrc` or an SSH key."
        can_fetch(config.buildenv.build_job_script.partition("@")[2], "", hint)
        return "git can read its repository. The script and its `#SBATCH` lines are not tried."
    parse_options(directives(script), Layer.SCRIPT)
    return f"`{script}` can be used."


def _repositories(config: Config) -> str:
    repositories = read_repositories(config)
    built: dict[str, dict[str, str]] = {}
    undefined: dict[str, None] = {}
    for node_type in config.node_types.values():
        known = repositories.built_on(node_type)
        built |= {repo_id: repositories.settings(repo_id) for repo_id in known}
        undefined |= {repo_id: None for repo_id in node_type.repo_targets if repo_id not in known}
    lacks = f" It has no section for `{'`, `'.join(undefined)}`." if undefined else ""
    fix = "Give each id in a node type's `repo_targets` a section in repos.cfg."
    if not built:
        raise BotError(f"No node type builds for any of its repositories.{lacks}", fix)
    found = f"Builds are for `{'`, `'.join(built)}`."
    if undefined:
        raise CheckWarning(found + lacks, fix)
    for repo_id, settings in built.items():
        for key, value in settings.items():
            if not value or re.search(r"[\s'\"]", value):
                raise CheckWarning(
                    f"Jobs for `{repo_id}` get `{key} = {value}` just as it is written.",
                    "Give it a value without quotes, and put comments on lines of their own.",
                )
        bundle = (repositories.sections or {}).get(repo_id.lower(), {}).get("config_bundle")
        if bundle and not Path(config.repo_targets.repos_cfg_dir or "", bundle).is_file():
            raise CheckWarning(
                f"The `config_bundle` of `{repo_id}`, `{bundle}`, does not exist.",
                "Put it beside repos.cfg.",
            )
    return found


def _sandbox(config: Config) -> str:
    mode = config.buildenv.submit_opts_sandbox
    if mode == "off":
        raise CheckWarning(
            "A hook can read the App's key: the sandbox is off.",
            "Remove `submit_opts_sandbox = off`.",
        )
    problem = sandbox_problem()
    if problem and mode == "auto" and has_site_hook(config.directory):
        raise CheckWarning(
            f"The site's own hook runs without a sandbox: {problem}.",
            "Install bubblewrap, and allow unprivileged user namespaces.",
        )
    if problem:
        raise BotError(f"A build that has a hook is refused: {problem}.", WAYS_ON)
    return "Hooks run under bubblewrap."
