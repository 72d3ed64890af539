"""What every task works with, and the ways in which a task has something said on a PR."""

from collections.abc import Callable
from dataclasses import dataclass

from tools.config.model import Config
from tools.config.sections import ChatLevel
from tools.forge.base import Forge, PolledForge, Reaction
from tools.model import UNFINISHED, Build, PullRef, State
from tools.scheduler.base import Scheduler
from tools.store.outbox import CommitStatus, JobComment, React, Reply, Summary, Urgency
from tools.store.store import Store


@dataclass(frozen=True)
class Queue:
    """Work that keeps its order within a pull request. Pull requests don't wait for each other."""

    # For each pull request that has work now, the id of its next piece.
    due: Callable[[], dict[PullRef, int]]
    work: Callable[[int], None]
    # How many pull requests are worked on at the same time.
    threads: int = 32

    def __call__(self, pr: PullRef | None = None) -> bool:
        """Do the oldest piece of work, or that of one pull request. False if none is due."""
        due = self.due()
        piece = due.get(pr) if pr else next(iter(due.values()), None)
        if piece is not None:
            self.work(piece)
        return piece is not None


@dataclass(frozen=True)
class Bot:
    # Call it for the present configuration.
    config: Callable[[], Config]
    store: Store
    forge: Forge
    scheduler: Scheduler
    # `--profile` or `--no-profile`, which overrules app.cfg.
    profile: bool | None = None
    polling: PolledForge | None = None

    def chats_at(self, level: ChatLevel) -> bool:
        return self.config().bot_control.chatlevel >= level

    def reply(
        self, pr: PullRef, topic: str, body: str, level: ChatLevel = ChatLevel.MINIMAL
    ) -> None:
        """Post a comment, once for each topic on a PR, however often this is called."""
        if self.chats_at(level):
            self.store.outbox.once(f"reply {pr} {topic}", Reply(pr, body))

    def keep_reply(self, pr: PullRef, topic: str, body: str) -> None:
        """Like `reply`, but a later call for the same topic edits the comment."""
        if self.chats_at(ChatLevel.MINIMAL):
            self.store.outbox.refresh(f"reply {pr} {topic}", Reply(pr, body), Urgency.RESULT)

    def react(self, pr: PullRef, comment_id: int, reaction: Reaction) -> None:
        if self.chats_at(ChatLevel.MINIMAL):
            self.store.outbox.once(f"reaction {pr} {comment_id}", React(pr, comment_id, reaction))

    def show(self, build: Build) -> None:
        """Have the build's comment brought up to date."""
        if build.job and not build.part and self.chats_at(ChatLevel.MINIMAL):
            urgency = Urgency.PROGRESS if build.comment_id else Urgency.NEWS
            is_alarming = build.progress and (build.progress.hopeless or build.progress.is_stalled)
            urgency = Urgency.NEWS if is_alarming else urgency
            urgency = Urgency.RESULT if build.state is State.FINISHED else urgency
            self.store.outbox.refresh(f"job {build.id}", JobComment(build.id), urgency)

    def show_status(self, build: Build) -> None:
        """Have the commit status of the build's target brought up to date."""
        if build.source and not build.part and self.chats_at(ChatLevel.MINIMAL):
            # One key for all builds of a commit and target, which it sums up.
            key = f"status {build.pr} {build.source.head_sha} {build.target}"
            urgency = Urgency.PROGRESS if build.state in UNFINISHED else Urgency.STATUS
            self.store.outbox.refresh(key, CommitStatus(build.id), urgency)
            self.show_summary(build.pr)

    def show_summary(self, pr: PullRef) -> None:
        """Have the pull request's summary brought up to date, if it is to have one."""
        if self.config().reports.summary != "off" and self.chats_at(ChatLevel.MINIMAL):
            self.store.outbox.refresh(f"summary {pr}", Summary(pr), Urgency.SUMMARY)
