"""The files of a change that may go into a build. The first job finds out what really uses them."""

import codecs
import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tools.common.text import decode
from tools.easybuild import trees
from tools.easybuild.easystack.changes import Change
from tools.easybuild.easystack.diff import Problem
from tools.easybuild.easystack.document import MAX_BYTES
from tools.easybuild.easystack.wanted import Wanted
from tools.easybuild.revision import Revision
from tools.easybuild.trees import DEFAULT_TREE

CHECKSUMS = "checksums.json"
_HOOK = re.compile(rb"^def \w+_hook\(", re.MULTILINE)
_EASYBLOCK = re.compile(rb"^\s*(from|import) easybuild\b", re.MULTILINE)


@dataclass(frozen=True)
class Touched:
    """One checksum in a checksums.json counts as a file: `checksums.json#FILE`."""

    paths: tuple[str, ...] = ()
    # Without their directories, since a file elsewhere may take their place.
    deleted: tuple[str, ...] = ()
    hooks: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.paths or self.deleted)


@dataclass(frozen=True)
class Entries:
    """What the first job starts from."""

    # Those of the easystacks, also the unchanged ones. Without easystacks, the changed easyconfigs.
    entries: tuple[Wanted, ...] = ()
    touched: Touched = Touched()
    robot_paths: str = DEFAULT_TREE
    # None for a repository with easystacks. Otherwise, the easyconfigs near the touched files.
    neighbours: tuple[str, ...] | None = None
    # Plain text. With a problem, nothing can be built.
    problems: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # As in `Revision`.
    twins: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def asked_for(self) -> list[Wanted]:
        return [each for each in self.entries if each.reason != "listed"]


def touched_by(revision: Revision, options: Iterable[str]) -> Touched:
    """`options` are those of all entries, which may name files."""
    beside = {posixpath.dirname(path) for path in revision.base_files if path.endswith(".eb")}
    beside |= set(map(posixpath.dirname, revision.changed_easyconfigs))
    named = {posixpath.normpath(word) for each in options for word in re.split("[=,]", each)}

    def is_input(path: str) -> bool:
        directory, name = posixpath.split(path)
        is_beside = bool({directory, posixpath.dirname(directory)} & beside)
        return (
            path in named
            or path.startswith("sources/")
            or name.endswith((".patch", ".diff", CHECKSUMS))
            or (is_beside and not (name.startswith(".") or name.endswith(".md")))
        )

    def is_read(path: str) -> bool:
        is_other = path.endswith(".eb") or trees.is_archived(path)
        return not is_other and (path.endswith(".py") or is_input(path))

    stacks = {each.path for each in revision.changed_easystacks}
    changed = [each for each in _without_moves(revision.read(is_read)) if each.path not in stacks]
    hooks = [e.path for e in changed if e.path.endswith(".py") and _HOOK.search(e.after or b"")]
    files = [
        each
        for each in changed
        if each.path not in hooks
        and (is_input(each.path) or _EASYBLOCK.search(each.after or each.before or b""))
    ]
    pairs = [*_easyconfigs(revision), *(pair for each in files for pair in _inputs_in(each))]
    return Touched(
        tuple(path for path, is_there in pairs if is_there),
        tuple(posixpath.basename(path) for path, is_there in pairs if not is_there),
        tuple(hooks),
    )


def neighbours(revision: Revision, touched: Touched) -> list[str]:
    """The paths of the easyconfigs that would find a touched file by where they lie."""
    others = (each for each in touched.paths if not each.endswith(".eb"))
    directories = {posixpath.dirname(each).removesuffix("/extensions") or "." for each in others}
    # An overlay may have only the patch, in a directory of the same name.
    names = set(map(posixpath.basename, directories))
    return [
        path
        for path in revision.easyconfigs.values()
        if posixpath.basename(posixpath.dirname(path)) in names
        or trees.tree_of(path) in directories
    ]


def broken_checksums(revision: Revision) -> Iterator[Problem]:
    """The first job could not tell what uses these, and EasyBuild would stop at them."""
    for path, _, content in revision.read(lambda each: posixpath.basename(each) == CHECKSUMS):
        if content is None or len(content) > MAX_BYTES or trees.is_archived(path):
            continue
        if content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            yield Problem(path, None, "EasyBuild needs it as UTF-8 without a byte order mark")
            continue
        try:
            is_map = isinstance(json.loads(decode(content)), dict)
        except json.JSONDecodeError as error:
            yield Problem(path, error.lineno, f"it is not valid JSON ({error.msg})")
            continue
        except (ValueError, RecursionError):
            is_map = False
        if not is_map:
            yield Problem(path, None, 'it should be like `{"FILE": "CHECKSUM"}`')


def _easyconfigs(revision: Revision) -> Iterator[tuple[str, bool]]:
    changed = revision.changed_easyconfigs
    gone = [name for name in revision.edited if name not in revision.easyconfigs]
    # Who archives an easyconfig does not ask for upstream's in its place.
    moved = revision.read(lambda p: p.endswith(".eb") and trees.is_archived(p)) if gone else ()
    archived = {posixpath.basename(each.path) for each in moved if each.after is not None}
    yield from ((name, False) for name in gone if name not in archived)
    yield from ((revision.easyconfigs[e], True) for e in revision.edited if e not in gone)
    if revision.has_easystacks:  # an entry may name one by its path
        outside = (e for e in changed.values() if revision.robot_paths.rank(e.path) is None)
        yield from ((e.path, True) for e in _without_moves(list(outside)) if e.after is not None)


def _inputs_in(change: Change) -> Iterator[tuple[str, bool]]:
    """A new version's checksum must not rebuild the other versions."""
    if posixpath.basename(change.path) != CHECKSUMS:
        yield change.path, change.after is not None
        return
    before, after = _checksums(change.before), _checksums(change.after)
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            yield f"{change.path}#{posixpath.basename(name)}", name in after


def _checksums(content: bytes | None) -> dict[str, object]:
    try:
        found = json.loads(decode(content or b"{}"))
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def _without_moves(changes: Sequence[Change]) -> list[Change]:
    gone = {(posixpath.basename(e.path), e.before) for e in changes if e.after is None}
    new = {(posixpath.basename(e.path), e.after) for e in changes if e.before is None}
    # The content of a larger file has not been read.
    moved = {pair for pair in gone & new if len(pair[1] or b"") <= MAX_BYTES}
    return [
        each
        for each in changes
        if (each.before is not None and each.after is not None)
        or (posixpath.basename(each.path), each.before or each.after) not in moved
    ]
