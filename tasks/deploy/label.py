"""The label `bot:deploy`: upload the artefacts of the commit that the labeller saw."""

import logging
import time
from collections.abc import Sequence
from functools import cache

from tasks.bot import Bot
from tasks.commands.pinning import fetch
from tasks.commands.reviewed import Act, base_is_uncertain, head_is_uncertain
from tasks.deploy.complete import missing_targets
from tasks.deploy.install import finish_installing, install_newest
from tasks.deploy.policy import artefact_name, newest_of_each_payload, uploaded_before
from tasks.deploy.tested import failed_tests, split_by_tests
from tasks.deploy.upload import FetchBase, upload
from tasks.legacy.adopt import adopt_jobs_of, with_own_comment
from tasks.legacy.saved_diff import leads_to_head
from tools.comments.markdown import code, prose
from tools.common import units
from tools.common.errors import BotError, NotYetError
from tools.common.text import clipped
from tools.config.sections import ChatLevel
from tools.config.values import is_listed
from tools.forge.events import Labeled
from tools.jobdir import job_links
from tools.model import INSTALLED, NOT_UPLOADED, UNFINISHED, UPLOADED, Build, PullRequest
from tools.store.inbox import Outcome, Received
from tools.upload import uploaded_list

log = logging.getLogger(__name__)

_WAIT_FOR_COMMENTS_S = 300
_MAX_JOBS_LISTED = 30
_AGAIN = "To retry, remove the label and add it again."


def deploy(bot: Bot, received: Received, event: Labeled) -> None:
    settings, topic = bot.config().deploycfg, f"deploy {received.delivery}"
    if not is_listed(event.sender, settings.deploy_permission):
        log.info("%s: %s may not deploy", event.pr, event.sender)
        refusal = settings.no_deploy_permission_comment.format(deploy_labeler=event.sender)
        if (
            not settings.deploy_permission
            and "no_deploy_permission_comment" not in settings.model_fields_set
        ):
            refusal += " Nobody may, until an admin sets `deploy_permission` in app.cfg."
        bot.reply(event.pr, topic, refusal, ChatLevel.BASIC)
        return
    builds = bot.store.builds.of(event.pr)
    finish_installing(bot, builds)
    if settings.upload_policy == "none" and not any(build.plan for build in builds):
        remarks = ["This site's `upload_policy` is `none`."]
    else:
        remarks = _deploy_head(bot, received, event)
    uploaded = _finish_records(bot, received)
    if remarks:
        lead = f"uploaded {units.count(uploaded, 'artefact')}" if uploaded else "uploaded nothing"
        if staged := [build for build in bot.store.builds.of(event.pr) if build.plan]:
            rows = (row for each in staged for row in each.rows if row.at >= received.received_at)
            count = sum(row.status == INSTALLED for row in rows)
            installed = f"installed {units.count(count, 'build') if count else 'nothing'}"
            lead = f"{installed} and {lead}" if uploaded else installed
        instance = code(bot.config().github.app_name)
        # Every instance sees the label, and most may have had no part in this pull request.
        level = ChatLevel.MINIMAL if builds else ChatLevel.CHATTY
        bot.reply(event.pr, topic, "\n\n".join([f"{instance} {lead}.", *remarks]), level)


def _deploy_head(bot: Bot, received: Received, event: Labeled) -> list[str]:
    """Returns what the labeller should know beyond the job comments' rows, as paragraphs."""
    pull = bot.forge.pull_request(event.pr)
    if pull.head_sha != event.head_sha:
        return [
            f"The head moved from `{event.head_sha[:12]}` to `{pull.head_sha[:12]}` after the "
            f"label was set. {_AGAIN}"
        ]
    if event.base_branch not in ("", pull.base_branch):
        change = f"from {code(event.base_branch)} to {code(pull.base_branch)}"
        return [f"The base branch was changed {change} after the label was set. {_AGAIN}"]
    act = Act(received, event.at, "label")
    if event.polled and (
        why := base_is_uncertain(bot, pull, act) or head_is_uncertain(bot, pull, act)
    ):
        return [f"{prose(why)}. {_AGAIN}"]
    if event.at and received.age_of(event.at) > bot.config().event_handler.max_command_age:
        return [f"The label was set too long ago, while the bot was away. {_AGAIN}"]
    adopt_jobs_of(bot, event.pr)
    fetch_base = cache(lambda: fetch(bot, pull))
    builds = [build for build in bot.store.builds.of(event.pr) if build.job]
    successful = [build for build in builds if build.succeeded]
    present = [build for build in successful if _is_of_head(build, pull, fetch_base)]
    passed, failed = split_by_tests(bot.config(), present)
    needs_all = bot.config().deploycfg.require_all_targets and present
    if needs_all and (missing := missing_targets(bot, pull, passed, failed)):
        lead = "This site deploys only when every target is built, and these are not:"
        return [lead, "\n".join(missing), "Once they are, remove the label and add it again."]
    live, refusals = install_newest(bot, passed, received.received_at)
    uploadable = [build for build in passed if not build.plan or build in live]
    chosen, had_their_turn = _apply_policy(bot, received, uploadable)

    _wait_for_comments(bot, received, chosen)
    for build in chosen:
        if build.id not in bot.store.inbox.outcomes(received):
            # Installing has given it a checksum.
            build = with_own_comment(bot, bot.store.builds.get(build.id))
            _upload_and_tell(bot, received, build, fetch_base)
            _finish_records(bot, received)

    covered = {str(build.target) for build in present}
    others = [build for build in builds if str(build.target) not in covered]
    outcomes = bot.store.inbox.outcomes(received).values()
    failures = [f"- {outcome.reply}" for outcome in outcomes if outcome.kind == "refused"]
    groups = {
        "Passed over as outdated": [build for build in others if build.succeeded],
        "Not finished yet": [build for build in builds if build.state in UNFINISHED],
        "Without an artefact": []
        if chosen
        else [b for b in passed if not (b.plan or artefact_name(b))],
        "Left out, since `upload_policy` is `once` and its payload was uploaded": had_their_turn,
    }
    remarks = (
        []
        if present
        else [f"It has no successful build of {_revision(pull.head_sha, pull.base_branch)}."]
    )
    remarks += [f"{why}: {_listed(group)}." for why, group in groups.items() if group]
    remarks += ["\n".join(refusals)] if refusals else []
    remarks += failed_tests(failed) if failed else []
    if failures:
        return [*remarks, "\n".join(failures), _AGAIN]
    return remarks if present else [*remarks, "Once it has one, remove the label and add it again."]


def _is_of_head(build: Build, pull: PullRequest, fetch_base: FetchBase) -> bool:
    if build.source:
        return build.source.is_of(pull)
    return leads_to_head(build.directory / f"{pull.ref.number}.diff", *fetch_base(), pull.head_sha)


def _apply_policy(
    bot: Bot, received: Received, present: Sequence[Build]
) -> tuple[list[Build], list[Build]]:
    """The builds to upload, and those that `once` holds back."""
    config = bot.config()
    chosen = [build for build in present if artefact_name(build)]
    if config.deploycfg.upload_policy == "none":
        return [], []
    if config.deploycfg.upload_policy != "all":
        chosen = newest_of_each_payload(chosen)
    if config.deploycfg.upload_policy != "once":
        return chosen, []
    done_now = bot.store.inbox.outcomes(received)
    same_number = bot.store.builds.of_number(received.event.pr.number)
    held = [b for b in chosen if b.id not in done_now and uploaded_before(config, b, same_number)]
    return [build for build in chosen if build not in held], held


def _wait_for_comments(bot: Bot, received: Received, builds: Sequence[Build]) -> None:
    """Ingestion finds a job's comment by the id in the metadata."""
    is_early = time.time() - received.received_at < _WAIT_FOR_COMMENTS_S
    is_missing = any(build.source and not build.comment_id for build in builds)
    if is_early and is_missing and bot.chats_at(ChatLevel.MINIMAL):
        raise NotYetError("A job's comment is still to be posted.")


def _upload_and_tell(bot: Bot, received: Received, build: Build, fetch_base: FetchBase) -> None:
    name = code(clipped(artefact_name(build), 255))
    try:
        upload(bot.config(), build, bot.store.repositories.present_name(build.pr.repo), fetch_base)
    except BotError as error:
        # The detail stays in the log: a script's output may hold credentials.
        log.warning("%s: not uploaded: %s", build, error)
        status, text = NOT_UPLOADED, f"{name}: {prose(f'{error.message} {error.hint}')}"
        outcome = Outcome("refused", text)
    else:
        log.info("%s: uploaded %s", build, artefact_name(build))
        status, text = UPLOADED, f"{name} arrived in the bucket."
        outcome = Outcome("accepted", text)
    # Stored with the row, under the build's id, so that a repeat of the event skips this build.
    with bot.store.builds.edit(build.id) as build:
        build.add_row(status, text)
        bot.store.inbox.record_outcome(received, build.id, outcome)
        bot.show(build)


def _finish_records(bot: Bot, received: Received) -> int:
    """Bring `uploaded.txt` up to date with this event's uploads, and count them."""
    outcomes = bot.store.inbox.outcomes(received)
    builds = [bot.store.builds.get(id_) for id_ in outcomes if outcomes[id_].kind == "accepted"]
    for build in builds:
        directory = job_links.pull_directory(build.directory, build.pr.number)
        uploaded_list.record(directory, build.job_name, artefact_name(build))
    return len(builds)


def _revision(head_sha: str, base_branch: str) -> str:
    return f"`{head_sha[:12]}` on {code(base_branch)}"


def _listed(builds: Sequence[Build]) -> str:
    shown = [
        f"job {code(build.job_name)}"
        + (
            f" of {_revision(build.source.head_sha, build.source.base_branch)}"
            if build.source
            else ""
        )
        for build in builds[-_MAX_JOBS_LISTED:]
    ]
    more = len(builds) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more else "")
