"""What the original bot left on disk about its jobs.

A pull request's code could write to a job directory, so a job belongs to the `pr_N` that its link
and its directory lie in, whatever its metadata file says.
"""

import re
import time
from collections.abc import Iterator
from pathlib import Path

from tools.common import safe_files
from tools.config.model import Config
from tools.jobdir import job_links
from tools.jobdir.result_file import read_section
from tools.model import Build, Job, JobFiles, JobRef, Overrides, Posted, PullRef, Target, Times

# A job that the original's manager has not listed in all this time is not waited for.
_FORGOTTEN_AFTER_S = 30 * 86400
_REPOSITORY = re.compile(r"\w[\w.-]*/\.*[\w-][\w.-]*", re.ASCII)
_NAMES = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)*", re.ASCII)


def id_links(config: Config, pr_number: int | None = None) -> Iterator[Path]:
    """The job-id links of all months, those of our own jobs too."""
    pattern = f"{job_links.MONTH}/pr_{pr_number or '[0-9]*'}/[0-9]*"
    links = sorted(config.buildenv.jobs_base_dir.glob(pattern))
    return (link for link in links if link.name.isdecimal() and link.is_symlink())


def is_listed(config: Config, link: Path, under: str) -> bool:
    """Whether `job_ids_dir` has this very job under `submitted` or `finished`."""
    directory = config.job_manager.job_ids_dir
    try:
        return directory is not None and (directory / under / link.name).samefile(link)
    except OSError:
        return False


def may_be_unreported(config: Config, link: Path) -> bool:
    if is_listed(config, link, "submitted"):
        return True
    try:
        is_recent = time.time() - link.lstat().st_mtime < _FORGOTTEN_AFTER_S
    except OSError:
        return False
    return is_recent and not is_listed(config, link, "finished")


def build_of(config: Config, link: Path) -> Build | None:
    """None unless link, directory and metadata file agree. The comment's id is only a claim."""
    try:
        inside = link.resolve(strict=True).relative_to(link.parent.resolve())
        created_at = link.lstat().st_mtime
    except (OSError, RuntimeError, ValueError):  # RuntimeError: a loop of links
        return None
    if len(inside.parts) < 2 or not inside.parts[0].startswith("event_"):
        return None
    directory = link.parent / inside
    metadata = read_section(JobFiles(directory, link.name).metadata, "PR") or {}
    repo, number = metadata.get("repo", ""), _number(metadata.get("pr_number", ""))
    if not _REPOSITORY.fullmatch(repo) or not number or link.parent.name != f"pr_{number}":
        return None
    owner = metadata.get("job_owner", "")
    return Build(
        PullRef(repo, number),
        owner if re.fullmatch(r"[\w-]+(\[bot\])?", owner) else "",
        _target(config, directory),
        directory,
        source=None,
        overrides=Overrides(_variables(directory)),
        created_at=created_at,
        comment=Posted(_number(metadata.get("pr_comment_id", ""))),
    )


def job_of(build: Build, link: Path) -> Job:
    ref = JobRef(link.name, build.directory)
    return Job(build.directory, ref=ref, link=link, times=Times(sbatch=build.created_at))


def _variables(directory: Path) -> tuple[str, ...]:
    """For a retry, which checks them against the site's list again."""
    exports = safe_files.read_tail(directory / "cfg" / "export_vars.sh", 4096)
    return tuple(re.findall(r"^export (\w+=\S*)$", exports, re.MULTILINE))


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[1-9][0-9]{0,17}", text) else None


def _target(config: Config, directory: Path) -> Target:
    path = directory / "cfg" / "job.cfg"
    sections = [read_section(path, name) or {} for name in ("REPOSITORY", "ARCHITECTURE")]
    values = {key: text for each in sections for key, text in each.items()}
    names = {key: text for key, text in values.items() if _NAMES.fullmatch(text)}
    arch = names.get("software_subdir", "unknown")
    node_type = values.get("node_type", "")
    if node_type not in config.node_types:
        # 0.8 names no node type, and always builds natively.
        native = (name for name, node in config.node_types.items() if node.cpu_subdir == arch)
        node_type = names.get("node_type") or next(native, f"linux/{arch}")
    node = config.node_types.get(node_type)
    accelerator = names.get("accelerator", "")
    return Target(
        node_type,
        names.get("repo_id", directory.name),
        arch,
        "" if accelerator == "None" else accelerator,
        node_arch=node.cpu_subdir if node else arch,
        node_accelerator=(node.accel or "") if node else "",
        accelerator_pattern=node.accel if node else None,
    )
