"""The forge that app.cfg names."""

from collections.abc import Callable

from tools.config.model import Config
from tools.forge.base import Forge, PolledForge
from tools.forge.gitea.api import GiteaApi
from tools.forge.gitea.forge import Gitea
from tools.forge.gitea.polling import GiteaPolling
from tools.forge.github.api import GitHubApi, app_jwt
from tools.forge.github.forge import GitHub
from tools.forge.github.polling import GitHubPolling
from tools.forge.pace import Pace


def open_forge(config: Callable[[], Config]) -> tuple[Forge, PolledForge]:
    if config().git.hosting_platform == "gitea":
        gitea = GiteaApi(lambda: config().gitea)
        gitea.token()  # refuses a missing one now
        return Gitea(gitea), GiteaPolling(gitea)
    app_jwt(config().github)  # refuses an unusable key now, rather than at the first command
    api = GitHubApi(lambda: config().github)
    return GitHub(api), GitHubPolling(api)


def pace_for(config: Config) -> Pace:
    """Gitea limits nothing. A proxy's `Retry-After` still pauses the publisher."""
    is_limited = config.git.hosting_platform == "github" and config.github.limit_writes
    return Pace() if is_limited else Pace.unlimited()
