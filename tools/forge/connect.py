"""The forge that app.cfg names."""

from collections.abc import Callable

from tools.config.model import Config
from tools.forge.base import Forge, PolledForge
from tools.forge.github import GitHub
from tools.forge.github_api import GitHubApi, app_jwt
from tools.forge.github_polling import GitHubPolling


def open_forge(config: Callable[[], Config]) -> tuple[Forge, PolledForge]:
    app_jwt(config().github)  # refuses an unusable key now, rather than at the first command
    api = GitHubApi(lambda: config().github)
    return GitHub(api), GitHubPolling(api)
