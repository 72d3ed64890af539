"""The logs of a whole build that people get to read. What explains a failure comes first."""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from tasks.bot import Bot
from tasks.jobs.logs import easybuild_logs, output_of
from tools.builder import staging
from tools.builder.tested import Results, output_in, read_results
from tools.comments.easyconfigs import short_name
from tools.common import safe_files
from tools.common.errors import BotError
from tools.common.isolated import call_in_child
from tools.config.model import Config
from tools.easybuild.logs import causes, pages
from tools.easybuild.logs.pages import Log
from tools.forge.connect import platform_of
from tools.model import Build, Installation, Job, Kind
from tools.store.tables import Tables

log = logging.getLogger(__name__)


def logs_of(config: Config, store: Tables, build: Build) -> Iterator[Log]:
    """A graph may have thousands, so each is looked for only when it is asked for."""
    first, installations = store.jobs.first_of(build.id), store.installations
    if build.staging and not build.staging.cause:
        failed = installations.of(build.id, "failed")
        yield from logs_of_installations(config, store, [e for e in failed if not e.digest])
        if job := store.jobs.latest_of_tests(build.id):
            yield from logs_of_tests(job)
        rest = [
            *(each for each in failed if each.digest),
            *installations.of(build.id, "building", "cancelled"),
            *installations.of(build.id, "built")[::-1],
        ]
        yield from logs_of_installations(config, store, rest)
    if first.ref:
        has_failed = bool(first.report and not first.succeeded and not build.staging)
        yield output_of(first)
        yield from easybuild_logs(config, first, first.log_file(), has_failed=has_failed)


def logs_of_tests(job: Job) -> Iterator[Log]:
    if not job.times.starts:
        return
    results = read_results(job) or Results()
    for module, each in results.dependents.items():
        if each.state == "broken" and (path := output_in(job, each.logs)):
            yield Log(f"The sanity check of {module}", path)
    yield Log(f"The output of the tests, in job {job.name}", job.log_file())


def logs_of_installations(
    config: Config, store: Tables, installations: Sequence[Installation]
) -> Iterator[Log]:
    """First the output of each. Then, for a failure, EasyBuild's log and the job's output."""
    begun = []
    for each in (each for each in installations if each.job_id):
        job = store.jobs.get(each.job_id)
        if job.times.starts and staging.has_public_logs(job, each):
            begun.append((each, job))
            if each.job_name:
                yield Log(f"The output of {short_name(each.easyconfig)}", _output(job, each))
    shown: set[int] = set()
    for each, job in begun:
        if each.stage == "failed":
            yield from easybuild_logs(config, job, _output(job, each), has_failed=True)
        # Only this has what Slurm said of a kill, and what went wrong before EasyBuild began.
        is_wanted = each.cause and (each.cause.ending or not each.job_name)
        if is_wanted and job.id not in shown:
            shown.add(job.id)
            yield output_of(job)


def pack_logs(bot: Bot, build: Build) -> bool:
    """Leave a failed build's logs in its directory, if the forge can keep them."""
    config, job = bot.config(), bot.store.jobs.first_of(build.id)
    has_room = platform_of(config).attaches_files or config.profiling.plots == "image"
    # No log would add anything to a refusal that is meant for an admin.
    failures = [
        e
        for e in (build.report.causes if build.report else ())
        if e.easyconfig or e.kind is not Kind.SITE
    ]
    if not (has_room and config.reports.log_excerpts and failures):
        return False
    failed = bot.store.installations.of(build.id, "failed")
    failed = [each for each in failed if not each.digest][: causes.MAX_CAUSES]
    logs = (
        logs_of_installations(config, bot.store, failed)
        if failed
        else logs_of(config, bot.store, build)
    )
    try:
        wanted = list(islice(logs, 2 * causes.MAX_CAUSES))
        # Scrubbing megabytes would slow down every other thread.
        if content := call_in_child(pages.compressed, wanted, build.directory):
            safe_files.write(job.files.packed_logs, content)
    except (BotError, OSError) as error:
        log.warning("its logs could not be packed: %s", error)
        return False
    return bool(content)


def _output(job: Job, installation: Installation) -> Path:
    return staging.logs_of(job, installation.easyconfig) / "output.txt"
