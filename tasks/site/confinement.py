"""What a pull request's code must not reach, and what its scripts may write."""

import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tools.config.model import Config
from tools.config.repos import read_repositories
from tools.container import Container
from tools.forge.connect import key_files
from tools.jobdir.sandbox import JobSandbox

_CREDENTIALS = ".ssh", ".aws", ".netrc", ".git-credentials"
_COPY = re.compile(r"~|\.(bak|backup|old|orig|save)|[.-]\d[\d._-]*(\.(gz|xz|bz2|zst))?")
_NAMING_KEYS = "AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"


def key_paths(config: Config) -> list[Path]:
    signing_keys = [signing.key for signing in config.deploycfg.signing.values()]
    paths: list[Path | None] = [*key_files(config), *signing_keys]
    paths.append(config.path and config.directory / "secrets.env")
    paths += [Path(os.environ[name]).expanduser() for name in _NAMING_KEYS if os.environ.get(name)]
    return [path for path in paths if path and path != Path(os.devnull)] + [
        Path.home() / name for name in _CREDENTIALS
    ]


def secret_paths(config: Config) -> list[Path]:
    files = [*filter(None, [config.path]), *key_paths(config)]
    return [config.state_dir, *_with_copies(files)]


def hidden_from_jobs(config: Config) -> list[Path]:
    logs = filter(None, (config.event_handler.log_path, config.job_manager.log_path))
    directories = config.buildenv.jobs_base_dir, config.trash_bin_dir
    return [*secret_paths(config), *directories, *_with_copies(logs)]


def _with_copies(paths: Iterable[Path]) -> Iterator[Path]:
    """Editors, admins and logrotate leave copies beside a file."""
    for path in paths:
        yield path
        with suppress(OSError):
            copies = path.parent.glob(f"{glob.escape(path.name)}?*")
            yield from (each for each in copies if _COPY.fullmatch(each.name[len(path.name) :]))


def own_installation() -> list[Path]:
    """Who can write there can run code as the bot."""
    return [Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[2]]


def shared_paths(config: Config) -> dict[str, str]:
    keys = "shared_fs_path", "build_logs_dir", "container_cachedir"
    return {key: path for key in keys if (path := getattr(config.buildenv, key))}


def writable_paths(config: Config, container: Container | None) -> list[str]:
    """What all confined scripts share, because the site wants them to."""
    binds = container.sources(read_only=False) if container else []
    return [*filter(None, [config.buildenv.shared_fs_path]), *binds]


def image_cache(config: Config) -> str:
    site = config.buildenv
    return site.container_cachedir or str(site.jobs_base_dir / ".containers")


def trusted_paths(config: Config) -> list[Path]:
    """What is run outside the sandbox, or deployed."""
    site, deploy, manager = config.buildenv, config.deploycfg, config.job_manager
    commands = [site.submit_command, site.cancel_command, config.easybuild.after_install[:1]]
    commands += [each.command or () for each in config.easybuild_settings]
    commands += [manager.poll_command, manager.scontrol_command, deploy.artefact_upload_script]
    commands += [(each.script, *each.container_runtime) for each in deploy.signing.values()]
    words = [word for command in commands for word in command]
    words += [site.site_config_script, site.build_job_script.partition("@")[0]]
    for each in config.easybuild_settings:
        words += [*(each.robot_paths or "").split(":"), str(each.installpath or "")]
    words += [node.container for node in config.node_types.values()]
    words += [str(config.repo_targets.repos_cfg_dir or "")]
    # Up to the part that differs by target.
    words = [re.sub(r"/[^/]*(?<!\$){.*", "", word) for word in words]
    named = (Path(word).expanduser() for word in words if word.startswith(("/", "~/", "$")))
    return [*own_installation(), config.directory, *named]


def confines_scripts(config: Config) -> bool:
    return config.buildenv.job_sandbox != "off"


def script_sandbox(config: Config, container: Container | None) -> JobSandbox | None:
    if not confines_scripts(config):
        return None
    site, images = config.buildenv, f"{image_cache(config)}/images"
    read_only = container.sources(read_only=True) if container else []
    sections = (read_repositories(config).sections or {}).values()
    read_only += [each.get("container", "") for each in sections]
    return JobSandbox(
        is_required=site.job_sandbox == "required",
        hidden=tuple(map(str, hidden_from_jobs(config))),
        writable=tuple(writable_paths(config, container)),
        protected=(*map(str, trusted_paths(config)), *read_only, images),
        local_tmp=site.local_tmp,
        cache=site.container_cachedir,
        logs=site.build_logs_dir,
        images=images,
        site_scripts=(site.site_config_script,),
    )
