"""The forge that app.cfg names."""

from collections.abc import Callable

from tools.config.model import Config
from tools.forge.base import Forge, Notes, PolledForge
from tools.forge.gitea.api import GiteaApi
from tools.forge.gitea.forge import Gitea
from tools.forge.gitea.polling import GiteaPolling
from tools.forge.github.api import GitHubApi, app_jwt
from tools.forge.github.forge import GitHub
from tools.forge.github.polling import GitHubPolling
from tools.forge.pace import Pace


def check_credentials(config: Config) -> None:
    """Refuses unusable ones now, rather than at the first command."""
    if config.git.hosting_platform == "gitea":
        GiteaApi(lambda: config.gitea).token()
    else:
        app_jwt(config.github)


def open_forge(config: Callable[[], Config], notes: Notes) -> tuple[Forge, PolledForge]:
    if config().git.hosting_platform == "gitea":
        gitea = GiteaApi(lambda: config().gitea, notes)
        return Gitea(gitea), GiteaPolling(gitea)
    api = GitHubApi(lambda: config().github, notes)
    return GitHub(api), GitHubPolling(api)


def pace_for(config: Config) -> Pace:
    """For each installation. Gitea limits nothing."""
    is_limited = config.git.hosting_platform == "github" and config.github.limit_writes
    return Pace() if is_limited else Pace.unlimited()
