"""Write one post to the forge, and count that against the budget."""

import hashlib
import time
from dataclasses import dataclass

from tasks.bot import Bot
from tasks.posts.budget import Budget
from tools.comments.job_comment import MAX_CHARACTERS, has_marker, marker
from tools.common.errors import TemporaryError
from tools.common.text import clipped
from tools.forge.base import Comment
from tools.model import PullRef
from tools.store.outbox import Waiting

# GitHub gives a request ten seconds, also when its sender has gone.
_WRITE_SETTLES_S = 11


@dataclass(frozen=True)
class Writer:
    bot: Bot
    budget: Budget
    waiting: Waiting

    def keep(self, pr: PullRef, body: str) -> None:
        """Have one comment with this text for the post's key."""
        instance = self.bot.config().instance_name
        name = hashlib.sha256(f"{instance} {self.waiting.key}".encode()).hexdigest()[:16]
        body = f"{marker(name)}\n{clipped(body, MAX_CHARACTERS)}"
        if (posted := self.created_earlier(pr, name)) is None:
            self.create(pr, body)
        elif posted.body.strip() != body.strip():
            self.edit(pr, posted.id, body)

    def created_earlier(self, pr: PullRef, name: str) -> Comment | None:
        """The comment of an earlier attempt, whose answer may never have come."""
        if not self.waiting.attempted:
            return None
        forge, asked_at = self.bot.forge, time.time()
        marked = [comment for comment in forge.comments(pr) if has_marker(comment.body, name)]
        found = next((each for each in marked if each.author == forge.own_login()), None)
        if found is None and asked_at < self.waiting.attempted + _WRITE_SETTLES_S:
            raise TemporaryError("An earlier request for this comment may yet be carried out.")
        return found

    def create(self, pr: PullRef, body: str) -> Comment:
        self.bot.store.outbox.mark_attempted(self.waiting)
        self.budget.count()
        return self.bot.forge.create_comment(pr, body)

    def edit(self, pr: PullRef, comment_id: int, body: str) -> None:
        self.budget.count()
        self.bot.forge.edit_comment(pr, comment_id, body)
