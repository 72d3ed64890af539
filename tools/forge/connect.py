"""The forges, by the name that app.cfg gives them. Nothing else chooses between them."""

from collections.abc import Callable
from pathlib import Path

from tools.config.model import Config
from tools.forge.base import Forge, Notes, PolledForge
from tools.forge.gitea.platform import GiteaPlatform
from tools.forge.github.platform import GitHubPlatform
from tools.forge.gitlab.platform import GitLabPlatform
from tools.forge.platform import Platform

PLATFORMS: dict[str, Platform] = {
    "github": GitHubPlatform(),
    "gitea": GiteaPlatform(),
    "gitlab": GitLabPlatform(),
}


def platform_of(config: Config) -> Platform:
    return PLATFORMS[config.git.hosting_platform]


def open_forge(config: Callable[[], Config], notes: Notes) -> tuple[Forge, PolledForge]:
    return platform_of(config()).open(config, notes)


def key_files(config: Config) -> list[Path]:
    """Also of a forge that the site has left, whose key may still work."""
    return [path for each in PLATFORMS.values() if (path := each.key_file(config))]
