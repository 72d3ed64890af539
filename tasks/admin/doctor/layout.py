"""Where a repository has its easyconfigs, easyblocks and hooks, and what would use them."""

import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from tools.easybuild import trees
from tools.easybuild.easystack.changes import read_blobs
from tools.easybuild.easystack.parse import Entry
from tools.easybuild.easystack.selection import matches_any
from tools.easybuild.revision import Revision

HOOKS, EASYBLOCKS = "hooks", "include-easyblocks"
_HOOK = re.compile(
    rb"^def (start|parse|module_write|end|cancel|crash|fail|(pre|post)_\w+)_hook\(", re.MULTILINE
)
_IMPORTS_EASYBLOCK = re.compile(
    rb"^(from|import) easybuild\.(easyblocks|framework\.(easyblock|extension))", re.MULTILINE
)
_CLASS = re.compile(rb"^class \w+\(", re.MULTILINE)
_TEST = re.compile(r"(^|/)(tests?/|test_)")


@dataclass(frozen=True)
class Code:
    """Paths in the repository."""

    easyblocks: list[str]
    hooks: list[str]

    @property
    def options(self) -> list[str]:
        """Of several hooks files, it names the first."""
        found = {EASYBLOCKS: ",".join(self._patterns), HOOKS: "".join(self.hooks[:1])}
        return [f"--{name}={value}" for name, value in found.items() if value]

    @property
    def is_clear(self) -> bool:
        """EasyBuild takes one hooks file, and one easyblock of a name."""
        names = set(map(posixpath.basename, self.easyblocks))
        return len(self.hooks) < 2 and len(names) == len(self.easyblocks)

    @property
    def _patterns(self) -> list[str]:
        # A pattern would also take in a hooks file or a script that lies beside them.
        mixed = {"", *map(posixpath.dirname, self.hooks)}
        pairs = ((posixpath.dirname(each), each) for each in self.easyblocks)
        return sorted({path if top in mixed else f"{top}/*.py" for top, path in pairs})


def code_in(revision: Revision) -> Code:
    files = {
        path: blob
        for path, blob in revision.base_files.items()
        if path.endswith(".py") and not (trees.is_archived(path) or _TEST.search(path))
    }
    blobs = read_blobs(revision.repo, files.values())
    hooks = [path for path in files if _HOOK.search(blobs[files[path]])]
    others = ((path, blobs[files[path]]) for path in files if path not in hooks)
    return Code(
        [e for e, text in others if _IMPORTS_EASYBLOCK.search(text) and _CLASS.search(text)], hooks
    )


def unused(code: Code, named: Mapping[str, Sequence[str]]) -> Code:
    """`named` has the files or patterns of each option."""
    if any(not each.startswith("/") for each in named.get("configfiles", ())):
        return Code([], [])  # the repository's own configuration may name them
    patterns = named.get(EASYBLOCKS, ())
    # Many sites point EasyBuild at a clone of the repository.
    on_host = (path for each in patterns if each.startswith("/") for path in glob.glob(each))  # noqa: PTH207
    names = set(map(posixpath.basename, on_host))
    easyblocks = [
        path
        for path in code.easyblocks
        if posixpath.basename(path) not in names and not is_named(path, patterns)
    ]
    return Code(easyblocks, [] if named.get(HOOKS) else code.hooks)


def is_named(path: str, patterns: Sequence[str]) -> bool:
    return matches_any(path, [f"/{posixpath.normpath(e)}" for e in patterns if e[:1] != "/"])


def overlaid(revision: Revision) -> dict[str, list[str]]:
    """The easyconfigs that are in several trees, each with those trees, the smallest first."""
    by_name = defaultdict(set)
    for path in filter(trees.is_easyconfig, revision.base_files):
        by_name[posixpath.basename(path)].add(trees.tree_of(path))
    order = trees.trees_of(revision.base_files)[::-1]
    found = (
        (name, [e for e in order if e in its]) for name, its in by_name.items() if len(its) > 1
    )
    return {name: its for name, its in found if its[1:]}


def out_of_reach(revision: Revision, entries: Collection[Entry]) -> list[str]:
    """The easyconfigs that the entries can't use, since they are in no robot path."""
    by_path = {posixpath.normpath(each.path).removesuffix(".eb") + ".eb" for each in entries}
    paths = [
        path
        for path in filter(trees.is_easyconfig, revision.base_files)
        if revision.robot_paths.rank(path) is None and path not in by_path
    ]
    if not revision.configured.in_repository:
        return paths
    # The site has chosen its trees, and the others may be for other clusters.
    lacking = {each.name for each in entries} - revision.easyconfigs.keys()
    return [path for path in paths if posixpath.basename(path) in lacking]


def robot_paths_with(revision: Revision, easyconfigs: Sequence[str]) -> str:
    own = revision.configured.in_repository
    present = own or trees.trees_of(revision.easyconfigs.values())
    written = revision.configured.written
    outside = [e for e in written.split(":") if e[:1] in ("", "/")] if written else []
    return ":".join(dict.fromkeys([*present, *trees.trees_of(easyconfigs), *outside]))
