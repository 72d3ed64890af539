"""A build's staging directory, through which the bot and its jobs talk. No easyconfig can see it.

    builder/, start.sh   the program that the jobs run, as it was when the build began
    settings.json        from the bot: the entries, the site's settings, and what can be reused
    plan.json            from the first job: what is missing, with its edges and keys
    N/                   what one easyconfig has written; staged.py describes it
    N.json               from the job that builds it: how far that is

Beside it lie the pull request's other builds, and `sources`.
"""

import json
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from tools.builder import target_options
from tools.common import safe_files, trees
from tools.common.bundled import JOB_SCRIPTS
from tools.common.text import clipped
from tools.common.units import KIB, MIB
from tools.config.model import Config
from tools.easybuild.easystack.wanted import Wanted
from tools.model import Build, Installation, LiveState, Plan, PullRef, Reason, Software
from tools.slurm.options import Option, requested

SCRIPT, LOGS = "start.sh", "_bot_logs"
_NONSENSE = "its job has written a result that makes no sense"
_MAX_PLAN_BYTES = 32 * MIB


class _Planned(BaseModel):
    easyconfig: str
    needs: tuple[str, ...]
    reason: Reason
    module: str
    directory: str
    key: str
    subdir: str = ""
    software: tuple[str, str, str, str] | None = None
    digest: str = ""
    problem: str = ""
    replaces: bool = False
    group: str = ""


class _Survey(BaseModel):
    problem: str = ""
    kind: str = ""
    builds: list[_Planned] = []
    installed: tuple[str, ...] = ()
    test_only: str = ""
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
    part: int
    start: _Time
    end: _Time = 0
    digest: Annotated[str, Field(pattern="^([0-9a-f]{64})?$")] = ""
    problem: str = ""
    # The name of a `Kind`, for a problem that is not the pull request's fault.
    kind: Literal["", "SITE", "REPLACED", "DISK"] = ""


_OUTCOME = TypeAdapter(Outcome)


def pull_directory(config: Config, pr: PullRef) -> Path:
    return config.staging_dir / pr.repo / f"pr_{pr.number}"


def make(
    config: Config,
    build: Build,
    plan: Plan,
    entries: Sequence[Wanted],
    edited: Sequence[str],
    reusable: Sequence[Installation],
    hidden: Sequence[Path],
    present: Sequence[str],
) -> None:
    """`present` has the directories of the stack that the node has to see too."""
    site, easybuild, target = config.buildenv, config.easybuild, build.target
    node_arch = config.node_types[target.node_type].cpu_subdir
    other_cpu = f"`{target.arch}`" if target_options.needs_optarch(target, node_arch) else ""
    trees.remove(plan.staging)
    unwanted = shutil.ignore_patterns("__pycache__")
    for modules in JOB_SCRIPTS / "builder", JOB_SCRIPTS / "common":
        shutil.copytree(modules, plan.staging / "builder", ignore=unwanted, dirs_exist_ok=True)
    settings = {
        "command": eb_command(config),
        "options": easybuild.options,
        "defaults": target_options.defaults(target),
        "other_cpu": other_cpu,
        "site_script": site.site_config_script,
        "load_modules": site.load_modules,
        "variables": build.wishes.variables,
        "robot_paths": _robot_paths(easybuild.robot_paths, build.directory.resolve()),
        "sandbox": site.job_sandbox,
        "hidden": hidden,
        "local_tmp": site.local_tmp,
        "checkout": build.directory,
        "installpath": plan.installpath,
        "present": present,
        "is_to_be_installed": bool(config.deploycfg.deploy_permission),
        "bot_uid": os.geteuid(),
        "staging": plan.staging,
        "shared_sources": config.sources_dir,
        "own_sources": plan.staging.parent / "sources",
        "is_fresh": build.wishes.is_fresh,
        "entries": [{**vars(each), "rebuild": each.is_rebuild} for each in entries],
        "edited": edited,
        "reusable": {e.key: {"directory": e.directory, "digest": e.digest} for e in reusable},
    }
    (plan.staging / "settings.json").write_text(json.dumps(settings, default=str))
    (plan.staging / SCRIPT).write_bytes(os.fsencode(start_script(config, plan.staging)))


def eb_command(config: Config) -> list[str]:
    program, *arguments = config.easybuild.command
    return [str(config.directory / program) if "/" in program else program, *arguments]


def start_script(config: Config, staging: Path) -> str:
    site = config.buildenv
    lines = [
        "#!/bin/bash",
        f"bot_staging={shlex.quote(str(staging))}",
        f"bot_site_script={shlex.quote(site.site_config_script)}",
        f"bot_modules=({shlex.join(site.load_modules.replace(',', ' ').split())})",
        f"bot_http_proxy={shlex.quote(site.http_proxy)}",
        f"bot_https_proxy={shlex.quote(site.https_proxy)}",
        (JOB_SCRIPTS / "start-builder.sh").read_text(),
    ]
    return "\n".join(lines)


def write_order(
    part: Build, options: Sequence[Option], peaks: Mapping[str, int], interval_s: float | None
) -> None:
    assert part.part
    order = {
        "part": part.id,
        "easyconfigs": part.easyconfigs,
        "builds_all": part.part.builds_all,
        "is_parallel": part.part.is_parallel,
        "memory_bytes": requested(options).memory_bytes,
        "expected_bytes": peaks,
        "interval_s": interval_s,
    }
    safe_files.write(part.directory / "_bot_order.json", json.dumps(order).encode())


def read_survey(plan: Plan) -> None:
    """Fill in what the first job has found, if it has got that far."""
    content = safe_files.read_whole(plan.staging / "plan.json", _MAX_PLAN_BYTES)
    if content is None:
        return
    try:
        found = _Survey.model_validate_json(content)
    except ValidationError:
        found = _Survey(problem="EasyBuild's list of what is missing can't be read")
    plan.is_surveyed, plan.problem, plan.test_only = True, found.problem, found.test_only
    plan.needs_admin = found.kind == "SITE"
    plan.installed, plan.against = found.installed, found.against
    plan.roots, plan.modules_suffix, plan.present = found.roots, found.suffix, found.present
    plan.software_dir, plan.modules_dir = found.software_dir, found.modules_dir
    plan.installations = [
        Installation(
            **each.model_dump(exclude={"software", "problem"}),
            software=each.software and Software(*each.software),
            stage="failed" if each.problem else "reused" if each.digest else "waiting",
            problem=clipped(each.problem, 400),
        )
        for each in found.builds
    ]


def read_outcome(installation: Installation, part: Build) -> Outcome | None:
    """None unless this part has begun it, or it is built."""
    content = safe_files.read_whole(Path(f"{installation.directory}.json"), 64 * KIB)
    if content is None:
        return None
    try:
        outcome = _OUTCOME.validate_json(content)
    except ValidationError:
        return Outcome("failed", part.id, part.submitted_at, problem=_NONSENSE)
    return outcome if outcome.part == part.id or outcome.state == "built" else None


def free(installation: Installation) -> None:
    """What a job has left of an easyconfig that it did not finish."""
    trees.remove(Path(installation.directory))
    trees.remove(Path(f"{installation.directory}.json"))


def logs_of(part: Build, easyconfig: str) -> Path:
    """It has `output.txt`, and where easyconfigs were built side by side, `profile.txt`."""
    return part.directory / LOGS / easyconfig


def has_public_logs(part: Build, easyconfig: str) -> bool:
    return not (logs_of(part, easyconfig) / "restricted").exists()


def _robot_paths(written: str, checkout: Path) -> list[str]:
    """`eb` puts its own in place of an empty one."""
    paths = [os.path.expanduser(each.strip()) for each in written.split(":")]  # noqa: PTH111
    if all(each and not each.startswith("/") for each in paths):
        paths.append("")
    return [each and str(checkout / each) for each in paths]
