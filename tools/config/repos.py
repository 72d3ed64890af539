"""repos.cfg: the software repositories that builds are for. It is read again for each command."""

from dataclasses import dataclass

from tools.common.errors import BotError
from tools.config.ini import Problem, read_ini
from tools.config.model import Config
from tools.config.sections import NodeType

DEFAULT_ID = "default"
_IDS_WITHOUT_SECTION = ("EESSI", "EESSI-pilot")
_KEYS = ("container", "repo_name", "repo_version")


@dataclass(frozen=True)
class Repositories:
    # By repository id in lower case; None where the site has no repos.cfg.
    sections: dict[str, dict[str, str]] | None

    def built_on(self, node_type: NodeType) -> list[str]:
        if self.sections is None:
            return [DEFAULT_ID]
        return [
            repo_id
            for repo_id in dict.fromkeys(node_type.repo_targets)
            if repo_id.lower() in self.sections or repo_id in _IDS_WITHOUT_SECTION
        ]

    def claims(self, repo_id: str) -> tuple[str, tuple[str, ...]]:
        """Its `repo_version` and `paths`, by which easystacks are known to be its own."""
        section = (self.sections or {}).get(repo_id.lower(), {})
        globs = section.get("paths", "").replace(",", " ").split()
        return section.get("repo_version", ""), tuple(each.rstrip("/") for each in globs)

    def settings(self, repo_id: str) -> dict[str, str]:
        """The repository's part of job.cfg."""
        section = (self.sections or {}).get(repo_id.lower())
        if section is None:
            return {}
        if missing := [key for key in _KEYS if key not in section]:
            raise BotError(
                f"`[{repo_id}]` in the site's repos.cfg lacks `{'`, `'.join(missing)}`.",
                "An admin has to add it.",
            )
        return {key: section[key] for key in _KEYS}


def read_repositories(config: Config) -> Repositories:
    directory = config.repo_targets.repos_cfg_dir
    if directory is None:
        return Repositories(None)
    path = directory / "repos.cfg"
    ini = read_ini(path)
    problems = ini.problems + [
        Problem(ini.line(section, key), f"`{key}` {cause}")
        for (section, key), cause in ini.unreadable.items()
        if key in (*_KEYS, "paths")
    ]
    if problems:
        raise BotError(
            "The site's repos.cfg has errors.",
            "An admin has to fix them.",
            "\n".join(problem.at(path) for problem in problems),
        )
    return Repositories(ini.values)
