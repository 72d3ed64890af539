"""A build's staging directory, through which the bot and its jobs talk. No easyconfig can see it.

    builder/, start.sh   the program that the jobs run, as it was when the build began
    settings.json        from the bot: the entries, the site's settings, and what can be reused
    plan.json            from the first job: what is missing, with its edges and keys
    rows.json            from the first job of a sync: how each easyconfig stands
    fetched/             from the first job: what `from-commit` and its like have brought
    N/                   what one easyconfig has written; staged.py describes it
    N.json               from the job that builds it: how far that is
    N.failed             after a failure, for a shell; scripts/job/builder/kept.py describes it

Beside it lie its origin's other builds, and `sources`.
"""

import json
import os
import shlex
import shutil
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from tools.builder import target_options
from tools.common import safe_files, trees
from tools.common.bundled import JOB_SCRIPTS
from tools.common.text import clipped, first_of, visible
from tools.common.units import KIB, MIB
from tools.config.model import Config
from tools.easybuild.easystack.wanted import lasting
from tools.easybuild.touched import Entries
from tools.jobdir.job_links import ORDER
from tools.model import (
    Build,
    Cause,
    FirstFormat,
    Installation,
    Job,
    Kind,
    LiveState,
    Origin,
    Reason,
    Software,
    StackRow,
    Staging,
    Target,
    repository_path,
)
from tools.slurm.options import Option, requested

SCRIPT, LOGS = "start.sh", "_bot_logs"
_NONSENSE = "its job has written an invalid result"
_MAX_NAMED = 3
_MAX_SURVEY_BYTES = 256 * MIB


class _Missing(BaseModel):
    easyconfig: str
    needs: tuple[str, ...]
    reason: Reason
    module: str
    directory: str
    key: str
    software: tuple[str, str, str, str] | None = None
    digest: str = ""
    problem: str = ""
    replaces: bool = False
    group: str = ""
    needs_tests: bool = False


class _Survey(BaseModel):
    problem: str = ""
    kind: str = ""
    builds: list[_Missing] = []
    installed: tuple[str, ...] = ()
    test_only: str = ""
    # Changed files that nothing uses, and entries that could not be checked against the change.
    unused: tuple[str, ...] = ()
    unread: dict[str, str] = {}
    roots: dict[str, str] = {}
    suffix: str = ""
    present: tuple[str, ...] = ()
    # A build that version 1.1 began goes on with that version's program, which writes these.
    software_dir: str = ""
    modules_dir: str = ""
    against: dict[str, LiveState] = {}


_Time = Annotated[float, Field(ge=0, lt=2**33, allow_inf_nan=False)]


@dataclass(frozen=True)
class Outcome:
    state: Literal["building", "built", "failed"]
    # The id of the job in the store.
    part: int
    start: _Time
    end: _Time = 0
    digest: Annotated[str, Field(pattern="^([0-9a-f]{64})?$")] = ""
    problem: str = ""
    # The name of a `Kind`, for a problem that is not the pull request's fault.
    kind: Literal["", "SITE", "REPLACED", "DISK"] = ""


_OUTCOME = TypeAdapter(Outcome)
_ROWS = TypeAdapter(dict[str, list[StackRow]])


def origin_directory(config: Config, origin: Origin) -> Path:
    return config.staging_dir / repository_path(origin.repo) / origin.directory_name


def make(
    config: Config,
    build: Build,
    staging: Staging,
    entries: Entries,
    known: Mapping[str, object],
    reusable: Sequence[Installation],
    hidden: Sequence[Path],
    present: Sequence[str],
) -> None:
    """`present` has the directories of the stack that the node has to see too. `known` says
    what the bot has installed there."""
    site, easybuild, target = config.buildenv, config.easybuild_for(build.target), build.target
    node_arch = config.node_types[target.node_type].cpu_subdir
    other_cpu = f"`{target.arch}`" if target_options.needs_optarch(target, node_arch) else ""
    trees.remove(staging.directory)
    unwanted = shutil.ignore_patterns("__pycache__")
    for modules in JOB_SCRIPTS / "builder", JOB_SCRIPTS / "common":
        shutil.copytree(modules, staging.directory / "builder", ignore=unwanted, dirs_exist_ok=True)
    settings = {
        "command": program_at(config, easybuild.command),
        "options": easybuild.options,
        "defaults": target_options.defaults(target),
        "other_cpu": other_cpu,
        "site_script": site.site_config_script,
        "load_modules": site.load_modules,
        "variables": build.overrides.variables,
        "robot_paths": _robot_paths(entries.robot_paths, build.directory.resolve()),
        "sandbox": site.job_sandbox,
        "hidden": hidden,
        "local_tmp": site.local_tmp,
        "checkout": build.directory,
        "installpath": staging.installpath,
        "present": present,
        "is_to_be_installed": bool(config.deploycfg.deploy_permission or build.sync)
        and easybuild.install,
        "only_reads": not easybuild.install,
        "bot_programs": Path(sysconfig.get_path("scripts")).resolve(),
        "bot_uid": os.geteuid(),
        "staging": staging.directory,
        "shared_sources": config.sources_dir,
        "own_sources": staging.directory.parent / "sources",
        "kept": config.failed_builds_dir,
        "kept_bytes": easybuild.failed_builds_size,
        "min_free_bytes": site.min_free_space,
        "skips_tests": build.overrides.skips_tests,
        "is_fresh": build.overrides.is_fresh,
        "entries": [
            {**vars(each), "rebuild": each.is_rebuild, "lasting": lasting(each.options)}
            for each in entries.entries
        ],
        "touched": vars(entries.touched),
        "neighbours": entries.neighbours,
        **known,
        "sync": build.sync and {"installs": build.sync.installs, "force": build.sync.force},
        "reusable": {e.key: {"directory": e.directory, "digest": e.digest} for e in reusable},
    }
    (staging.directory / "settings.json").write_text(json.dumps(settings, default=str))
    script = start_script(config, target, staging.directory)
    (staging.directory / SCRIPT).write_bytes(os.fsencode(script))


def program_at(config: Config, command: Sequence[str]) -> list[str]:
    """A relative path starts from app.cfg, and never from the checkout."""
    program, *arguments = command
    return [str(config.directory / program) if "/" in program else program, *arguments]


def target_variables(target: Target, installpath: Path) -> dict[str, str]:
    """For the site's scripts and hooks."""
    return {
        "EESSI_BOT_TARGET": str(target),
        "EESSI_BOT_NODE_TYPE": target.node_type,
        "EESSI_BOT_ARCH": target.arch,
        "EESSI_BOT_ACCELERATOR": target.accelerator,
        "EESSI_BOT_REPO_ID": target.repo_id,
        "EESSI_BOT_INSTALLPATH": str(installpath),
    }


def start_script(config: Config, target: Target, staging: Path) -> str:
    site, variables = config.buildenv, target_variables(target, config.installpath(target))
    lines = [
        "#!/bin/bash",
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        f"bot_staging={shlex.quote(str(staging))}",
        f"bot_site_script={shlex.quote(site.site_config_script)}",
        f"bot_modules=({shlex.join(site.load_modules.replace(',', ' ').split())})",
        f"bot_http_proxy={shlex.quote(site.http_proxy)}",
        f"bot_https_proxy={shlex.quote(site.https_proxy)}",
        (JOB_SCRIPTS / "start-builder.sh").read_text(),
    ]
    return "\n".join(lines)


def write_order(
    job: Job,
    options: Sequence[Option],
    peaks: Mapping[str, int],
    interval_s: float | None,
    finds_the_fault: bool,
) -> None:
    """With `finds_the_fault`, tests that fail are repeated until it is known for which ones."""
    order = {
        "part": job.id,
        "easyconfigs": job.work.easyconfigs,
        "builds_all": job.work.builds_all,
        "is_parallel": job.work.is_parallel,
        "tests": job.work.tests,
        "finds_the_fault": finds_the_fault,
        "memory_bytes": requested(options).memory_bytes,
        "expected_bytes": peaks,
        "interval_s": interval_s,
    }
    safe_files.write(job.directory / ORDER, json.dumps(order).encode())


def read_survey(staging: Staging) -> tuple[Staging, list[Installation]] | None:
    """What the first job has found, if it has got that far. Dependencies come first."""
    content = safe_files.read_whole(staging.directory / "plan.json", _MAX_SURVEY_BYTES)
    if content is None:
        return None
    try:
        found = _Survey.model_validate_json(content)
    except ValidationError:
        found = _Survey(problem="EasyBuild's list of what is missing can't be read")
    kind = Kind.SITE if found.kind == "SITE" else None
    first_format = FirstFormat(found.software_dir, found.modules_dir, found.against)
    surveyed = replace(
        staging,
        is_surveyed=True,
        cause=Cause("", kind, story=found.problem) if found.problem else None,
        installed=found.installed,
        roots=found.roots,
        modules_suffix=found.suffix,
        present=found.present,
        test_only=found.test_only,
        warnings=tuple(_warnings(found)),
        first_format=first_format if found.software_dir else None,
    )
    return surveyed, [_installation(each, found.against.get(each.module)) for each in found.builds]


def read_rows(staging: Staging) -> list[StackRow] | None:
    """Of a sync. None if the first job has not got that far."""
    content = safe_files.read_whole(staging.directory / "rows.json", _MAX_SURVEY_BYTES)
    return _ROWS.validate_json(content)["rows"] if content else None


def _warnings(found: _Survey) -> Iterator[str]:
    def named(paths: Sequence[str]) -> str:
        shown = [f"`{clipped(visible(each), 200).replace('`', '')}`" for each in paths[:_MAX_NAMED]]
        return first_of(shown, _MAX_NAMED, len(paths))

    if paths := [each for each in found.unused if each.endswith(".eb")]:
        yield f"No entry needs {named(paths)}. To have an easyconfig built, add it to an easystack."
    if paths := [each for each in found.unused if each.endswith((".patch", ".py"))]:
        how = " An easyblock counts only if `include-easyblocks` names it."
        yield f"Nothing here uses {named(paths)}.{how * any(e.endswith('.py') for e in paths)}"
    for name, why in list(found.unread.items())[:1]:
        yield (
            f"It is not known whether the change affects {named(list(found.unread))}, since "
            f"EasyBuild can't read {named([name])}: {clipped(why, 200).rstrip('.')}."
        )


def _installation(found: _Missing, live: LiveState | None) -> Installation:
    return Installation(
        **found.model_dump(exclude={"software", "problem", "replaces", "needs_tests"}),
        tests="due" if found.needs_tests else "",
        software=found.software and Software(*found.software),
        replaces=found.replaces or bool(live and live.fingerprint),
        stage="failed" if found.problem else "reused" if found.digest else "waiting",
        cause=Cause(found.easyconfig, None, story=clipped(found.problem, 400))
        if found.problem
        else None,
    )


def begun(staging: Staging) -> set[str]:
    """The directory names of the installations that any job has begun, by one look at the disk."""
    return {each.stem for each in staging.directory.glob("*.json")}


def read_outcome(installation: Installation, job: Job) -> Outcome | None:
    """None unless this job has begun it, or it is built."""
    content = safe_files.read_whole(Path(f"{installation.directory}.json"), 64 * KIB)
    if content is None:
        return None
    try:
        outcome = _OUTCOME.validate_json(content)
    except ValidationError:
        return Outcome("failed", job.id, job.times.sbatch, problem=_NONSENSE)
    return outcome if outcome.part == job.id or outcome.state == "built" else None


def logs_of(job: Job, easyconfig: str) -> Path:
    """It has `output.txt`, and where easyconfigs were built side by side, `profile.txt`."""
    return job.directory / LOGS / easyconfig


def has_public_logs(job: Job, installation: Installation) -> bool:
    return not (
        installation.group or (logs_of(job, installation.easyconfig) / "restricted").exists()
    )


def _robot_paths(written: str, checkout: Path) -> list[str]:
    """`eb` puts its own in place of an empty one."""
    paths = written.split(":")
    if all(each and not each.startswith("/") for each in paths):
        paths.append("")
    return [each and str(checkout / each) for each in paths]
