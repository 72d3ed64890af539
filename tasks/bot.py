"""What every task works with, and the ways in which a task has something said on a pull request."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tools.config.model import Config
from tools.config.sections import ChatLevel
from tools.forge.base import Comment, Forge, PolledForge, Reaction
from tools.model import Build, Origin, PullRef, Source
from tools.scheduler.base import Scheduler
from tools.store.outbox import (
    CommitStatus,
    JobComment,
    OverallStatus,
    Post,
    React,
    Reply,
    Summary,
    Urgency,
)
from tools.store.store import Store


@dataclass(frozen=True)
class Queue:
    """Work that keeps its order within an origin. Origins don't wait for each other."""

    # For each origin that has work now, the id of its next piece.
    due: Callable[[], Mapping[Origin, int] | Mapping[PullRef, int]]
    work: Callable[[int], None]
    # How many origins are worked on at the same time.
    threads: int = 32

    def __call__(self, origin: Origin | None = None) -> bool:
        """Do the oldest piece of work, or that of one origin. False if none is due."""
        piece = next((n for each, n in self.due().items() if origin in (None, each)), None)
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

    def own_comments(self, pr: PullRef) -> list[Comment]:
        return [each for each in self.forge.comments(pr) if each.author == self.forge.own_login()]

    def reply(
        self, origin: Origin, topic: str, body: str, level: ChatLevel = ChatLevel.MINIMAL
    ) -> None:
        """Post a comment, once for each topic on a pull request, however often this is called."""
        if isinstance(origin, PullRef) and self.chats_at(level):
            self.store.outbox.once(f"reply {origin} {topic}", Reply(origin, body))

    def keep_reply(
        self, origin: Origin, topic: str, body: str, urgency: Urgency = Urgency.RESULT
    ) -> None:
        """Like `reply`, but a later call for the same topic edits the comment."""
        if isinstance(origin, PullRef):
            self._refresh(f"reply {origin} {topic}", Reply(origin, body), urgency, body)

    def react(self, pr: PullRef, comment_id: int, reaction: Reaction) -> None:
        if self.chats_at(ChatLevel.MINIMAL):
            self.store.outbox.once(f"reaction {pr} {comment_id}", React(pr, comment_id, reaction))

    def show(self, build: Build, urgency: Urgency = Urgency.RESULT, content: object = None) -> None:
        """Have the build's comment brought up to date, unless `content` is as it was last time."""
        if isinstance(build.origin, PullRef):
            self._refresh(f"job {build.id}", JobComment(build.id), urgency, content)

    def show_status(self, build: Build) -> None:
        """Have its target's commit status brought up to date, and all that sums the targets up."""
        if not (isinstance(build.origin, PullRef) and build.source):
            return
        # One key for all builds of a commit and target, which it sums up.
        key = f"status {build.origin} {build.source.head_sha} {build.target}"
        urgency = Urgency.PROGRESS if build.is_open else Urgency.STATUS
        content = (build.id, build.new_base) if build.is_open else None
        if self._refresh(key, CommitStatus(build.id), urgency, content):
            self.show_totals(build.origin, build.source, build.change.unconcerned, build.new_base)

    def show_totals(
        self, pr: PullRef, source: Source, unconcerned: Sequence[str], new_base: str = ""
    ) -> None:
        """The status for the whole pull request, and its summary."""
        post = OverallStatus(
            pr, source.head_sha, new_base or source.base_branch, tuple(unconcerned)
        )
        self._refresh(f"overall status {pr} {source.head_sha}", post, Urgency.STATUS)
        self.show_summary(pr)

    def show_summary(self, pr: PullRef) -> None:
        """Have the pull request's summary brought up to date, if it is to have one."""
        if self.config().reports.summary != "off":
            self._refresh(f"summary {pr}", Summary(pr), Urgency.SUMMARY)

    def _refresh(self, key: str, post: Post, urgency: Urgency, content: object = None) -> bool:
        is_wanted = self.chats_at(ChatLevel.MINIMAL)
        return is_wanted and self.store.outbox.refresh(key, post, urgency, content)
