"""Installing staged files: crashes, refusals and the tarball. tests/same_as_eb has the results."""

import errno
import hashlib
import itertools
import os
import shutil
import subprocess
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.easystacks import files_in
from tools.builder import journal, mounted, staged
from tools.builder.install import Installer, UnfinishedError, unfinished
from tools.builder.staged import Changes, Directory, Item, StagedBuild
from tools.builder.tarball import Tarball
from tools.common.errors import BotError
from tools.model import Installation, Staging

NAMES = "Lib", "App"


def write(live, name, text):
    files = f"software/{name}/1/a", f"software/{name}/1/{text}", f"modules/all/{name}/1.lua"
    for path in map(live.joinpath, files):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


class Stack:
    """App needs Lib, which needs the live Base. Each adds a line to one `.modulerc`."""

    def __init__(self, top, live_ones=()):
        self.top, self.live, self.told = top, top / "live", []
        for name in "Base", *live_ones:
            write(self.live, name, "old")
        roots = {kind: str(self.live / kind) for kind in ("software", "modules")}
        self.staging = Staging(top / "staging/1", self.live, roots=roots, modules_suffix="all")
        self.build = StagedBuild(7, self.staging, [self.stage(name) for name in NAMES])
        (top / "state").mkdir()
        self.installer = Installer(
            top / "state", top / "replaced", lambda done: self.told.append(done.build_id)
        )

    def staged(self, name, path=""):
        return self.staging.directory / name / "root" / self.live.relative_to("/") / path

    def stage(self, name):
        write(self.staged(name), name, "new")
        self.staged(name, f"software/{name}/1").chmod(0o555)
        self.staged(name, "modules/all/.modulerc").write_text(f"#%Module\nalias {name}\n")
        own = f"software/{name}/1", f"modules/all/{name}/1.lua"
        hows = {**dict.fromkeys(own, "replace"), "modules/all/.modulerc": "append"}
        directories = "software/.locks", f"software/{name}", f"modules/all/{name}"
        changes = Changes(
            directories=[Directory(path=self.live / e, mode=0o2775, gid=-1) for e in directories],
            items=[
                Item(path=self.live / path, how=how, digest=staged.copy(self.staged(name, path)))
                for path, how in hows.items()
            ],
            rests_on=self.states(self.live, "software/Base/1", "modules/all/Base/1.lua"),
            before=self.states(self.live, *own),
            after=self.states(self.staged(name), *own),
            lock=str(self.live / f"software/.locks/{name}.lock"),
        ).model_dump_json()
        directory = self.staging.directory / name
        (directory / "changes.json").write_text(changes)
        one = Installation(f"{name}-1.eb", (), "added", f"{name}/1", str(directory), "")
        one.digest = hashlib.sha256(changes.encode()).hexdigest()
        return one

    def states(self, top, *paths):
        return {self.live / path: staged.state_of(top / path) for path in paths}

    def install(self, tarball=None):
        return self.installer.install(self.build, "alice", tarball)

    def loadable(self):
        """By name, the text of each module's software, which must be whole."""
        found = {}
        for module in self.live.glob("modules/all/*/1.lua"):
            software = self.live / "software" / module.parent.name / "1"
            if software.exists():
                found[module.parent.name] = text = (software / "a").read_text()
                assert {path.name for path in software.iterdir()} == {"a", text}
        return found

    def everything(self):
        return sorted(self.live.rglob("*"))


class Crash(BaseException):
    pass


@pytest.mark.parametrize(("before", "can_swap"), [((), True), (NAMES, True), (NAMES, False)])
def test_a_crash_at_any_step_is_undone_or_finished(tmp_path, monkeypatch, before, can_swap):
    monkeypatch.setattr(journal, "_sync", list)
    monkeypatch.setattr(os, "fsync", int)
    if not can_swap:
        monkeypatch.setattr(journal, "_swap", lambda *_: False)
    for fatal in itertools.count():
        stack, steps = Stack(tmp_path / str(fatal), before), itertools.count()
        untouched = stack.everything()

        def or_crash(function, fatal=fatal, steps=steps):
            def step(*arguments, **options):
                if next(steps) >= fatal:
                    raise Crash
                return function(*arguments, **options)

            return step

        with monkeypatch.context() as patch:
            for name in "rename", "replace", "unlink", "mkdir", "rmdir", "chmod", "symlink":
                patch.setattr(os, name, or_crash(getattr(os, name)))
            try:
                stack.install()
                break
            except Crash:
                pass
        assert set(stack.loadable()) >= set(before) or not can_swap
        stack.installer.finish_interrupted()
        if stack.told:
            assert stack.loadable() == {"Base": "old", "Lib": "new", "App": "new"}
        else:
            assert stack.everything() == untouched
            assert set(stack.loadable().values()) == {"old"}
        stack.install()
        assert stack.loadable() == {"Base": "old", "Lib": "new", "App": "new"}
        aliases = (stack.live / "modules/all/.modulerc").read_text()
        assert aliases == "#%Module\nalias Lib\nalias App\n"
        assert not [*stack.live.rglob(".eessi-bot*"), *stack.live.rglob("*.lock")]
    assert fatal > 25


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda s: s.staged("App", "software/App/1/a").write_text("bad"), "`App/1` have changed"),
        (lambda s: s.staged("Lib", "modules/all/Lib/1.lua").chmod(0o777), "`Lib/1` have changed"),
        (lambda s: s.staged("Lib", "modules/all/Lib/1.lua").unlink(), "`Lib/1` have changed"),
        (lambda s: (s.staging.directory / "App").rename(s.top / "away"), "`App/1` are gone"),
        (
            lambda s: (s.live / "software/Base/1/b").touch(),
            "changed since the build: `Base/1`\\.",
        ),
        (lambda s: shutil.rmtree(s.live / "modules/all/Base"), "dependencies have changed"),
        (lambda s: write(s.live, "Lib", "other"), "`Lib/1` was installed"),
        (
            lambda s: (s.live / "software/.locks/App.lock").mkdir(parents=True),
            "Somebody's `eb` is installing `App/1`",
        ),
    ],
)
def test_a_change_since_the_build_is_refused(tmp_path, change, said):
    stack = Stack(tmp_path)
    change(stack)
    before = stack.everything()

    with pytest.raises(BotError, match=said):
        stack.install()

    assert stack.everything() == before


def test_it_holds_easybuilds_lock_while_it_copies(tmp_path, monkeypatch):
    stack, seen, copy = Stack(tmp_path), [], staged.copy

    def watched(source, destination, inherits):
        if destination:
            seen.append([(stack.live / f"software/.locks/{n}.lock").exists() for n in NAMES])
        return copy(source, destination, inherits)

    monkeypatch.setattr(staged, "copy", watched)
    stack.install()

    assert seen == [[True, True]] * 6


def test_other_software_and_pythons_cache_do_not_matter(tmp_path):
    stack = Stack(tmp_path)
    write(stack.live, "Other", "old")
    write(stack.live / "software/Base/1/__pycache__", "x", "old")
    stack.build.installations[0].group = "games"

    stack.install(Tarball(tmp_path / "all.tar.gz", "2025/software"))

    assert (stack.live / "modules/all/App").stat().st_mode & 0o7777 == 0o2775
    assert (tmp_path / "all.tar.gz").stat().st_mode & 0o777 == 0o600
    with tarfile.open(tmp_path / "all.tar.gz") as archive:
        assert archive.extractfile("2025/software/software/Lib/1/a").read() == b"new"
        assert archive.getmember("2025/software/modules/all/App").mode == 0o2775
        aliases = archive.extractfile("2025/software/modules/all/.modulerc").read()
    assert aliases == (stack.live / "modules/all/.modulerc").read_bytes()


def test_a_directory_that_it_cannot_write_changes_nothing(tmp_path, monkeypatch):
    stack = Stack(tmp_path, ["Lib"])
    before = stack.everything()
    # Root may write anywhere.
    monkeypatch.setattr("os.access", lambda path, _: not str(path).endswith("modules/all"))

    with pytest.raises(BotError, match=r"can't write in `.*/modules/all`"):
        stack.install()

    assert stack.everything() == before


def test_a_full_disk_gets_one_sentence_and_leaves_nothing(tmp_path, monkeypatch):
    stack = Stack(tmp_path)
    before = stack.everything()

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "pwrite", full)
    with pytest.raises(BotError) as refusal:
        stack.install()

    assert str(refusal.value) == (
        f"The disk of `{stack.live}` is full, so an admin has to free space.\n"
        "Then set the label again."
    )
    assert stack.everything() == before


def test_a_stack_that_goes_away_halfway_is_finished_when_it_is_back(tmp_path, monkeypatch):
    stack, swap = Stack(tmp_path, NAMES), journal._swap

    def swap_and_unmount(*paths):
        swap(*paths)
        stack.live.rename(tmp_path / "away")
        stack.live.mkdir()
        return True

    with monkeypatch.context() as patch, pytest.raises(UnfinishedError):
        patch.setattr(journal, "_swap", swap_and_unmount)
        stack.install()
    stack.installer.finish_interrupted()
    assert (unfinished(tmp_path / "state"), stack.told, stack.everything()) == ([7], [], [])
    with pytest.raises(BotError, match="Then set the label again"):
        stack.installer.install(replace(stack.build, id=8), "alice")

    (tmp_path / "away").rename(stack.live)
    stack.installer.finish_interrupted()

    assert (unfinished(tmp_path / "state"), stack.told) == ([], [7])
    assert stack.loadable() == {"Base": "old", "Lib": "new", "App": "new"}


def test_a_stack_that_is_not_mounted_is_refused(tmp_path, monkeypatch):
    stack = Stack(tmp_path)
    mounted.remember(tmp_path / "state", stack.live)
    stack.live.rename(tmp_path / "away")
    with pytest.raises(BotError, match=r"not mounted.*live/modules` was there"):
        stack.install()
    assert not stack.live.exists()

    (tmp_path / "fstab").write_text(f"# A comment\nserver:/apps {tmp_path}/apps nfs defaults\n")
    monkeypatch.setattr(mounted, "FSTAB", tmp_path / "fstab")
    with pytest.raises(BotError, match=r"nothing is mounted on `.*/apps`"):
        mounted.check(tmp_path / "state", tmp_path / "apps/zen4")
    (tmp_path / "apps/zen4/software").mkdir(parents=True)
    mounted.check(tmp_path / "state", tmp_path / "apps/zen4")


def test_a_user_never_finds_a_module_missing_during_rebuilds(tmp_path):
    write(tmp_path / "live", "Lib", "old")
    program, module = tmp_path / "live/software/Lib/1/a", tmp_path / "live/modules/all/Lib/1.lua"
    loop = f"until [ -e {tmp_path}/end ]; do [ -s {module} -a -s {program} ] || exit 1; done"
    with subprocess.Popen(["sh", "-c", loop]) as user:
        for number in range(30):
            draft = Path(shutil.copytree(program.parent, program.parent.with_name(f".{number}")))
            step = journal.Step(path=program.parent, draft=draft, how="replace")
            step.inode = draft.stat().st_ino
            journal._replace(step)
            assert program.parent.stat().st_ino == step.inode
            assert files_in(draft) == ["a", "old"]
        (tmp_path / "end").touch()
    assert user.returncode == 0
