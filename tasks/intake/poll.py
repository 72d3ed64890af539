"""Find events by asking the forge: all of them, or those that no webhook brought."""

import logging
import math
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from tasks.bot import Bot
from tasks.intake.label_names import may_be_renamed, note_label_names
from tools.common import meters
from tools.common.errors import BotError, TemporaryError
from tools.forge.base import (
    Labelling,
    NotFoundError,
    PolledComment,
    PolledForge,
    PolledPull,
    RateLimitError,
)
from tools.forge.events import (
    DEPLOY_LABEL,
    Closed,
    Commented,
    Event,
    HeadArrived,
    Labeled,
    Reviewed,
    may_hold_command,
)
from tools.model import PullRef

log = logging.getLogger(__name__)

CATCH_UP_INTERVAL_S = 600
_RETRY_S = 30
# A forge's lists can lag behind, so that something turns up with a time that has been passed.
_OVERLAP_S = 120
_LISTING, _FIRST_START = "the list of repositories", "the first start"

# A name for its directory that is the same whenever it is found, and the event.
Found = tuple[str, Event]


class Poller:
    def __init__(self, bot: Bot, forge: PolledForge) -> None:
        self._bot = bot
        self._forge = forge
        self._due_at = self._listing_due_at = 0.0
        self._repositories: list[str] = []
        self._named: tuple[str, ...] | None = None
        self._started_at = time.time()
        self._last_failures: set[str] = set()
        # By repository: the pull requests whose reviews have been read, as they were then.
        self._reviewed: dict[str, list[PolledPull]] = {}

    def step(self) -> bool:
        if time.monotonic() < self._due_at:
            return False
        settings = self._bot.config().event_handler
        wait_s = settings.poll_interval if settings.source == "poll" else CATCH_UP_INTERVAL_S
        is_first, has_heard = not self._due_at, False
        failures: list[BotError] = []
        with _noting(failures):
            self._list_repositories(failures)
        for repo in self._repositories:
            # A repository that a rate limit has paused fails here without a request.
            with _noting(failures):
                self._poll(repo)
                has_heard = True
        meters.gauge("forge_poll_failed", bool(failures) and not has_heard)
        for failure in set(map(str, failures)) - self._last_failures:
            log.warning("a poll of the forge failed: %s", failure)
        self._last_failures = {str(each) for each in failures if isinstance(each, RateLimitError)}
        if any(isinstance(failure, TemporaryError) for failure in failures):
            wait_s = min(wait_s, _RETRY_S)
        if is_first:
            log.info("polled %s", ", ".join(self._repositories) or "no repository")
        self._due_at = time.monotonic() + wait_s
        return False

    def _list_repositories(self, failures: list[BotError]) -> None:
        named, cursors = self._bot.config().event_handler.repositories, self._bot.store.cursors
        if named == self._named and self._repositories and time.monotonic() < self._listing_due_at:
            return
        listed_at, found = time.time(), []
        for name in named or self._forge.owners():
            with _noting(failures):
                found += [self._forge.repository(name)] if named else self._forge.repositories(name)
        keys = list(map(self._bot.store.repositories.key_of, found))
        is_in_doubt = any(isinstance(each, TemporaryError) for each in failures)
        self._repositories = list(dict.fromkeys(keys + self._repositories * is_in_doubt))
        self._named = named
        self._listing_due_at = 0 if is_in_doubt else time.monotonic() + CATCH_UP_INTERVAL_S / 2
        # Nothing counts that was said before the bot was given a repository. That was after the
        # listing before this one; and unless a webhook says otherwise, not while the bot was down.
        with self._bot.store.transaction():
            if cursors.get(_LISTING) is None:
                # A restored store has no cursors, and events whose successors were handled.
                cursors.advance(_FIRST_START, self._started_at)
            for repo in self._repositories:
                if cursors.get(f"{repo} given") is None:
                    given_at = max(cursors.get(_LISTING) or 0, self._started_at)
                    heard_at = self._bot.store.inbox.first_received_at(repo) or given_at
                    earliest = cursors.get(_FIRST_START) or 0
                    cursors.advance(f"{repo} given", max(earliest, min(given_at, heard_at)))
            cursors.advance(_LISTING, 0 if is_in_doubt else listed_at)

    def _poll(self, repo: str) -> None:
        """A cursor is the newest time seen, so an idle repository is asked the same each time."""
        store = self._bot.store
        start = start_of(self._bot, repo)
        if start is None:
            given_at = store.cursors.get(f"{repo} given") or self._started_at
            self._forge.comments_since(repo, time.time())  # for the time on the forge's clock
            start = math.floor(given_at + self._forge.clock_offset_s())
            store.cursors.advance(f"{repo} start", start)

        def since(name: str) -> float:
            return (store.cursors.get(f"{repo} {name}") or start) - _OVERLAP_S

        note_label_names(self._bot, self._forge, repo)
        comments = self._forge.comments_since(repo, since("comments"))
        pulls = self._forge.pulls_since(repo, since("pulls"))
        timed = [(each.created_at, _commented(each)) for each in comments if _is_news(each, start)]
        seen: dict[str, Sequence[PolledComment | PolledPull]] = {
            "comments": comments,
            "pulls": pulls,
        }
        failure = None
        for pull in pulls:
            try:
                timed += self._events_of(pull, start)
                if pull.closed_at is None and pull not in self._reviewed.get(repo, ()):
                    timed += self._reviews_of(pull, max(start, since("pulls")))
            except BotError as error:
                # The next poll asks about this pull request again, and the others go on meanwhile.
                failure, seen["pulls"] = error, []
        with store.transaction():
            for _, (name, event) in sorted(timed, key=lambda each: each[0]):
                if store.inbox.add(name, event):
                    log.info("%s: a poll found the event `%s`", event.pr, event.kind)
            for name, changed in seen.items():
                newest = max((each.updated_at for each in changed), default=0)
                store.cursors.advance(f"{repo} {name}", newest or since(name) + _OVERLAP_S)
        if failure:
            raise failure
        settled = time.time() + self._forge.clock_offset_s() - self._forge.settles_s
        self._reviewed[repo] = [pull for pull in pulls if pull.updated_at < settled]

    def _reviews_of(self, pull: PolledPull, since: float) -> Iterator[tuple[float, Found]]:
        with suppress(NotFoundError):
            for each in self._forge.reviews(pull.pr) if pull.updated_at >= since else ():
                if each.at >= since and may_hold_command(each.body):
                    yield each.at, (_name(pull.pr, each), Reviewed(pull.pr, each.author, each.body))

    def _events_of(self, pull: PolledPull, start: float) -> Iterator[tuple[float, Found]]:
        arrivals = [each for _, each in self._bot.store.inbox.head_arrivals(pull.pr)]
        newest = max(reversed(arrivals), key=lambda each: each.at, default=None)
        present = pull.head_sha, pull.base_branch
        is_known = newest is not None and (newest.head_sha, newest.base_branch) == present
        if pull.closed_at is None and not is_known:
            is_new = not arrivals and pull.created_at >= start
            arrived = HeadArrived(
                pull.pr, pull.author, pull.head_sha, pull.updated_at, is_new, True, pull.base_branch
            )
            # Sort the push before all comments, since `updated_at` may be a comment's time.
            yield 0, (_name(pull.pr, pull.head_sha, pull.base_branch, pull.updated_at), arrived)
        if DEPLOY_LABEL in pull.labels:
            set_by = self._forge.last_labelling(pull.pr, DEPLOY_LABEL)
            if set_by and set_by.at >= start:
                yield set_by.at + 0.1, labelling_found(self._bot, pull.pr, pull.head_sha, set_by)
        if pull.closed_at is not None and pull.closed_at >= start:
            # The list doesn't say who closed it.
            closed = Closed(pull.pr, self._bot.config().instance_name)
            yield pull.closed_at + 0.2, (_name(pull.pr, "closed", pull.closed_at), closed)


@contextmanager
def _noting(failures: list[BotError]) -> Iterator[None]:
    try:
        yield
    except BotError as error:
        failures.append(error)


def start_of(bot: Bot, repo: str) -> float | None:
    """On the forge's clock, the time from which events count; None before the first poll."""
    return bot.store.cursors.get(f"{repo} start")


def labelling_found(bot: Bot, pr: PullRef, head_sha: str, set_by: Labelling) -> tuple[str, Labeled]:
    # Without the repository's name, which may change.
    name = _name(pr.number, set_by)
    in_doubt = may_be_renamed(bot, pr.repo, set_by)
    return name, Labeled(
        pr, set_by.actor, DEPLOY_LABEL, head_sha, set_by.at, True, may_be_renamed=in_doubt
    )


def _is_news(comment: PolledComment, start: float) -> bool:
    return comment.created_at >= start and may_hold_command(comment.body)


def _commented(comment: PolledComment) -> Found:
    edited = comment.updated_at > comment.created_at
    event = Commented(
        *(comment.pr, comment.author, comment.id, comment.body, comment.created_at, edited),
        polled=True,
        node_id=comment.node_id,
        updated_at=comment.updated_at,
    )
    return _name(comment.pr, comment.id, edited), event


def _name(*parts: object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, repr(parts)))
