"""The one publisher: it brings the forge up to date with the store, inside the forge's limits."""

import contextlib
import hashlib
import logging
import time
from dataclasses import replace

from tasks import failures
from tasks.bot import Bot
from tasks.legacy.adopt import with_own_comment
from tools.comments.job_comment import MAX_CHARACTERS, has_marker, job_comment, marker
from tools.comments.outcome import headline
from tools.common import meters
from tools.common.errors import BotError, TemporaryError
from tools.common.text import clipped
from tools.forge.base import Comment, NotFoundError, StatusState
from tools.forge.pace import Pace
from tools.jobdir import job_links
from tools.model import TEST_RESULT, UNFINISHED, Build, PullRef
from tools.store.outbox import CommitStatus, JobComment, React, Reply, Urgency, Waiting

log = logging.getLogger(__name__)

# GitHub gives a request ten seconds, also when its sender has gone.
_WRITE_SETTLES_S = 11
# By then the wait has its full length. Counting on would use up the tries for refusals.
_COUNTED_OUTAGES = 6


class Publisher:
    def __init__(self, bot: Bot, pace: Pace) -> None:
        self._bot = bot
        self._pace = pace

    def step(self) -> bool:
        """Publish one post; False if none is due."""
        outbox = self._bot.store.outbox
        waiting = outbox.next_due()
        if waiting is None or not self._pace.allows(
            important=waiting.urgency > Urgency.PROGRESS,
            is_answer=waiting.urgency is Urgency.ANSWER,
        ):
            return False
        try:
            self._publish(waiting)
        except Exception as error:
            then = ": will be tried again" if isinstance(error, TemporaryError) else ""
            known, tries = failures.logged(self._name(waiting) + then, error), waiting.failed_tries
            if isinstance(known, TemporaryError):
                self._pace.pause(known.retry_after_s or 0)
                wait_s = failures.FORGE_OUTAGE.wait_s(tries)
                outbox.postpone(waiting, wait_s, counts=tries < _COUNTED_OUTAGES)
                return True
            if not isinstance(waiting.post, React) and not failures.FORGE_REFUSAL.gives_up(tries):
                outbox.postpone(waiting, failures.FORGE_REFUSAL.wait_s(tries))
                return True
            log.error("%s: given up", self._name(waiting))
        outbox.mark_published(waiting)
        return True

    def _name(self, waiting: Waiting) -> str:
        post = waiting.post
        if isinstance(post, React | Reply):
            return f"{post.pr}: {waiting.key.replace(f' {post.pr}', '')}"
        # The build may be what can't be read.
        with contextlib.suppress(Exception):
            return f"{self._bot.store.builds.get(post.build_id)}: {post.kind.replace('_', ' ')}"
        return waiting.key

    def _publish(self, waiting: Waiting) -> None:
        match waiting.post:
            case React(pr, comment_id, reaction):
                self._pace.count()
                self._bot.forge.react(pr, comment_id, reaction)
            case Reply(pr, body):
                instance = self._bot.config().github.app_name
                name = hashlib.sha256(f"{instance} {waiting.key}".encode()).hexdigest()[:16]
                body = f"{marker(name)}\n{clipped(body, MAX_CHARACTERS)}"
                if (posted := self._created_earlier(waiting, pr, name)) is None:
                    self._create(waiting, pr, body)
                elif posted.body.strip() != body.strip():
                    self._pace.count()
                    self._bot.forge.edit_comment(pr, posted.id, body)
            case JobComment(build_id):
                self._update_job_comment(waiting, self._bot.store.builds.get(build_id))
            case CommitStatus(build_id):
                self._set_status(self._bot.store.builds.get(build_id))

    def _created_earlier(self, waiting: Waiting, pr: PullRef, name: str) -> Comment | None:
        """The comment of an earlier attempt, whose answer may never have come."""
        if not waiting.attempted:
            return None
        forge, asked_at = self._bot.forge, time.time()
        marked = [comment for comment in forge.comments(pr) if has_marker(comment.body, name)]
        found = next((each for each in marked if each.author == forge.own_login()), None)
        if found is None and asked_at < waiting.attempted + _WRITE_SETTLES_S:
            raise TemporaryError("An earlier request for this comment may yet be carried out.")
        return found

    def _create(self, waiting: Waiting, pr: PullRef, body: str) -> Comment:
        self._bot.store.outbox.mark_attempted(waiting)
        self._pace.count()
        return self._bot.forge.create_comment(pr, body)

    def _update_job_comment(self, waiting: Waiting, build: Build) -> None:
        build = with_own_comment(self._bot, build)
        comment = None
        if build.comment_id:
            # Someone may have deleted it.
            with contextlib.suppress(NotFoundError):
                comment = self._bot.forge.comment(build.pr, build.comment_id)
        comment = comment or self._created_earlier(waiting, build.pr, build.token)
        comment = comment or self._create(waiting, build.pr, job_comment(build))
        # An attached picture goes with its comment when that is deleted.
        is_anew = build.comment_id not in (None, comment.id)
        if build.report and (build.report.plot_wanted or (is_anew and build.report.plot_url)):
            build = self._publish_plot(build, comment.id, waiting.failed_tries)
        if (body := job_comment(build, comment.body)) != comment.body:
            self._pace.count()
            self._bot.forge.edit_comment(build.pr, comment.id, body)
        if waiting.urgency is Urgency.RESULT:
            _time_result(build)
        if (comment.id, comment.url) != (build.comment_id, build.comment_url):
            build.comment_id = comment.id
            with contextlib.suppress(OSError):  # the directory may be gone
                job_links.write_metadata(build, self._bot.config().git.hosting_platform)
            with self._bot.store.builds.edit(build.id) as build:
                build.comment_id, build.comment_url = comment.id, comment.url

    def _publish_plot(self, build: Build, comment_id: int, failed_tries: int) -> Build:
        """If the picture can't be published, the charts stand in for it."""
        assert build.report
        report = replace(build.report, plot_wanted=False, plot_url="")
        png = build.files.read_plot()
        repo = self._bot.config().profiling.plots_repository or build.pr.repo
        try:
            if png:
                self._pace.count(writes=4)
                url = self._bot.forge.publish_image(build.pr, comment_id, build.job_name, png, repo)
                report = replace(report, plot_url=url)
        except BotError as error:
            may_pass = isinstance(error, TemporaryError)
            if may_pass and not failures.BRIEFLY.gives_up(failed_tries):
                raise
            log.warning("%s: its plot could not be published: %s", build, error)
            cause = "" if may_pass else "; the App needs write access there"
            note = f"The picture could not be stored in `{repo}`{cause}."
            if self._bot.config().git.hosting_platform == "gitea":
                note = "The picture could not be attached."
            report = replace(report, notes=(*report.notes, note))
        with self._bot.store.builds.edit(build.id) as build:
            build.report = report
        return build

    def _set_status(self, build: Build) -> None:
        assert build.source
        sha = build.source.head_sha
        # Several node types may build one target. The newest build on each of them counts.
        newest = {
            each.target.node_type: each
            for each in self._bot.store.builds.of(build.pr)
            if each.source and each.source.head_sha == sha and str(each.target) == str(build.target)
        }
        build = min(newest.values(), key=lambda each: (each.succeeded, each.state in UNFINISHED))
        state: StatusState = "success" if build.succeeded else "failure"
        is_open = build.state in UNFINISHED
        if self._bot.forge.set_status(
            build.pr.repo,
            sha,
            context=f"{self._bot.config().github.app_name}/{build.target}",
            state="pending" if is_open else state,
            description="Queued or building." if is_open else str(headline(build)).replace("`", ""),
            url=build.comment_url,
        ):
            self._pace.count()


def _time_result(build: Build) -> None:
    """Not for the edits that a deploy brings."""
    ended_at = (build.record and build.record.end) or build.over_since
    if ended_at and build.rows and build.rows[-1].status == TEST_RESULT:
        meters.latency("job_end_to_result_seconds", time.time() - ended_at)
