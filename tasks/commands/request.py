"""A command as its handler sees it, and how a handler declares itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from tasks.bot import Bot
from tools.comments.commands import Arguments, CommandLine
from tools.common.errors import BotError
from tools.forge.events import Commented
from tools.model import PullRef
from tools.store.inbox import Outcome, Received

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Request:
    received: Received
    comment: Commented
    line: CommandLine
    arguments: Arguments
    # What the comment's earlier lines have started.
    earlier_runs: int
    earlier_jobs: int
    # Shared by all lines of the comment.
    known: dict[object, Any]

    @property
    def pr(self) -> PullRef:
        return self.comment.pr

    def once(self, key: object, find_out: Callable[[], _Value]) -> _Value:
        """Slow work that all lines of a comment need. They share its failure too."""
        if key not in self.known:
            try:
                self.known[key] = find_out()
            except BotError as error:
                self.known[key] = error
        if isinstance(self.known[key], BotError):
            raise self.known[key]
        return cast(_Value, self.known[key])


NO_SUCH_BUILD = Outcome("no match", "This instance has no such build of this pull request.")

# A command's changes to the store. They are made in the transaction that stores its outcome.
Commit = Callable[[], Outcome]
Handler = Callable[[Bot, Request], Outcome | Commit]


@dataclass(frozen=True)
class Command:
    name: str
    run: Handler
    summary: str
    example: str
    needs_build_permission: bool


def command(
    name: str, *, example: str = "", needs_build_permission: bool = False
) -> Callable[[Handler], Command]:
    """The handler's docstring is its line in `bot: help`. It refuses by raising BotError."""

    def declare(handler: Handler) -> Command:
        summary = " ".join((handler.__doc__ or "").split())
        return Command(name, handler, summary, example or f"bot: {name}", needs_build_permission)

    return declare
