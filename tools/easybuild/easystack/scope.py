"""Which changed easystacks concern which repository id."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tools.easybuild.easystack.selection import matches_any


@dataclass(frozen=True)
class Scope:
    """A repository id, with its `repo_version` and `paths` from repos.cfg."""

    repo_id: str
    version: str = ""
    globs: tuple[str, ...] = ()

    def claims(self, path: str) -> bool:
        directories = path.split("/")[:-1]
        # A glob that matches a directory covers what is in it.
        places = [path, *("/".join(directories[:end]) for end in range(1, len(directories) + 1))]
        return self.version in directories or any(matches_any(each, self.globs) for each in places)


def concerning(scope: Scope, scopes: Sequence[Scope], paths: Collection[str]) -> set[str]:
    """The paths that concern this repository id: those that it claims, and those that no id claims.
    An id without a version or globs gets all paths."""
    if not (scope.version or scope.globs):
        return set(paths)
    return {p for p in paths if scope.claims(p) or not any(each.claims(p) for each in scopes)}
