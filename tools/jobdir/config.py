"""The `cfg/` directory of a job, which the repository's `bot/*.sh` read."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from tools.common import safe_files, trees
from tools.config.model import Config
from tools.config.repos import read_repositories
from tools.model import Build

_SITE_KEYS = (
    *("build_logs_dir", "container_cachedir", "http_proxy", "https_proxy", "load_modules"),
    *("local_tmp", "shared_fs_path", "site_config_script"),
)


def write_job_config(config: Config, build: Build, hidden: Iterable[Path]) -> None:
    """The repository may have a `cfg/` of its own, whose other files stay. `hidden` is never
    copied: `repos_cfg_dir` may be the directory that also has the keys and the jobs."""
    directory = build.directory / "cfg"
    safe_files.make_directory(directory)
    if config.repo_targets.repos_cfg_dir:
        _copy_into(
            config.repo_targets.repos_cfg_dir, directory, {each.resolve() for each in hidden}
        )
    if build.overrides.variables:
        exports = "".join(f"export {variable}\n" for variable in build.overrides.variables)
        safe_files.write(directory / "export_vars.sh", exports.encode())
    safe_files.write(directory / "job.cfg", ini_text(_sections(config, build)).encode())


def ini_text(sections: dict[str, dict[str, str]]) -> str:
    """One unindented line per key, since bash scripts read it."""
    lines = []
    for name, values in sections.items():
        lines.append(f"[{name}]")
        lines += [f"{key} = {' '.join(value.splitlines())}" for key, value in values.items()]
        lines.append("")
    return "\n".join(lines) + "\n"


def _sections(config: Config, build: Build) -> dict[str, dict[str, str]]:
    target = build.target
    site = {key: getattr(config.buildenv, key) for key in _SITE_KEYS}
    return {
        "site_config": {key: value for key, value in site.items() if value},
        "repository": {
            "repos_cfg_dir": str(build.directory / "cfg"),
            "repo_id": target.repo_id,
            **read_repositories(config).settings(target.repo_id),
        },
        "architecture": {
            **({} if config.is_legacy else {"node_type": target.node_type}),
            "software_subdir": target.arch,
            "os_type": config.node_types[target.node_type].os,
            "accelerator": target.accelerator,
        },
    }


def _copy_into(source: Path, destination: Path, hidden: set[Path]) -> None:
    for entry in source.iterdir():
        if entry.resolve() in hidden:
            continue
        copy = destination / entry.name
        if entry.is_dir():
            safe_files.make_directory(copy)
            _copy_into(entry, copy, hidden)
        else:
            trees.remove(copy)
            shutil.copy2(entry, copy)
