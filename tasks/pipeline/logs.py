"""A build's logs: what they say about a failure, and which of them people get to read."""

import logging
from pathlib import Path

from tasks.bot import Bot
from tools.builder import staging
from tools.common import safe_files
from tools.common.errors import BotError
from tools.common.isolated import call_in_child
from tools.config.model import Config
from tools.easybuild.logs import causes, pages
from tools.easybuild.logs.locate import Places
from tools.model import Build, Cause

log = logging.getLogger(__name__)


def places_of(config: Config, build: Build) -> Places:
    logs = config.buildenv.build_logs_dir
    # EESSI's scripts copy the logs of failed builds there.
    kept, is_unconfined = Path(logs) if logs else None, config.buildenv.job_sandbox != "required"
    return Places(build.directory, kept, build.files.job_id, is_unconfined)


def causes_of(
    config: Config, build: Build, *, has_failed: bool, was_killed: bool, have_tests_failed: bool
) -> tuple[Cause, ...]:
    output, places = build.log_file(), places_of(config, build)
    found = causes.causes(output, places, was_killed=was_killed) if has_failed else []
    found += causes.test_cause(output, places) if have_tests_failed else []
    return tuple(as_allowed(config, each) for each in found)


def as_allowed(config: Config, cause: Cause) -> Cause:
    """Where logs stay private, the kind is all that is told."""
    return cause if config.reports.log_excerpts else Cause(cause.easyconfig, cause.kind, "", ())


def logs_of(config: Config, build: Build) -> list[tuple[str, Path]]:
    """With their titles. EasyBuild's are looked for anew, since the directory may have moved."""
    output, places = build.log_file(), places_of(config, build)
    logs = {output: f"The output of job {build.job_name}"}
    outputs = [output]
    if build.part:
        outputs = [staging.logs_of(build, name) / "output.txt" for name in build.easyconfigs]
        outputs = outputs or sorted((build.directory / staging.LOGS).glob("*/output.txt"))
        outputs = [each for each in outputs if staging.has_public_logs(build, each.parent.name)]
    for each in outputs if build.report and not build.succeeded else ():
        for cause in causes.causes(each, places):
            if cause.log and build.part and build.part.is_parallel:
                logs[each] = f"The output of {cause.easyconfig}"
            if cause.log:
                logs.setdefault(cause.log, f"EasyBuild's log of {cause.easyconfig or 'the build'}")
    if not build.report and (running := causes.running_log(output, places)):
        logs[running] = "EasyBuild's log"
    return [(title, path) for path, title in logs.items()][: 1 + causes.MAX_CAUSES]


def pack_logs(bot: Bot, build: Build, jobs: list[Build]) -> bool:
    """Leave these jobs' logs in the build's directory, if the forge can keep them."""
    config = bot.config()
    has_room = config.git.hosting_platform == "gitea" or config.profiling.plots == "image"
    if not (has_room and config.reports.log_excerpts):
        return False
    logs = [each for job in jobs for each in logs_of(config, job)][: 1 + causes.MAX_CAUSES]
    try:
        # Scrubbing megabytes would slow down every other thread.
        if content := call_in_child(pages.compressed, logs, build.directory):
            safe_files.write(build.files.packed_logs, content)
    except (BotError, OSError) as error:
        log.warning("%s: its logs could not be packed: %s", build, error)
        return False
    return bool(content)
