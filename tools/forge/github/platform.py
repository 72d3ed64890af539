"""GitHub among the forges."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tools.common.finding import Finding
from tools.config.model import Config
from tools.forge.base import Forge, Notes, PolledForge
from tools.forge.checks import GitAccess
from tools.forge.github import checks
from tools.forge.github.api import GitHubApi, app_jwt
from tools.forge.github.forge import GitHub
from tools.forge.github.polling import GitHubPolling
from tools.forge.pace import Pace
from tools.forge.platform import Platform
from tools.forge.rest_webhooks import RestWebhooks
from tools.model import PullRef


class GitHubPlatform(Platform):
    title = "GitHub"
    webhooks = RestWebhooks()
    attaches_files = False
    init_flags = ("--app-id", "app_id"), ("--private-key", "private_key"), ("--api-url", "api_url")

    def key_file(self, config: Config) -> Path | None:
        return config.github.private_key

    def check_credentials(self, config: Config) -> None:
        app_jwt(config.github)

    def open(self, config: Callable[[], Config], notes: Notes) -> tuple[Forge, PolledForge]:
        api = GitHubApi(lambda: config().github, notes)
        return GitHub(api), GitHubPolling(api)

    def page_url(self, config: Config, pr: PullRef, comment_id: int | None = None) -> str:
        site = re.sub(r"(?<=//)api\.|(/api/v3)?/?$", "", config.github.api_url)
        return f"{site}/{pr.repo}/pull/{pr.number}" + (
            f"#issuecomment-{comment_id}" if comment_id else ""
        )

    def findings(
        self, config: Config, repositories: Sequence[str], readable: list[GitAccess]
    ) -> Iterator[Finding]:
        return checks.findings(config, repositories, readable)

    def pace(self, config: Config) -> Pace:
        return Pace() if config.github.limit_writes else Pace.unlimited()
