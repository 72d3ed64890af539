"""A command as its handler sees it, and how a handler declares itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tasks.bot import Bot
from tools.comments.commands import Arguments, CommandLine
from tools.forge.events import Commented
from tools.model import Build, PullRef
from tools.store.inbox import OutcomeKind, Received


@dataclass(frozen=True)
class Request:
    received: Received
    comment: Commented
    line: CommandLine
    arguments: Arguments
    # What the comment's earlier lines have started.
    earlier_runs: int
    earlier_jobs: int

    @property
    def pr(self) -> PullRef:
        return self.comment.pr


@dataclass(frozen=True)
class Answer:
    """What it starts or cancels is stored together with the fact that it was carried out."""

    kind: OutcomeKind
    # Markdown.
    reply: str
    builds: Sequence[Build] = ()
    cancelled: Sequence[Build] = ()


NO_SUCH_BUILD = Answer("not for us", "This instance has no such build of this pull request.")

Handler = Callable[[Bot, Request], Answer]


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
