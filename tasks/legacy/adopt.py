"""Make builds of ours out of the jobs of the original bot."""

import logging
import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from tasks.bot import Bot
from tasks.legacy import original_jobs
from tools.comments import status_table
from tools.comments.job_comment import announcing
from tools.common import safe_files, units
from tools.common.errors import BotError, TemporaryError
from tools.forge.base import Comment
from tools.jobdir import job_links
from tools.jobdir.result_file import read_result
from tools.model import Build, FinalReport, Job, JobState, Posted, PullRef, Report
from tools.scheduler.base import Observation
from tools.slurm.options import parse_options

log = logging.getLogger(__name__)


def take_over_finished(bot: Bot, pr: PullRef) -> None:
    """The jobs that are over, from their files alone."""
    config = bot.config()
    for build, job in _unknown_jobs(bot, original_jobs.id_links(config, pr.number)):
        assert job.link
        if build.pr != pr or original_jobs.is_listed(config, job.link, "submitted"):
            continue
        has_result = os.path.lexists(job.files.result)
        if has_result or not original_jobs.may_be_unreported(config, job.link):
            _mark_finished(build, job)
            _add(bot, build, job)


def take_over_unreported(
    bot: Bot, only_pr: PullRef | None = None, only_jobs: Collection[str] = ()
) -> None:
    """The jobs that are queued or running, or have ended with nobody to report them."""
    config = bot.config()
    links = [
        link
        for link in original_jobs.id_links(config, only_pr.number if only_pr else None)
        if (not only_jobs or link.name in only_jobs)
        and original_jobs.may_be_unreported(config, link)
    ]
    found = [
        (build, job) for build, job in _unknown_jobs(bot, links) if only_pr in (None, build.pr)
    ]
    if not found:
        return
    refs = [job.ref for _, job in found if job.ref]
    located = bot.scheduler.locate(refs, min(job.times.sbatch for _, job in found))
    by_pr = defaultdict(list)
    for build, job in found:
        assert job.ref
        job.ref, seen = located[job.ref]
        # The original took a job of another name for another instance's.
        if not config.buildenv.job_name or seen.record.name in (None, config.buildenv.job_name):
            by_pr[build.pr].append((build, job, seen))
    for pr, its_jobs in by_pr.items():
        try:
            comments = bot.own_comments(pr)
            for build, job, seen in its_jobs:
                comment = announcing(comments, pr.number, job.name, build.comment.id)
                _take_over_one(bot, build, job, seen, comment)
        except TemporaryError:
            raise
        except (BotError, OSError) as error:
            log.warning("%s: its jobs can't be taken over: %s", pr, error)


def _unknown_jobs(bot: Bot, links: Iterable[Path]) -> list[tuple[Build, Job]]:
    found = []
    for link in links:
        is_known = any(each.link == link for each in bot.store.jobs.named(link.name))
        if is_known or not job_links.is_whole_build(link):
            continue
        if build := original_jobs.build_of(bot.config(), link):
            found.append((build, original_jobs.job_of(build, link)))
    return found


def _add(bot: Bot, build: Build, job: Job) -> None:
    """Unless its directory is that of a build already, in whichever repository."""
    place = build.directory.resolve()
    with bot.store.transaction():
        others = bot.store.builds.of_number(build.pr.number)
        namesakes = (each for each in others if each.directory.name == place.name)
        if any(each.directory.resolve() == place for each in namesakes):
            return
        bot.store.builds.add(build, job)
    log.info("%s: taken over as %s", build.name_of(job), job.state)


def _mark_finished(build: Build, job: Job) -> None:
    result, test = read_result(job.files.result), read_result(job.files.test)
    job.state = JobState.FINISHED
    ended_at = job.files.result.lstat().st_mtime if result else build.created_at
    job.times.seen_over = job.times.ended = ended_at
    job.report = FinalReport(
        result.verdict if result else "UNKNOWN",
        test_verdict=test.verdict if test else None,
        artefacts=result.artefacts if result else (),
    )
    build.report = Report.of_job(job, build.overrides.skips_tests)


def _take_over_one(
    bot: Bot, build: Build, job: Job, seen: Observation, comment: Comment | None
) -> None:
    if comment is None and not _is_clone_of_its_repository(build):
        log.warning(
            "%s: not taken over: only its metadata file names that repository", build.name_of(job)
        )
        return
    build.comment = Posted(comment.id, comment.url) if comment else Posted()
    # A comment of our own begins with the row `submitted`.
    job.times.queued = 0 if comment else build.created_at
    said = set(status_table.texts_by_status(comment.body)) if comment else set()
    if seen.over and "finished" in said:
        _mark_finished(build, job)
    elif seen.over and seen.record.state is None:
        # Slurm has forgotten it, so there is nothing to wait for.
        job.state, job.times.seen_over = JobState.ENDED, time.time()
    else:
        job.state = JobState.RUNNING if "running" in said else JobState.QUEUED
        # A hold that came after the release is on purpose.
        if seen.reason == "JobHeldUser" and not said & {"released", "received", "running"}:
            _release(bot, job, seen)
    _add(bot, build, job)


def _release(bot: Bot, job: Job, seen: Observation) -> None:
    assert job.ref
    options = parse_options([f"--partition={seen.record.partition}"], "Slurm")
    try:
        bot.scheduler.release(job.ref, options)
    except TemporaryError:
        raise
    except BotError as error:
        job.warn(f"The job is held, and an admin has to release it. {error}")
    else:
        job.times.released = time.time()


def _is_clone_of_its_repository(build: Build) -> bool:
    settings = safe_files.read_tail(build.directory / ".git" / "config", units.MIB)
    return bool(re.search(rf"[:/]{re.escape(build.pr.repo)}(\.git)?$", settings, re.M | re.I))
