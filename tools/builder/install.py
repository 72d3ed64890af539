"""Put a build's staged files into the live stack, so that nobody can load half an installation."""

import errno
import fcntl
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tools.builder import first_format, mounted, obstacles, staged, tarball, undo
from tools.builder.journal import Journal, Step
from tools.builder.staged import Directory, Item, Staged, StagedBuild, StaleError
from tools.common import safe_files, trees
from tools.common.errors import BotError
from tools.model import Installation, LogEntry

log = logging.getLogger(__name__)


class UnfinishedError(BotError):
    """An installation has begun to change the stack, and has to go on later."""


@dataclass(frozen=True)
class Installer:
    state_dir: Path
    # It gets the copies of what is replaced.
    replaced_dir: Path
    # Called with each journal that has been carried out, at least once.
    on_installed: Callable[[Journal], None]

    def install(
        self,
        build: StagedBuild,
        approved_by: str,
        packed: tarball.Tarball | None = None,
        *,
        only_packs: bool = False,
        needs: Sequence[Installation] = (),
    ) -> str:
        """What is there already stays. It `needs` those that a sync has installed before.
        Returns the tarball's SHA-256."""
        if build.staging.test_only:
            raise BotError(f"It was built as a test only, since {build.staging.test_only}.")
        file = self._journal_file(build.staging.installpath)
        with _as_one_sentence(build.staging.installpath), _locked(file):
            self._take_up_before(build.id, file)
            mounted.check(self.state_dir, build.staging.installpath, build.staging.present)
            if lost := next((each for each in needs if not staged.read(each).is_live()), None):
                raise StaleError(f"Its dependencies have changed since the build: `{lost.module}`.")
            if build.staging.first_format:
                everything = first_format.read(build, with_live_ones=bool(packed))
            else:
                everything = [staged.read(each) for each in build.installations]
            wanted = [each for each in everything if not each.is_live()]
            (obstacles.check_states if only_packs else obstacles.check)(build, wanted)
            checksum = ""
            if packed:
                with _as_one_sentence(packed.path.parent):
                    checksum = tarball.pack(build, everything, packed)
            if wanted and not only_packs:
                modules = [each.module for each in build.installations]
                journal = Journal(build_id=build.id, approved_by=approved_by, modules=modules)
                self._bring_in(build, wanted, journal, file)
        return checksum

    def roll_back(self, entry: LogEntry, by: str, check: Callable[[], object]) -> None:
        """`check` can refuse it, at a moment when nothing else is being installed there."""
        assert entry.undo
        file = self._journal_file(entry.stack)
        with _as_one_sentence(entry.stack), _locked(file):
            self._take_up_before(0, file)
            check()
            undo.check(entry.module, entry.undo, entry.states)
            journal = Journal(build_id=entry.build_id, approved_by=by, undoes=entry.id)
            undo.describe(journal, entry.undo, replaces=entry.replaces)
            obstacles.check_rollback(journal)
            with self._carried_out(journal, file):
                _take_lock(journal, entry.module, entry.undo.lock)
                undo.copy_back(entry.module, journal, entry.undo)
                # Copying may have taken long.
                undo.check(entry.module, entry.undo, entry.states)

    def finish_interrupted(self) -> None:
        """Of all stacks, apart from those in which an installation is under way."""
        for file in _journal_files(self.state_dir):
            with suppress(BlockingIOError, UnfinishedError), _locked(file, fcntl.LOCK_NB):
                self._take_up(file)

    def finish_interrupted_of(self, build: StagedBuild) -> None:
        file = self._journal_file(build.staging.installpath)
        with _locked(file):
            self._take_up(file)
            if journal := first_format.journal(build):
                journal.commit(file)
                first_format.forget_journal(build)
                self._take_up(file)

    def _journal_file(self, installpath: Path) -> Path:
        """One stack has one journal and one lock, by whichever link it is reached."""
        return mounted.file_for(self.state_dir, installpath.resolve()).with_suffix(".journal")

    def _bring_in(
        self, build: StagedBuild, wanted: Sequence[Staged], journal: Journal, file: Path
    ) -> None:
        items = [(one, item) for one in wanted for item in one.in_order()]
        _describe(journal, wanted, [item for _, item in items])
        journal.kept = kept = self.replaced_dir / journal.token
        roots = [Path(each) for each in build.staging.roots.values()]
        roots += [each / build.staging.modules_suffix for each in roots]
        with self._carried_out(journal, file):
            # First, while the stack still shows which directories are new.
            with _as_one_sentence(self.replaced_dir):
                for number, one in enumerate(wanted):
                    journal.undos[one.module] = undo.prepare(one, kept / str(number), roots)
            journal.make_directories()
            for one in wanted:
                _take_lock(journal, one.module, one.changes.lock)
            for (one, item), step in zip(items, journal.steps, strict=True):
                one.copy(item, step.draft)
            # Copying may have taken long.
            obstacles.check_states(build, wanted)

    @contextmanager
    def _carried_out(self, journal: Journal, file: Path) -> Iterator[None]:
        """The block makes the drafts. If it fails, they are removed."""
        journal.save(file)
        try:
            yield
            journal.commit(file)
        except Exception:
            journal.is_committed = False
            self._end(journal, file)
            raise
        self._end(journal, file)

    def _take_up_before(self, build_id: int, file: Path) -> None:
        try:
            self._take_up(file)
        except UnfinishedError as error:
            if build_id in unfinished(self.state_dir):
                raise
            raise BotError(error.message, obstacles.ASK_ADMIN) from error

    def _take_up(self, file: Path) -> None:
        if file.exists():
            self._end(Journal.model_validate_json(file.read_bytes()), file)

    def _end(self, journal: Journal, file: Path) -> None:
        """Finish it or undo it."""
        try:
            journal.check_anchors()
            if journal.is_committed:
                journal.carry_out()
                self.on_installed(journal)
            journal.clean_up()
        # A BotError is the store's. The journal stays until that has the record.
        except (OSError, BotError) as error:
            what = "An installation was interrupted" + (
                f", at `{error.filename}`: {error.strerror}"
                if isinstance(error, OSError)
                else f". {error.message.rstrip('.')}"
            )
            if not journal.was_interrupted:
                log.error("%s. Its journal is %s", what, file)
                journal.was_interrupted = True
                with suppress(OSError):
                    journal.save(file)
            hint = "An admin has to correct that. The bot then continues by itself."
            raise UnfinishedError(f"{what}.", hint) from error
        file.unlink()


def _take_lock(journal: Journal, module: str, lock: str) -> None:
    try:
        if lock:
            journal.take_lock(Path(lock))
    except FileExistsError:
        raise obstacles.locked(module, lock) from None


def unfinished(state_dir: Path) -> list[int]:
    """The ids of the builds whose installation has stopped, and can't go on yet."""
    found = []
    for file in _journal_files(state_dir):
        with suppress(FileNotFoundError):
            journal = Journal.model_validate_json(file.read_bytes())
            found += [journal.build_id] if journal.was_interrupted else []
    return found


def is_being_installed(state_dir: Path, kept: Path) -> bool:
    """Whether an installation that is under way keeps what it replaces there."""
    return any(
        kept.name.encode() in (safe_files.read_whole(file, 2**30) or b"")
        for file in _journal_files(state_dir)
    )


def _journal_files(state_dir: Path) -> list[Path]:
    return sorted((state_dir / mounted.STACKS).glob("*.journal"))


@contextmanager
def _locked(journal_file: Path, flags: int = 0) -> Iterator[None]:
    journal_file.parent.mkdir(exist_ok=True)
    with journal_file.with_suffix(".lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | flags)
        yield


@contextmanager
def _as_one_sentence(place: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        what = "is full" if error.errno == errno.ENOSPC else "has reached its quota"
        raise BotError(
            f"The disk of `{place}` {what}, so an admin has to free space.", obstacles.LABEL_AGAIN
        ) from None


def _describe(journal: Journal, wanted: Sequence[Staged], items: Sequence[Item]) -> None:
    # As with plain `eb`, the first that needs a directory makes it.
    directories: dict[Path, Directory] = {}
    for each in (each for one in wanted for each in one.changes.directories):
        directories.setdefault(each.path, each)
        journal.changed_directories += [each] if each.is_changed else []
    journal.new_directories = [directories[p] for p in sorted(directories) if not p.is_dir()]
    journal.anchors = {trees.nearest_directory(item.path.parent) for item in items}
    journal.locks = [Path(one.changes.lock) for one in wanted if one.changes.lock]
    journal.removed = [path for one in wanted for path in one.changes.removed]
    for number, item in enumerate(items):
        draft = item.path.with_name(journal.hidden_name(number))
        step = Step(path=item.path, draft=draft, how=item.how, base_bytes=item.base_bytes)
        journal.steps.append(step)
