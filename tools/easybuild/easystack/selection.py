"""Which files of a repository are easystacks."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from tools.easybuild.easystack import document, parse
from tools.easybuild.easystack.changes import Change

# Carries the site's globs, as a JSON list, into a hook's process.
GLOBS_VARIABLE = "EESSI_BOT_EASYSTACKS"


def is_candidate(path: str, globs: Sequence[str]) -> bool:
    """Whether the file is worth reading, going by its path alone."""
    parts = path.split("/")
    if "known-issues" in parts[-1]:
        return False
    if not globs:
        return path.lower().endswith((".yml", ".yaml"))
    return matches_any(path, globs)


def matches_any(path: str, globs: Sequence[str]) -> bool:
    return any(_matches(path.split("/"), _pattern(glob)) for glob in globs)


def easystacks_among(files: Iterable[Change], globs: Sequence[str]) -> list[Change]:
    candidates = (each for each in files if is_candidate(each.path, globs))
    return [each for each in candidates if _is_easystack(each.path, each[1:], globs)]


def _is_easystack(path: str, versions: Iterable[bytes | None], globs: Sequence[str]) -> bool:
    """Whether a candidate is one, given its content on either side of a change."""
    if globs or "easystacks" in path.split("/")[:-1]:
        return True
    return any(content and document.has_top_level_key(content, parse.KEY) for content in versions)


def _pattern(glob: str) -> list[str]:
    """As in .gitignore, a glob without a slash matches at any depth."""
    return glob.removeprefix("./").lstrip("/").split("/") if "/" in glob else ["**", glob]


def _matches(parts: list[str], pattern: list[str]) -> bool:
    if not parts or not pattern:
        return not parts and not pattern
    if pattern[0] == "**":
        return any(_matches(parts[skip:], pattern[1:]) for skip in range(len(parts) + 1))
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
