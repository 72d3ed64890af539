"""The one publisher: it brings the forge up to date with the store, inside the forge's limits."""

import contextlib
import copy
import hashlib
import logging
import time
from dataclasses import replace
from functools import partial

from tasks import failures
from tasks.bot import Bot
from tasks.legacy.adopt import with_own_comment
from tasks.pipeline.budget import Budget
from tasks.pipeline.summary import goal_of, has_summary, listed, summary_of
from tools.comments.job_comment import MAX_CHARACTERS, has_marker, job_comment, marker
from tools.comments.markdown import code
from tools.comments.outcome import headline
from tools.comments.standing import GOOD, deciding
from tools.common import meters, safe_files
from tools.common.errors import BotError, NotYetError, TemporaryError
from tools.common.text import clipped
from tools.common.units import MIB
from tools.forge.base import LOG, PLOT, Comment, FinalRefusalError, NotFoundError, StatusState
from tools.forge.pace import Pace
from tools.jobdir import job_links
from tools.model import TEST_RESULT, UNFINISHED, Build, PullRef
from tools.store.outbox import CommitStatus, JobComment, React, Reply, Summary, Urgency, Waiting

log = logging.getLogger(__name__)

# GitHub gives a request ten seconds, also when its sender has gone.
_WRITE_SETTLES_S = 11
# By then the wait has its full length. Counting on would use up the tries for refusals.
_COUNTED_OUTAGES = 6
_MAX_LOG_BYTES = 10 * MIB
_SUMMARY_GAP_S, _SPARING_GAP_S = 1, 120


class Publisher:
    def __init__(self, bot: Bot, pace: Pace) -> None:
        """Each installation gets a `pace` of its own."""
        self._bot, self._pace = bot, pace
        self._budgets: dict[str, Budget] = {}
        # That of the post in hand.
        self._budget: Budget
        self._summed_up_at: dict[PullRef, float] = {}

    def _next_allowed(self) -> Waiting | None:
        store, held_back, is_behind = self._bot.store, list[str](), False
        while waiting := store.outbox.next_due(held_back):
            owner = store.repositories.present_name(waiting.repo).partition("/")[0].lower()
            if owner not in self._budgets:
                self._budgets[owner] = Budget(self._bot, copy.deepcopy(self._pace), owner)
            self._budget = self._budgets[owner]
            if self._budget.allows(waiting.urgency):
                break
            is_behind = is_behind or self._budget.is_behind
            held_back.append(waiting.repo)
        meters.gauge("forge_writes", max(map(Budget.used, self._budgets.values()), default=0))
        meters.gauge("forge_behind", is_behind)
        return waiting

    def step(self) -> bool:
        """Publish one post; False if none is due."""
        outbox, waiting = self._bot.store.outbox, self._next_allowed()
        if waiting is None:
            return False
        given_up_for = ""
        try:
            self._publish(waiting)
        except NotYetError:
            outbox.postpone(
                waiting, _SUMMARY_GAP_S if self._budget.is_relaxed else 10, counts=False
            )
            return True
        except Exception as error:
            then = ": will be tried again" if isinstance(error, TemporaryError) else ""
            known, tries = failures.logged(self._name(waiting) + then, error), waiting.failed_tries
            if isinstance(known, TemporaryError):
                self._budget.pause(known.retry_after_s or 0)
                wait_s = failures.FORGE_OUTAGE.wait_s(tries)
                outbox.postpone(waiting, wait_s, str(known), counts=tries < _COUNTED_OUTAGES)
                return True
            is_final = isinstance(waiting.post, React) or isinstance(known, FinalRefusalError)
            if not is_final and not failures.FORGE_REFUSAL.gives_up(tries):
                outbox.postpone(waiting, failures.FORGE_REFUSAL.wait_s(tries), str(known))
                return True
            log.error("%s: given up", self._name(waiting))
            given_up_for = str(known)
        outbox.mark_published(waiting, given_up_for)
        return True

    def _name(self, waiting: Waiting) -> str:
        post = waiting.post
        if isinstance(post, React | Reply | Summary):
            return f"{post.pr}: {waiting.key.replace(f' {post.pr}', '')}"
        # The build may be what can't be read.
        with contextlib.suppress(Exception):
            return f"{self._bot.store.builds.get(post.build_id)}: {post.kind.replace('_', ' ')}"
        return waiting.key

    def _publish(self, waiting: Waiting) -> None:
        match waiting.post:
            case React(pr, comment_id, reaction):
                self._budget.count()
                self._bot.forge.react(pr, comment_id, reaction)
            case Reply(pr, body):
                self._keep(waiting, pr, body)
            case Summary(pr):
                self._sum_up(waiting, pr)
            case JobComment(build_id):
                self._update_job_comment(waiting, self._bot.store.builds.get(build_id))
            case CommitStatus(build_id):
                self._set_status(self._bot.store.builds.get(build_id))

    def _keep(self, waiting: Waiting, pr: PullRef, body: str) -> None:
        """Have one comment with this text for the post's key."""
        instance = self._bot.config().github.app_name
        name = hashlib.sha256(f"{instance} {waiting.key}".encode()).hexdigest()[:16]
        body = f"{marker(name)}\n{clipped(body, MAX_CHARACTERS)}"
        if (posted := self._created_earlier(waiting, pr, name)) is None:
            self._create(waiting, pr, body)
        elif posted.body.strip() != body.strip():
            self._budget.count()
            self._bot.forge.edit_comment(pr, posted.id, body)

    def _sum_up(self, waiting: Waiting, pr: PullRef) -> None:
        config, builds = self._bot.config(), self._bot.store.builds.of(pr)
        if not has_summary(config, builds):
            return
        # While results come in, they are gathered. The last one is shown at once.
        gap_s = _SUMMARY_GAP_S if self._budget.is_relaxed else _SPARING_GAP_S
        is_early = time.time() - self._summed_up_at.get(pr, 0) < gap_s
        is_open = any(each.state in UNFINISHED for each in builds)
        if is_open and waiting.attempted and (is_early or not self._budget.has_room(Urgency.NEWS)):
            raise NotYetError("More is to come.")
        pull = self._bot.forge.pull_request(pr)
        jobs = [listed(config, each) for each in builds]
        text = summary_of(config, builds, jobs, pull, builds[-1].unconcerned)
        self._keep(waiting, pr, f"{text} <sub>Summary by {code(config.github.app_name)}.</sub>")
        recent = {each: at for each, at in self._summed_up_at.items() if at > time.time() - gap_s}
        self._summed_up_at = recent | {pr: time.time()}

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
        self._budget.count()
        return self._bot.forge.create_comment(pr, body)

    def _update_job_comment(self, waiting: Waiting, build: Build) -> None:
        build = with_own_comment(self._bot, build)
        is_one_of_many = self._is_one_of_many(build)
        is_progress = waiting.urgency is Urgency.PROGRESS and build.state in UNFINISHED
        if is_progress and is_one_of_many and not self._budget.is_relaxed:
            return
        require_tests = self._bot.config().deploycfg.require_tests
        rendered = partial(job_comment, is_one_of_many=is_one_of_many, require_tests=require_tests)
        comment = None
        if build.comment_id:
            # Someone may have deleted it.
            with contextlib.suppress(NotFoundError):
                comment = self._bot.forge.comment(build.pr, build.comment_id)
        comment = comment or self._created_earlier(waiting, build.pr, build.token)
        comment = comment or self._create(waiting, build.pr, rendered(build))
        # An attached picture goes with its comment when that is deleted.
        is_anew = build.comment_id not in (None, comment.id)
        if report := build.report:
            wants_plot = report.plot_wanted or (is_anew and bool(report.plot_url))
            wants_log = report.log_wanted or (is_anew and bool(report.log_url))
            if wants_plot or wants_log:
                build = self._attach(build, comment.id, waiting.failed_tries, wants_plot, wants_log)
        if (body := rendered(build, comment.body)) != comment.body:
            self._budget.count()
            self._bot.forge.edit_comment(build.pr, comment.id, body)
        if waiting.urgency is Urgency.RESULT:
            _time_result(build)
        if (comment.id, comment.url) != (build.comment_id, build.comment_url):
            build.comment_id = comment.id
            with contextlib.suppress(OSError):  # the directory may be gone
                job_links.write_metadata(build, self._bot.config().git.hosting_platform)
            with self._bot.store.builds.edit(build.id) as build:
                build.comment_id, build.comment_url = comment.id, comment.url
                self._bot.show_summary(build.pr)

    def _is_one_of_many(self, build: Build) -> bool:
        """Then a summary tells the story, and its own comment can say less."""
        config, builds = self._bot.config(), self._bot.store.builds.of(build.pr)
        return has_summary(config, builds) and any(each.target != build.target for each in builds)

    def _attach(
        self, build: Build, comment_id: int, failed_tries: int, wants_plot: bool, wants_log: bool
    ) -> Build:
        """If the picture can't be published, the charts stand in for it."""
        assert build.report
        report = replace(build.report, plot_wanted=False, plot_url="", log_wanted=False, log_url="")
        contents = {
            PLOT: build.files.read_plot() if wants_plot else None,
            LOG: safe_files.read_whole(build.files.packed_logs, _MAX_LOG_BYTES)
            if wants_log
            else None,
        }
        files = {suffix: content for suffix, content in contents.items() if content}
        repo = self._bot.config().profiling.plots_repository or build.pr.repo
        try:
            # They cost several writes, which other jobs' results may need.
            if files and self._budget.has_room(Urgency.PROGRESS):
                self._budget.count(writes=3 + len(files))
                urls = self._bot.forge.publish_files(
                    build.pr, comment_id, build.job_name, files, repo
                )
                report = replace(report, plot_url=urls.get(PLOT, ""), log_url=urls.get(LOG, ""))
        except BotError as error:
            may_pass = isinstance(error, TemporaryError)
            if may_pass and not failures.BRIEFLY.gives_up(failed_tries):
                raise
            log.warning("%s: its plot could not be published: %s", build, error)
            cause = "." if may_pass else "; the App needs write access there."
            if isinstance(error, FinalRefusalError):
                cause = f". {error.message} {error.hint}".rstrip()
            what = "The picture" if PLOT in files else "The log"
            note = f"{what} could not be stored in `{repo}`{cause}"
            if self._bot.config().git.hosting_platform == "gitea":
                note = f"{what} could not be attached."
            report = replace(report, notes=(*report.notes, note))
        with self._bot.store.builds.edit(build.id) as build:
            build.report = report
        return build

    def _set_status(self, build: Build) -> None:
        assert build.source
        sha, base = build.source.head_sha, build.new_base or build.source.base_branch
        builds = {each.id: each for each in self._bot.store.builds.of(build.pr)}
        state: StatusState = "pending"
        text = f"Not built for the new base branch {base}."
        config = self._bot.config()
        jobs = (listed(config, each) for each in builds.values())
        if job := deciding(jobs, sha, base).get(goal_of(build.target)):
            build, text = builds[job.build_id], "Queued or building."
            if job.standing != "running":
                state = "success" if job.standing in GOOD else "failure"
                text = str(headline(build, config.deploycfg.require_tests)).replace("`", "")
        if self._bot.forge.set_status(
            build.pr.repo,
            sha,
            context=f"{config.github.app_name}/{build.target}",
            state=state,
            description=text,
            url=build.comment_url,
        ):
            self._budget.count()


def _time_result(build: Build) -> None:
    """Not for the edits that a deploy brings."""
    ended_at = (build.record and build.record.end) or build.over_since
    if ended_at and build.rows and build.rows[-1].status == TEST_RESULT:
        meters.latency("job_end_to_result_seconds", time.time() - ended_at)
