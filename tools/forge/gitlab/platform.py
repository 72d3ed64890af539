"""GitLab among the forges."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tools.common.finding import Finding
from tools.config.model import Config
from tools.forge.base import Forge, Notes, PolledForge
from tools.forge.checks import GitAccess
from tools.forge.gitlab import checks, scratch
from tools.forge.gitlab.api import GitLabApi, page_url
from tools.forge.gitlab.forge import GitLab
from tools.forge.gitlab.polling import GitLabPolling
from tools.forge.gitlab.webhooks import GitLabWebhooks
from tools.forge.platform import Platform
from tools.model import PullRef


class GitLabPlatform(Platform):
    title = "GitLab"
    webhooks = GitLabWebhooks()
    token_variable = GitLabApi.token_variable
    attaches_files = True
    init_flags = ("--gitlab-url", "instance_url"), ("--token-file", "token_file")

    def key_file(self, config: Config) -> Path | None:
        return config.gitlab.token_file

    def check_credentials(self, config: Config) -> None:
        GitLabApi(lambda: config.gitlab).token()

    def open(self, config: Callable[[], Config], notes: Notes) -> tuple[Forge, PolledForge]:
        api = GitLabApi(lambda: config().gitlab, notes)
        return GitLab(api), GitLabPolling(api)

    def page_url(self, config: Config, pr: PullRef, comment_id: int | None = None) -> str:
        return page_url(config.gitlab, pr, comment_id)

    def findings(
        self, config: Config, repositories: Sequence[str], readable: list[GitAccess]
    ) -> Iterator[Finding]:
        return checks.findings(config, repositories, readable)

    def scratch_findings(self, config: Config, pr: PullRef) -> Iterator[Finding]:
        return scratch.findings(config, pr)
