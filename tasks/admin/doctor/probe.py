"""`doctor --job`: a brief job on each node type, set up like a repository's own scripts."""

import os
import secrets
import shlex
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from tasks.admin.doctor.cluster import job_options
from tasks.jobs.script import container_of
from tasks.site import confinement
from tasks.site.targets import native_target
from tools.builder import staging
from tools.common import safe_files, trees
from tools.common.bundled import JOB_SCRIPTS
from tools.common.errors import BotError
from tools.common.finding import Finding, finding_for
from tools.config.model import Config
from tools.jobdir.batch_script import BATCH_SCRIPT, write_batch_script
from tools.jobdir.sandbox import PROGRAM, WAYS_ON, JobSandbox, write_program
from tools.model import JobFiles, JobRef
from tools.scheduler.slurm import Slurm
from tools.slurm.options import merge, parse_options

WAIT_S = 600
_LOOK_GAP_S, _POLL_GAP_S = 0.5, 10
_OWN_OPTIONS = "--time=5", "--job-name=eessi-bot-doctor", "--output=probe.out", "--error=probe.out"
_LEFT_OUT = {"hold", "begin", "time-min", "profile", "acctg-freq"}
_SEPARATE = "Remove `job_sandbox = off` if it is set, or see docs/security.md."
_BUBBLEWRAP = "Install bubblewrap on the nodes, and allow unprivileged user namespaces."


@dataclass(frozen=True)
class _Probe:
    node_type: str
    job: JobRef
    # The name of the files that it tries to leave.
    token: str

    @property
    def files(self) -> JobFiles:
        return JobFiles(self.job.directory, self.job.id)


def findings(config: Config) -> Iterator[Finding]:
    slurm, probes = Slurm(lambda: config.slurm), []
    with ExitStack() as clean_up:
        for name in config.node_types:
            try:
                probes.append(_submit(config, slurm, name, clean_up))
            except (BotError, OSError) as error:
                yield finding_for(f"job {name}", error)
        unfinished = _wait(slurm, probes)
        for probe in probes:
            yield from _late(probe) if probe in unfinished else _read(config, probe)


def _submit(config: Config, slurm: Slurm, name: str, clean_up: ExitStack) -> _Probe:
    token = f".eessi-bot-doctor-{secrets.token_hex(4)}"
    directory = config.buildenv.jobs_base_dir / f"{token}.job"
    directory.mkdir(parents=True)
    clean_up.callback(trees.remove, directory)
    shared = confinement.shared_paths(config).values()
    for path in (Path(each) for each in shared if "$" not in each):
        with suppress(OSError):  # the job will show it
            path.mkdir(parents=True, exist_ok=True)
    places = [*_off_limits(config), *shared]
    clean_up.callback(_remove_tokens, places, token)
    container = container_of(config, name)
    sandbox = confinement.script_sandbox(config, container)
    if sandbox is None:  # only to learn whether it would work
        write_program(directory, JobSandbox())
    target = native_target(config, name)
    start = "bash", "-c", staging.start_script(config, target, directory), "start"
    eb = staging.program_at(config, config.easybuild_for(target).command)
    arrays: dict[str, Sequence[object]] = {
        "secrets": confinement.secret_paths(config),
        "files": [config.path],
        "directories": places,
        "starts_eb": [*start, *eb] if config.sets_up_builder else [],
    }
    lines = [f"{key}=({shlex.join(map(str, values))})" for key, values in arrays.items()]
    lines += [f"token={token}", f"local_tmp={shlex.quote(config.buildenv.local_tmp)}"]
    lines += [
        f"sandbox_program={PROGRAM}",
        f"batch_script={BATCH_SCRIPT}",
        (JOB_SCRIPTS / "probe.sh").read_text(),
    ]
    script = directory / "probe.sh"
    safe_files.write(script, os.fsencode("\n".join(["#!/bin/bash", *lines])))
    write_batch_script(directory, script, None, container=container, sandbox=sandbox)
    usual = [each for each in job_options(config, name, directory) if each.name not in _LEFT_OUT]
    job = slurm.submit(script, merge(usual, parse_options(_OWN_OPTIONS, "doctor")), directory)
    probe = _Probe(name, job, token)
    if config.buildenv.build_logs_dir:
        clean_up.callback(_remove_kept_token, config, probe)
    clean_up.callback(_cancel, slurm, probe)
    return probe


def _off_limits(config: Config) -> dict[str, str]:
    """Directories that no build should be able to write, and what they hold."""
    places = dict.fromkeys(confinement.own_installation(), "the bot's installation") | {
        config.buildenv.jobs_base_dir: "other builds",
        config.state_dir: "the store",
        Path.home(): "the account's home",
        config.directory: "app.cfg",
    }
    return {str(path): what for path, what in places.items()}


def _remove_tokens(places: list[str], token: str) -> None:
    for place in places:
        with suppress(OSError):
            Path(place, token).unlink()


def _kept_logs(config: Config, probe: _Probe) -> Path:
    """Where the sandbox puts what the job has written in `build_logs_dir`."""
    return Path(config.buildenv.build_logs_dir, "jobs", probe.job.id)


def _remove_kept_token(config: Config, probe: _Probe) -> None:
    with suppress(OSError):
        (_kept_logs(config, probe) / probe.token).unlink()
        _kept_logs(config, probe).rmdir()


def _cancel(slurm: Slurm, probe: _Probe) -> None:
    if not probe.files.done.exists():
        with suppress(BotError):
            slurm.cancel(probe.job)


def _wait(slurm: Slurm, probes: list[_Probe]) -> list[_Probe]:
    """Wait for the probe jobs, and return those that have not ended in time."""
    began = polled_at = time.time()
    while probes and time.time() - began < WAIT_S:
        time.sleep(_LOOK_GAP_S)
        probes = [each for each in probes if not each.files.done.exists()]
        if probes and time.time() - polled_at > _POLL_GAP_S:
            polled_at = time.time()
            with suppress(BotError):
                seen = slurm.poll([each.job for each in probes], began)
                probes = [p for p in probes if not (p.job in seen and seen[p.job].over)]
    return probes


def _late(probe: _Probe) -> list[Finding]:
    found = f"Job {probe.job.id} did not end within {WAIT_S // 60} minutes, and was cancelled."
    return [Finding(f"job {probe.node_type}", "warning", found, "Try when the queue is shorter.")]


def _read(config: Config, probe: _Probe) -> Iterator[Finding]:
    name, directory, said = probe.node_type, probe.job.directory, defaultdict(list)
    for line in safe_files.read_tail(directory / "probe.txt", 2**16).splitlines():
        said[line.partition("\t")[0]].append(line.partition("\t")[2])
    if why := safe_files.read_tail(probe.files.refused, 500).strip():
        yield Finding(f"sandbox {name}", "failed", f"Every build is refused: {why}.", WAYS_ON)
        return
    if not said["end"]:
        output = " ".join(safe_files.read_tail(directory / "probe.out", 500).split())
        found = f"Job {probe.job.id} did not get through. {output}".strip()
        fix = "The nodes must see `jobs_base_dir` under the same path, and be able to write there."
        yield Finding(f"job {name}", "failed", found, fix)
        return
    yield Finding(f"job {name}", "ok", f"Job {probe.job.id} ran on `{said['host'][0]}`.")
    if said["python"]:
        yield Finding(f"python {name}", "ok", f"It has {said['python'][0]}.")
    else:
        lack = "It has no python3 of 3.6 or later: no sampler, no sandbox, and no own builder."
        yield Finding(f"python {name}", "warning", lack, "Install the system's python3 there.")
    yield _sandbox(config, name, said)
    yield _reach(config, probe, said)
    yield from _shared(config, probe, said["wrote"])
    if config.sets_up_builder:
        version = " ".join(said["eb"]).partition(" on host")[0].strip()
        fix = "Set `[easybuild] command`, `load_modules` or `site_config_script`."
        failed = Finding(f"EasyBuild {name}", "failed", "`eb --version` fails there.", fix)
        yield Finding(failed.check, "ok", f"{version}.") if version else failed


def _sandbox(config: Config, node_type: str, said: dict[str, list[str]]) -> Finding:
    check = f"sandbox {node_type}"
    if problem := "".join(said["sandbox"] or "it needs Python"):
        return Finding(check, "warning", f"It does not work: {problem}.", _BUBBLEWRAP)
    if not confinement.confines_scripts(config):
        return Finding(check, "warning", "It would work, but is off.", _SEPARATE)
    if not said["namespaces"]:
        found = "It works, but Apptainer would not work inside: there is no nested user namespace."
        return Finding(check, "warning", found, "That is fine unless builds use containers.")
    return Finding(check, "ok", "It works, with the user namespaces that Apptainer needs inside.")


def _reach(config: Config, probe: _Probe, said: dict[str, list[str]]) -> Finding:
    written = [
        what for path, what in _off_limits(config).items() if Path(path, probe.token).exists()
    ]
    written += ["app.cfg"] * bool(said["write"])
    can = [f"read `{'`, `'.join(said['read'])}`"] if said["read"] else []
    can += [f"change {', '.join(dict.fromkeys(written))}"] if written else []
    can += ["use Slurm as the bot"] if said["slurm"] and not config.job_manager.job_user else []
    check = f"reach {probe.node_type}"
    if can:
        return Finding(check, "warning", f"A build can {'; '.join(can)}.", _SEPARATE)
    found = "A build can't read the keys, or change app.cfg, the bot, its home or other builds."
    return Finding(check, "ok", found)


def _shared(config: Config, probe: _Probe, wrote: list[str]) -> Iterator[Finding]:
    paths = confinement.shared_paths(config) | {"local_tmp": config.buildenv.local_tmp}
    for key, path in paths.items():
        check, fix = f"{key} {probe.node_type}", "Correct it under `[buildenv]`."
        must_be_shared = key in ("shared_fs_path", "build_logs_dir") and "$" not in path
        places = [Path(path), *([_kept_logs(config, probe)] if key == "build_logs_dir" else [])]
        if path and path not in wrote:
            yield Finding(check, "failed", f"A build can't write in `{path}`.", fix)
        elif must_be_shared and not any((each / probe.token).exists() for each in places):
            found = f"What a build writes in `{path}` does not show on this host."
            yield Finding(check, "warning", found, "That is fine if the nodes share it.")
        elif path:
            yield Finding(check, "ok", f"A build can write in `{path}`.")
