"""Find an easyconfig by its file name, in the site's collection or in a checkout, and read it."""

import hashlib
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tools.common import units
from tools.common.text import clipped
from tools.easybuild.easystack.changes import read_blobs
from tools.easybuild.easystack.document import MAX_BYTES
from tools.easybuild.trees import RobotPaths
from tools.graph.cache import Cache
from tools.graph.parser import MAX_NAME, Answer, NoAnswerError, Parser
from tools.graph.search import Search
from tools.model import Software
from tools.sandbox.bubblewrap import sandbox_command, sandbox_problem

MISSING = "no such easyconfig was found"
# Of a checkout's file that is so large, the bot has only the start, or filler.
_TOO_LARGE = Answer(
    problem=f"it is larger than {units.size(MAX_BYTES)}, so only the build job reads it"
)
# The bot waits two minutes for the collection and both commits, and then loses what was learned.
_COLLECTION_S, _CHECKOUT_S = 50, 25

# A file of a checkout: the id of its blob, or the content that a change gave it.
Content = str | bytes


class SiteFile(NamedTuple):
    path: str


@dataclass(frozen=True)
class Easyconfig:
    software: Software | None = None
    needs: tuple[str, ...] = ()
    # Plain text.
    problem: str = ""


class Site(ExitStack):
    """The site's easyconfigs and parsers, which all commits share. The parsers end with the `with`
    block."""

    def __init__(self, search: Search, robot_paths: RobotPaths) -> None:
        super().__init__()
        self.search, self.robot_paths = search, robot_paths
        self.collection = robot_paths.collection
        # Whether another try may learn more.
        self.has_lost_answers = False
        # First, so that EasyBuild loads meanwhile.
        if self.collection:
            self.parser = self.keep(Parser((), self.collection, self.scratch(), _COLLECTION_S))
        self.cache = Cache(search.cache)
        self.callback(self.cache.save)
        self.files = {str(top): dict(_walk(str(top))) for top in self.collection}

    def scratch(self) -> Path:
        made = tempfile.TemporaryDirectory(prefix="eessi-bot-ecs-", ignore_cleanup_errors=True)
        return Path(self.enter_context(made))

    def keep(self, parser: Parser) -> Parser:
        self.callback(parser.close)
        return parser


class Easyconfigs:
    """The easyconfigs that one commit can use: its own and the site's."""

    def __init__(
        self, site: Site, repo: Path, checkout: Mapping[str, str], contents: Mapping[str, Content]
    ) -> None:
        """`checkout` has the path for each name, and `contents` goes by path."""
        self._site, self._repo = site, repo
        self._read: dict[str, Easyconfig] = {}
        self._hierarchies: dict[str, Sequence[str]] = {}
        self.files: dict[str, SiteFile | Content] = {}
        own: dict[str, dict[str, Content]] = defaultdict(dict)
        for name, path in checkout.items():
            top = site.robot_paths.in_repository[site.robot_paths.rank(path) or 0]
            own[top][name] = contents[path]
        for top in reversed(site.robot_paths.in_order):
            self.files |= site.files.get(top, own[top])
        # A changed file could forge what is learned beside it, so that is kept apart.
        changed = sorted((p, _digest(c)) for p, c in contents.items() if isinstance(c, bytes))
        self._company = _digest(repr(changed).encode()) if changed else ""

    def read(self, name: str) -> Easyconfig:
        if name not in self._read:
            self._read[name] = self._parse(name)
        return self._read[name]

    def _parse(self, name: str) -> Easyconfig:
        answer = self._ask(name)
        if not answer.software:
            return Easyconfig(problem=clipped(answer.problem.replace("`", "'"), 200) or MISSING)
        software = Software(*answer.software)
        needs = [self._file_name(each, answer.toolchain) for each in answer.needs]
        needs += [f"{software.toolchain}.eb"] if software.toolchain else []
        return Easyconfig(software, tuple(dict.fromkeys(needs)))

    def _file_name(self, need: Sequence[str], parent: Sequence[str]) -> str:
        """With the highest toolchain for which there is a file."""
        name, version, toolchain, suffix, inherits = need
        if inherits and toolchain and toolchain not in self._hierarchies:
            self._hierarchies[toolchain] = self._ask(f"{toolchain}.eb", parent).hierarchy
        for each in self._hierarchies.get(toolchain, ()) if inherits else ():
            if (candidate := f"{Software(name, version, each, suffix)}.eb") in self.files:
                return candidate
        return f"{Software(name, version, toolchain, suffix)}.eb"

    def _ask(self, name: str, toolchain: Sequence[str] = ()) -> Answer:
        file, cache = self.files.get(name), self._site.cache
        if file is None:
            return Answer(problem=MISSING)
        try:
            content = Path(file.path).read_bytes() if isinstance(file, SiteFile) else file
        except OSError as error:
            self._site.has_lost_answers = True
            return Answer(problem=f"its file can't be read: {error.strerror}")
        if not isinstance(file, SiteFile) and len(content) > MAX_BYTES:
            return _TOO_LARGE
        key = (content if isinstance(content, str) else _digest(content)) + ("/" * bool(toolchain))
        own_key = key if isinstance(file, SiteFile) else key + self._company
        if known := cache.get(key) or cache.get(own_key):
            return known
        try:
            parser, path = (
                (self._site.parser, file.path) if isinstance(file, SiteFile) else self._own(name)
            )
            if isinstance(content, str) and _size_of(path) > MAX_BYTES:
                return _TOO_LARGE
            question = {"toolchain": toolchain} if toolchain else {"file": path}
            answer = parser.ask(question)
        except NoAnswerError as error:
            self._site.has_lost_answers = True
            return Answer(problem=str(error))
        # A toolchain may fail for lack of another file.
        if not (toolchain and answer.problem):
            cache.add(own_key, answer)
        return answer

    def _own(self, name: str) -> tuple[Parser, str]:
        if self._confined is None:
            raise NoAnswerError("a repository's own easyconfig is code, and there is no sandbox")
        parser, directory = self._confined
        return parser, f"{directory}/{name}"

    @cached_property
    def _confined(self) -> tuple[Parser, Path] | None:
        """A parser for the checkout's files, and the directory that has them."""
        site, search = self._site, self._site.search
        has_sandbox = search.tries_sandbox and not sandbox_problem()
        if not (has_sandbox or search.may_run_unconfined):
            return None
        directory, scratch = site.scratch(), site.scratch()
        own = {name: file for name, file in self.files.items() if not isinstance(file, SiteFile)}
        blobs = read_blobs(self._repo, (file for file in own.values() if isinstance(file, str)))
        for name, file in own.items():
            if len(os.fsencode(name)) <= MAX_NAME:
                (directory / name).write_bytes(blobs[file] if isinstance(file, str) else file)
        paths = [directory, *site.collection]
        sandbox = sandbox_command(scratch, paths, [scratch], search.hidden) if has_sandbox else []
        total_s = min(search.timeout_s, _CHECKOUT_S)
        return site.keep(Parser(sandbox, paths, scratch, total_s)), directory


def _walk(directory: str) -> Iterator[tuple[str, SiteFile]]:
    """With os.walk, this took most of the time of an answer from the cache."""
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if entry.name.endswith(".eb"):
                yield entry.name, SiteFile(entry.path)
            elif entry.is_dir(follow_symlinks=False) and entry.name not in ("__archive__", ".git"):
                yield from _walk(entry.path)


def _size_of(path: str) -> int:
    """The parser says why a file is not there."""
    return Path(path).stat().st_size if os.path.lexists(path) else 0


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
