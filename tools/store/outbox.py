"""What is still to be written to the forge. Pending updates to one post are merged."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from tools.forge.base import Reaction
from tools.model import PullRef
from tools.store.database import Database


@dataclass(frozen=True)
class Reply:
    pr: PullRef
    body: str
    kind: Literal["reply"] = "reply"


@dataclass(frozen=True)
class React:
    pr: PullRef
    comment_id: int
    reaction: Reaction
    kind: Literal["react"] = "react"


@dataclass(frozen=True)
class JobComment:
    build_id: int
    kind: Literal["job_comment"] = "job_comment"


@dataclass(frozen=True)
class CommitStatus:
    build_id: int
    kind: Literal["commit_status"] = "commit_status"


@dataclass(frozen=True)
class Summary:
    pr: PullRef
    kind: Literal["summary"] = "summary"


@dataclass(frozen=True)
class OverallStatus:
    """The one status for all targets of a commit."""

    pr: PullRef
    head_sha: str
    base_branch: str
    # In lower case: the repository ids that the change does not concern.
    unconcerned: tuple[str, ...]
    kind: Literal["overall_status"] = "overall_status"


Post = Annotated[
    Reply | React | JobComment | CommitStatus | OverallStatus | Summary, Field(discriminator="kind")
]
_POST: TypeAdapter[Post] = TypeAdapter(Post)


class Urgency(IntEnum):
    PROGRESS = 0
    STATUS = 1
    NEWS = 2
    RESULT = 3
    SUMMARY = 4
    ANSWER = 5


@dataclass(frozen=True)
class Waiting:
    key: str
    repo: str
    post: Post
    version: int
    urgency: Urgency
    # When a comment may last have been created for it without our hearing of it; 0 for never.
    attempted: float
    failed_tries: int


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def once(self, key: str, post: Post) -> None:
        self._database.execute(
            "INSERT OR IGNORE INTO posts (key, data, urgency) VALUES (?, ?, ?)",
            *(key, _POST.dump_json(post).decode(), Urgency.ANSWER),
        )

    def refresh(self, key: str, post: Post, urgency: Urgency, content: object = None) -> bool:
        """Nothing happens, and it returns False, if `content` is what it was the last time."""
        digest = "" if content is None else hashlib.sha256(ascii(content).encode()).hexdigest()[:16]
        changed = self._database.execute(
            """INSERT INTO posts (key, data, urgency, digest) VALUES (?, ?, ?, ?)
            ON CONFLICT (key) DO UPDATE SET
                data = json_set(excluded.data, '$.error', json_extract(data, '$.error')),
                wanted = wanted + 1,
                urgency = max(excluded.urgency, urgency * (wanted > published)),
                not_before = not_before * (failed_tries > 0 OR excluded.urgency <= urgency),
                digest = excluded.digest
            WHERE excluded.digest = '' OR excluded.digest != digest""",
            *(key, _POST.dump_json(post).decode(), urgency, digest),
        )
        return changed.rowcount > 0

    def next_due(self, except_in: Sequence[str] = ()) -> Waiting | None:
        """The most urgent one that is not for one of those repositories."""
        for row in self._database.query(
            "SELECT *, coalesce(json_extract(data, '$.pr.repo'), (SELECT repo FROM builds"
            "  WHERE builds.id = json_extract(posts.data, '$.build_id')), '') AS repo"
            " FROM posts WHERE wanted > published AND not_before <= ?"
            f" AND repo NOT IN ({', '.join('?' * len(except_in))})"
            " ORDER BY urgency DESC, id LIMIT 1",
            *(time.time(), *except_in),
        ):
            post = _POST.validate_json(row["data"])
            return Waiting(
                row["key"],
                row["repo"],
                post,
                row["wanted"],
                Urgency(row["urgency"]),
                row["attempted"],
                row["failed_tries"],
            )
        return None

    def waiting(self) -> int:
        return int(
            self._database.query("SELECT count(*) FROM posts WHERE wanted > published")[0][0]
        )

    def mark_attempted(self, waiting: Waiting) -> None:
        self._database.execute(
            "UPDATE posts SET attempted = ? WHERE key = ?", time.time(), waiting.key
        )

    def mark_published(self, waiting: Waiting, given_up_for: str = "") -> None:
        self._database.execute(
            "UPDATE posts SET published = ?, failed_tries = 0,"
            " data = json_set(data, '$.error', ?) WHERE key = ?",
            *(waiting.version, given_up_for, waiting.key),
        )

    def postpone(
        self, waiting: Waiting, delay_s: float, error: str = "", *, counts: bool = True
    ) -> None:
        """The error is kept for the dashboard."""
        self._database.execute(
            "UPDATE posts SET failed_tries = failed_tries + ?, not_before = ?,"
            " data = json_set(data, '$.error', ?) WHERE key = ?",
            *(counts, time.time() + delay_s, error, waiting.key),
        )
