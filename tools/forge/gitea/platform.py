"""Gitea and Forgejo among the forges."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tools.common.finding import Finding
from tools.config.model import Config
from tools.forge.base import Forge, Notes, PolledForge
from tools.forge.checks import GitAccess
from tools.forge.gitea import checks
from tools.forge.gitea.api import GiteaApi
from tools.forge.gitea.forge import Gitea
from tools.forge.gitea.polling import GiteaPolling
from tools.forge.platform import Platform
from tools.forge.rest_webhooks import RestWebhooks
from tools.model import PullRef


class GiteaPlatform(Platform):
    title = "Gitea"
    webhooks = RestWebhooks()
    token_variable = GiteaApi.token_variable
    attaches_files = True
    init_flags = ("--gitea-url", "url"), ("--token-file", "token_file")

    def key_file(self, config: Config) -> Path | None:
        return config.gitea.token_file

    def check_credentials(self, config: Config) -> None:
        GiteaApi(lambda: config.gitea).token()

    def open(self, config: Callable[[], Config], notes: Notes) -> tuple[Forge, PolledForge]:
        api = GiteaApi(lambda: config().gitea, notes)
        return Gitea(api), GiteaPolling(api)

    def page_url(self, config: Config, pr: PullRef, comment_id: int | None = None) -> str:
        page = f"{config.gitea.url.rstrip('/')}/{pr.repo}/pulls/{pr.number}"
        return f"{page}#issuecomment-{comment_id}" if comment_id else page

    def findings(
        self, config: Config, repositories: Sequence[str], readable: list[GitAccess]
    ) -> Iterator[Finding]:
        return checks.findings(config, repositories, readable)
