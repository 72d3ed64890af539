"""What the bot knows about a kind of forge without asking it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tools.common.environment import ForgeSecret
from tools.common.finding import Finding
from tools.config.model import Config
from tools.forge.base import Forge, Notes, PolledForge
from tools.forge.checks import GitAccess
from tools.forge.pace import Pace
from tools.forge.webhooks import Webhooks
from tools.model import PullRef


class Platform(ABC):
    title: str
    webhooks: Webhooks
    # Where the token comes from if app.cfg names no file.
    token_variable: ForgeSecret | None = None
    # It keeps a comment's files itself. Otherwise they go into a repository.
    attaches_files: bool
    # The flags of `eessi-bot init`, each with the key that it sets in the forge's section.
    init_flags: Sequence[tuple[str, str]]

    @abstractmethod
    def key_file(self, config: Config) -> Path | None:
        """The file with the bot's credentials, which the sandboxes hide."""

    @abstractmethod
    def check_credentials(self, config: Config) -> None:
        """Refuses unusable ones now, rather than at the first command."""

    @abstractmethod
    def open(self, config: Callable[[], Config], notes: Notes) -> tuple[Forge, PolledForge]: ...

    @abstractmethod
    def page_url(self, config: Config, pr: PullRef, comment_id: int | None = None) -> str: ...

    @abstractmethod
    def findings(
        self, config: Config, repositories: Sequence[str], readable: list[GitAccess]
    ) -> Iterator[Finding]:
        """For `doctor`. Adds to `readable` each repository that git can read."""

    def scratch_findings(self, config: Config, pr: PullRef) -> Iterator[Finding]:
        """Confirms what the bot assumes about the server, by writing on this pull request."""
        yield Finding("scratch", "skipped", f"There is no such check for {self.title}.")

    def pace(self, config: Config) -> Pace:
        """For each installation."""
        return Pace.unlimited()
