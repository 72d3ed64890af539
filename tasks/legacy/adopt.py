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
from tools.comments.header import header
from tools.common import safe_files, units
from tools.common.errors import BotError, TemporaryError
from tools.forge.base import Comment
from tools.jobdir.result_file import read_result
from tools.model import Build, PullRef, Report, Row, State
from tools.scheduler.base import Observation
from tools.slurm.options import parse_options

log = logging.getLogger(__name__)


def adopt_jobs_of(bot: Bot, pr: PullRef) -> None:
    """Adopt the jobs that are over, from their files alone."""
    config = bot.config()
    for build in _unknown_jobs(bot, original_jobs.id_links(config, pr.number)):
        assert build.link
        if build.pr != pr or original_jobs.is_listed(config, build.link, "submitted"):
            continue
        has_result = os.path.lexists(build.files.result)
        if has_result or not original_jobs.may_be_unreported(config, build.link):
            _mark_finished(build)
            _add(bot, build)


def adopt_unreported_jobs(
    bot: Bot, only_pr: PullRef | None = None, only_jobs: Collection[str] = ()
) -> None:
    """Adopt the jobs that are queued or running, or have ended with nobody to report them."""
    config = bot.config()
    links = [
        link
        for link in original_jobs.id_links(config, only_pr.number if only_pr else None)
        if (not only_jobs or link.name in only_jobs)
        and original_jobs.may_be_unreported(config, link)
    ]
    builds = [build for build in _unknown_jobs(bot, links) if only_pr in (None, build.pr)]
    if not builds:
        return
    jobs = [build.job for build in builds if build.job]
    located = bot.scheduler.locate(jobs, min(build.submitted_at for build in builds))
    by_pr = defaultdict(list)
    for build in builds:
        assert build.job
        build.job, seen = located[build.job]
        # The original took a job of another name for another instance's.
        if not config.buildenv.job_name or seen.record.name in (None, config.buildenv.job_name):
            by_pr[build.pr].append((build, seen))
    for pr, its_builds in by_pr.items():
        try:
            comments = bot.forge.comments(pr)
            for build, seen in its_builds:
                _adopt_unreported(bot, build, seen, comment_of(bot, build, comments))
        except TemporaryError:
            raise
        except (BotError, OSError) as error:
            log.warning("%s: its jobs can't be taken over: %s", pr, error)


def with_own_comment(bot: Bot, build: Build) -> Build:
    """The build, with the comment id from its metadata file checked. Call it before an edit."""
    if build.source or build.comment_url or build.header:
        return build
    comment = comment_of(bot, build, bot.forge.comments(build.pr))
    with bot.store.builds.edit(build.id) as build:
        _attach(bot, build, comment)
    return build


def _unknown_jobs(bot: Bot, links: Iterable[Path]) -> list[Build]:
    known: dict[str, set[Path | None]] = {}
    builds = []
    for link in links:
        number = link.parent.name.removeprefix("pr_")
        if number not in known and number.isdecimal():
            known[number] = {each.link for each in bot.store.builds.of_number(int(number))}
        if link not in known.get(number, ()) and original_jobs.can_be_followed(link):
            builds.append(original_jobs.read_job(bot.config(), link))
    return [build for build in builds if build]


def _add(bot: Bot, build: Build) -> bool:
    """False if its directory is that of a build already, in whichever repository."""
    place = build.directory.resolve()
    with bot.store.transaction():
        others = bot.store.builds.of_number(build.pr.number)
        namesakes = (each for each in others if each.directory.name == place.name)
        if any(each.directory.resolve() == place for each in namesakes):
            return False
        bot.store.builds.add(build)
    log.info("%s: taken over as %s", build, build.state)
    return True


def _mark_finished(build: Build) -> None:
    result, test = read_result(build.files.result), read_result(build.files.test)
    build.state = State.FINISHED
    build.over_since = build.files.result.lstat().st_mtime if result else build.created_at
    build.report = Report(
        result.verdict if result else "UNKNOWN",
        test_verdict=test.verdict if test else None,
        artefacts=result.artefacts if result else (),
    )


def _adopt_unreported(bot: Bot, build: Build, seen: Observation, comment: Comment | None) -> None:
    if comment is None and not _is_clone_of_its_repository(build):
        log.warning("%s: not taken over: only its metadata file names that repository", build)
        return
    _attach(bot, build, comment)
    said = set(_rows(comment.body)) if comment else set()
    if seen.over and "finished" in said:
        _mark_finished(build)
    elif seen.over and seen.record.state is None:
        # Slurm has forgotten it, so there is nothing to wait for.
        build.state, build.over_since = State.ENDED, time.time()
    else:
        build.state = State.RUNNING if "running" in said else State.QUEUED
        # A hold that came after the release is on purpose.
        if seen.reason == "JobHeldUser" and not said & {"released", "received", "running"}:
            _release(bot, build, seen)
    with bot.store.transaction():
        if _add(bot, build) and (build.rows or build.warnings):
            bot.show(build)


def _release(bot: Bot, build: Build, seen: Observation) -> None:
    assert build.job
    options = parse_options([f"--partition={seen.record.partition}"], "Slurm")
    try:
        bot.scheduler.release(build.job, options)
    except TemporaryError:
        raise
    except BotError as error:
        build.warnings.append(f"The job is held, and an admin has to release it. {error}")
    else:
        build.add_row("released", bot.config().new_job_comments.awaits_launch.format(extra_info=""))


def _attach(bot: Bot, build: Build, comment: Comment | None) -> None:
    if comment:
        build.comment_id, build.comment_url = comment.id, comment.url
    else:
        build.comment_id, build.header = None, header(bot.config(), build)
        build.rows.insert(0, Row(build.created_at, "submitted", f"job id `{build.files.job_id}`"))


def comment_of(bot: Bot, build: Build, comments: list[Comment]) -> Comment | None:
    """The bot account's own comment that announced the job; the claimed one, if several did."""
    job_id = build.files.job_id

    def announces_job(body: str) -> bool:
        return bool(
            re.search(rf"/pr_{build.pr.number}/{job_id}\b(?!\.\d)", status_table.split(body)[0])
            or re.search(rf"\b{job_id}\b(?! seconds|\.\d)", _rows(body).get("submitted", ""))
        )

    own = [each for each in comments if each.author == bot.forge.own_login() and _rows(each.body)]
    fitting = [each for each in own if announces_job(each.body)]
    return min(fitting, key=lambda each: each.id != build.comment_id, default=None)


def _rows(body: str) -> dict[str, str]:
    """The text of a job comment's rows, by status."""
    rows = map(status_table.cells, status_table.split(body)[1])
    return {row[1]: row[2] for row in rows if len(row) == 3}


def _is_clone_of_its_repository(build: Build) -> bool:
    settings = safe_files.read_tail(build.directory / ".git" / "config", units.MIB)
    return bool(re.search(rf"[:/]{re.escape(build.pr.repo)}(\.git)?$", settings, re.M | re.I))
