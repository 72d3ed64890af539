"""A job's logs, and what they say about a failure."""

from pathlib import Path

from tools.config.model import Config
from tools.easybuild.logs import causes
from tools.easybuild.logs.locate import Places
from tools.easybuild.logs.pages import Log
from tools.model import Cause, Job


def places_of(config: Config, job: Job) -> Places:
    logs = config.buildenv.build_logs_dir
    # EESSI's scripts copy the logs of failed builds there.
    kept, is_unconfined = Path(logs) if logs else None, config.buildenv.job_sandbox != "required"
    return Places(job.directory, kept, job.files.job_id, is_unconfined)


def causes_of(
    config: Config, job: Job, *, has_failed: bool, was_killed: bool, have_tests_failed: bool
) -> tuple[Cause, ...]:
    output, places = job.log_file(), places_of(config, job)
    found = causes.causes(output, places, was_killed=was_killed) if has_failed else []
    found += causes.test_cause(output, places) if have_tests_failed else []
    return tuple(as_allowed(config, each) for each in found)


def as_allowed(config: Config, cause: Cause) -> Cause:
    """Where logs stay private, the kind is all that is told."""
    return cause if config.reports.log_excerpts else Cause(cause.easyconfig, cause.kind)


def output_of(job: Job) -> Log:
    return Log(f"The output of job {job.name}", job.log_file())


def easybuild_logs(config: Config, job: Job, output: Path, *, has_failed: bool) -> list[Log]:
    """Those that an output mentions. They are looked for anew, since the directory may move."""
    places = places_of(config, job)
    found = causes.causes(output, places) if has_failed else []
    logs = {
        e.log: Log(f"EasyBuild's log of {e.easyconfig or 'the build'}", e.log, e.easyconfig)
        for e in found
        if e.log
    }
    if not (job.report or has_failed) and (running := causes.running_log(output, places)):
        logs[running] = Log("EasyBuild's log", running)
    return list(logs.values())
