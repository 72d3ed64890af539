"""The uploads of one label: which builds have their turn, and the record of each try."""

import logging
import time
from collections.abc import Sequence

from tasks.bot import Bot
from tasks.builder.finish import has_bucket
from tasks.deploy.policy import newest_of_each_payload, uploaded_before
from tasks.deploy.upload import FetchBase, upload
from tasks.posts.comment import with_checked_comment
from tools.common.errors import BotError, NotYetError
from tools.config.sections import ChatLevel
from tools.jobdir import job_links
from tools.model import Build, Deploy
from tools.store.inbox import Received
from tools.upload import uploaded_list

log = logging.getLogger(__name__)

_WAIT_FOR_COMMENTS_S = 300


def apply_policy(
    bot: Bot, received: Received, builds: Sequence[Build]
) -> tuple[list[Build], list[Build]]:
    """The builds to upload, and those that `once` holds back."""
    policy, chosen = (
        bot.config().deploycfg.upload_policy,
        [e for e in builds if e.artefact and (has_bucket(bot.config()) or not e.staging)],
    )
    if policy == "none":
        return [], []
    if policy != "all":
        chosen = newest_of_each_payload(chosen)
    if policy != "once":
        return chosen, []
    held = [b for b in chosen if not upload_of(b, received) and uploaded_before(bot, b)]
    return [build for build in chosen if build not in held], held


def upload_all(
    bot: Bot, received: Received, builds: Sequence[Build], fetch_base: FetchBase
) -> None:
    _wait_for_comments(bot, received, builds)
    for stale in builds:
        # Installing has given it a checksum.
        build = bot.store.builds.get(stale.id)
        if not upload_of(build, received):
            _upload(bot, received, with_checked_comment(bot, build), fetch_base)
            list_uploads(bot, received)


def upload_of(build: Build, received: Received) -> Deploy | None:
    """This label's try, if there has been one."""
    return next((e for e in build.deploys if (e.step, e.event) == ("upload", received.id)), None)


def list_uploads(bot: Bot, received: Received) -> None:
    """Bring `uploaded.txt` up to date with this label's uploads, also after a crash."""
    for build in bot.store.builds.of(received.event.pr):
        if (tried := upload_of(build, received)) and not tried.problem:
            job = bot.store.jobs.first_of(build.id)
            uploaded_list.record(job_links.origin_directory(build), job.name, build.artefact)


def _wait_for_comments(bot: Bot, received: Received, builds: Sequence[Build]) -> None:
    """Ingestion finds a job's comment by the id in the metadata."""
    is_early = time.time() - received.received_at < _WAIT_FOR_COMMENTS_S
    is_missing = any(build.source and not build.comment.id for build in builds)
    if is_early and is_missing and bot.chats_at(ChatLevel.MINIMAL):
        raise NotYetError("A job's comment is still to be posted.")


def _upload(bot: Bot, received: Received, build: Build, fetch_base: FetchBase) -> None:
    problem = ""
    try:
        upload(bot.config(), build, bot.store.repositories.present_name(build.pr.repo), fetch_base)
    except BotError as error:
        # The detail stays in the log: a script's output may hold credentials.
        log.warning("%s: not uploaded: %s", build, error)
        problem = f"{error.message} {error.hint}".strip()
    else:
        log.info("%s: uploaded %s", build, build.artefact)
    with bot.store.builds.edit(build.id) as build:
        build.deploys.append(
            Deploy("upload", time.time(), received.event.sender, received.id, problem)
        )
        bot.show(build)
