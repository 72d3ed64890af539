"""A rollback leaves the stack as it was, and its log true, whatever happens on the way."""

import errno
import itertools
import os
import struct
from contextlib import contextmanager, suppress

import pytest

from tasks.cleanup.purge import purge
from tasks.deploy.install import installer
from tasks.stack import rollback
from tasks.stack.install import install_queue
from tests.support.builder_bench import BuilderBench
from tests.support.easystacks import files_in, package
from tests.support.services import LMOD, require
from tests.tasks.stack.stack_bench import Crash, write
from tools.builder import journal, staged, undo
from tools.common.errors import BotError
from tools.store.stack_log import StackLog

AS_ROOT = pytest.mark.skipif(os.geteuid() != 0, reason="it gives files to other ids")
GROUP = 4321 if os.geteuid() == 0 else os.getegid()
TCL = 'if {"Lib/%s" eq [module-info version Lib/%s]} {\n    module-version Lib/1 %s\n}'


def give_acl(path, kind):
    entries = (1, 7, -1), (2, 5, 1234), (4, 5, -1), (16, 5, -1), (32, 0, -1)
    value = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
    try:
        os.setxattr(path, f"system.posix_acl_{kind}", value)
    except OSError as error:
        pytest.skip(f"no ACLs here: {error}")


def by_hand(bench, suffix=".lua"):
    """For one group, and with an alias."""
    write(bench.stack, "Lib/1", "old", suffix, default=True)
    (bench.stack / "software/.locks").mkdir()
    (bench.stack / "modules/all/Lib/.modulerc.lua").write_text('module_version("Lib/1", "a")')
    for path in bench.stack / "software/Lib/1", bench.stack / "software/Lib/1/a":
        os.chown(path, -1, GROUP)
        path.chmod(0o550)


def broken(bench):
    """The links that lead to nothing, and the modules without their whole software."""
    paths = [each for each in bench.stack.glob("modules/*/*/*") if each.name[0] != "."]
    found = [each for each in paths if not each.exists()]
    for module in (each for each in paths if not each.is_symlink()):
        software = bench.stack / "software" / module.parent.name / module.stem
        text = (software / "a").read_text() if software.exists() else ""
        found += [] if (software / f"easybuild/{text}.log").exists() else [module]
    return found


@contextmanager
def killed_at(fatal, monkeypatch):
    """After that many changes to the stack, the journal or the log."""
    done = []

    def or_crash(function):
        def step(*arguments, **options):
            if len(done) >= fatal:
                raise Crash
            function(*arguments, **options)
            if ".replaced" not in str(arguments) and "dir_fd" not in options:
                done.append(function)

        return step

    with monkeypatch.context() as patch, suppress(Crash):
        for name in "rename", "replace", "unlink", "mkdir", "rmdir", "symlink", "truncate":
            patch.setattr(os, name, or_crash(getattr(os, name)))
        patch.setattr(StackLog, "_insert", or_crash(StackLog._insert))
        yield


@pytest.mark.parametrize(
    ("module", "old_suffix", "can_swap"),
    [("Lib/2", ".lua", True), ("Lib/1", "", True), ("Lib/1", ".lua", False)],
    ids=["a new default", "a rebuild in another syntax", "a rebuild on NFS"],
)
def test_a_kill_at_any_step_leaves_the_stack_before_or_after(
    bench, monkeypatch, module, old_suffix, can_swap
):
    if not can_swap:
        monkeypatch.setattr(journal, "_swap", lambda *_: False)
    by_hand(bench, old_suffix)
    before, options = bench.tree(), {"default": True, "lines": {".modulerc.lua": "\n-- more"}}
    bench.install(module, **options)
    after = bench.tree()

    def recovered(action, unchanged, changed):
        """Whether it was done."""
        assert not broken(bench) or not can_swap
        installer(bench.bot).finish_interrupted()
        is_done = bench.log[-1] == f"{action} {module}"
        assert bench.tree() == (changed if is_done else unchanged)
        return is_done

    outcomes = []
    for fatal in itertools.count():
        ended = []
        with killed_at(fatal, monkeypatch):
            bench.roll_back(module, force=True)
            ended.append("rollback")
        outcomes.append(recovered("rollback", after, before))
        if not outcomes[-1]:
            bench.roll_back(module, force=True)
        bench.add_built(module, **options)
        with killed_at(fatal, monkeypatch):
            install_queue(bench.bot)()
            ended.append("install")
        outcomes.append(recovered("install", before, after))
        install_queue(bench.bot)()
        assert bench.log[1:] == [f"rollback {module}", f"install {module}"] * (fatal + 1)
        if len(ended) == 2:
            break
    assert outcomes.count(True) > 10 and outcomes.count(False) > 5
    assert len(list(bench.config.replaced_dir.glob("*/*"))) == 1


def test_default_acls_change_neither_the_copy_nor_what_comes_back(bench):
    by_hand(bench)
    give_acl(bench.stack / "software/Lib/1/a", "access")
    bench.config.replaced_dir.mkdir()
    for path in bench.config.replaced_dir, *bench.stack.glob("*/Lib"), *bench.stack.glob("*/*/Lib"):
        give_acl(path, "default")
    before = bench.tree()

    bench.install("Lib/1", mode=0o700)

    (kept,) = bench.config.replaced_dir.glob("*/*")
    copy = (kept / bench.stack.relative_to("/") / "software/Lib/1").stat()
    assert (kept.stat().st_mode & 0o77, copy.st_mode & 0o777, copy.st_gid) == (0, 0o550, GROUP)
    assert (bench.stack / "software/Lib").stat().st_mode & 0o777 == 0o700
    bench.roll_back("Lib/1")
    assert bench.tree() == before


def test_rollbacks_go_back_one_by_one_and_the_emptied_stack_can_be_filled_again(bench):
    trees = []
    for text in "first", "second", "third":
        bench.install("Lib/1", text, default=True)
        trees.append(bench.tree())

    for tree in trees[1], trees[0]:
        bench.roll_back("Lib/1")
        assert bench.tree() == tree
    bench.roll_back("Lib/1")

    assert not [each for each in bench.tree() if "Lib" in each]
    assert bench.install("Lib/1").stage == "installed"


def test_a_later_default_stays_and_one_that_leads_to_nothing_does_not_come_back(bench):
    for version in 1, 2, 3:
        bench.install(f"Lib/{version}", default=version < 3)

    bench.roll_back("Lib/1")
    assert (bench.stack / "modules/all/Lib/default").readlink().name == "2.lua"
    bench.roll_back("Lib/2")

    assert [each.name for each in bench.stack.glob("modules/all/Lib/*")] == ["3.lua"]


@pytest.mark.parametrize(
    ("name", "header", "alias"),
    [(".modulerc", "#%Module\n", TCL), (".modulerc.lua", "", 'module_version("Lib/%s%s", "%s")')],
)
def test_the_aliases_of_others_stay_whole(bench, name, header, alias):
    file, (one, two) = bench.stack / "modules/all/Lib" / name, (alias % (e, e, e) for e in "ab")
    bench.install("Lib/a", lines={name: header + one})
    bench.install("Lib/b", lines={name: f"\n{two}"})
    os.chown(file, -1, GROUP)
    file.chmod(0o664)

    bench.roll_back("Lib/a")

    assert file.read_text() == header + two
    assert (file.stat().st_gid, file.stat().st_mode & 0o777) == (GROUP, 0o664)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda b: (b.stack / "modules/all/Lib/1.lua").write_text("edit"), "changed or replaced"),
        (lambda b: (b.stack / "software/.locks/Lib_1.lock").mkdir(), "Somebody's `eb`"),
        (lambda b: next(b.config.replaced_dir.rglob("1.lua")).unlink(), "is gone"),
        (lambda b: next(b.config.replaced_dir.rglob("a")).chmod(0o777), "copy of what .* changed"),
        (lambda b: list(purge(b.config, 0, dry_run=False)), "gone, probably by `eessi-bot clean`"),
        (lambda b: b.stack.rename(b.directory / "away"), "not mounted"),
    ],
)
def test_a_refusal_changes_nothing(bench, change, said):
    by_hand(bench)
    bench.install("Lib/1")
    change(bench)
    before = bench.tree()

    with pytest.raises(BotError, match=said):
        bench.roll_back("Lib/1")

    assert (bench.tree(), bench.log) == (before, ["install Lib/1"])


def test_a_directory_that_it_cannot_write_is_refused_before_it_can_stop_others(bench, monkeypatch):
    bench.install("Lib/1")
    before = bench.tree()
    # Root may write anywhere.
    monkeypatch.setattr("os.access", lambda path, _: not str(path).endswith("software/Lib"))

    with pytest.raises(BotError, match=r"(?s)can't write in .* run the command again"):
        bench.roll_back("Lib/1")

    assert bench.tree() == before


def test_what_happens_after_the_plan_is_noticed(bench, monkeypatch):
    bench.install("Lib/1")
    (planned,) = rollback.planned(bench.bot, "Lib/1", (), "", "", force=False)
    bench.install("App/1", loads="Lib/1")
    with pytest.raises(BotError, match="is needed by `App/1`"):
        rollback.roll_back(bench.bot, planned, "admin")

    bench.install("Lib/1", "newer")
    with pytest.raises(BotError, match="has just been installed again"):
        rollback.roll_back(bench.bot, planned, "admin")

    module = bench.stack / "modules/all/Lib/1.lua"
    monkeypatch.setattr(undo, "copy_back", lambda *_: module.write_text("edited meanwhile"))
    with pytest.raises(BotError, match="changed or replaced"):
        bench.roll_back("Lib/1")
    assert "rollback Lib/1" not in bench.log


@AS_ROOT
def test_a_setuid_program_of_somebody_else_does_not_become_the_bots(bench):
    by_hand(bench)
    os.chown(bench.stack / "software/Lib/1", 1234, -1)
    (bench.stack / "software/Lib/1/a").chmod(0o4755)

    assert bench.install("Lib/1").stage == "installed"

    assert not list(bench.config.replaced_dir.rglob("a"))
    with pytest.raises(BotError, match="is setuid"):
        bench.roll_back("Lib/1")


def test_without_space_for_the_copy_nothing_is_replaced(bench, monkeypatch):
    by_hand(bench)
    before, copy = bench.tree(), staged.copy

    def full(source, destination=None, inherits=True):
        if destination and destination.suffix == ".lua" and ".replaced" in destination.parts:
            raise OSError(errno.ENOSPC, "No space left on device")
        return copy(source, destination, inherits)

    monkeypatch.setattr(staged, "copy", full)

    assert (
        f"The disk of `{bench.config.replaced_dir}` is full" in bench.install("Lib/1").cause.story
    )
    assert (bench.tree(), bench.log, [*bench.config.replaced_dir.iterdir()]) == (before, [], [])


def test_clean_leaves_the_copies_of_an_installation_or_a_rollback_under_way(bench, monkeypatch):
    by_hand(bench)
    before, take_lock, freed = bench.tree(), journal.Journal.take_lock, []

    def cleaned_meanwhile(*arguments):
        freed.append([each.place for each in purge(bench.config, 0, dry_run=False)])
        take_lock(*arguments)

    monkeypatch.setattr(journal.Journal, "take_lock", cleaned_meanwhile)
    bench.install("Lib/1")
    bench.roll_back("Lib/1")

    assert (freed, bench.tree()) == ([[], []], before)


def test_what_real_eb_has_put_into_a_hierarchy_is_taken_away(tmp_path, monkeypatch):
    require(LMOD, "lmod")
    require("bwrap", "bubblewrap")
    monkeypatch.setattr("tasks.builder.finish._draw", lambda *_: "")
    bench = BuilderBench(tmp_path)
    options = "--module-naming-scheme=HierarchicalMNS --set-default-module"
    bench.configure(easybuild={"options": options, "max_jobs": 1})
    bench.push(package("GCCcore", more="moduleclass = 'compiler'"))
    assert bench.build() == {"GCCcore": "built"}
    bench.label()
    assert "modules/all/Core/GCCcore/default" in files_in(bench.live)
    other = bench.live / "modules/all/Compiler/GCCcore/1.0/Lib/1.lua"
    other.parent.mkdir(parents=True)
    other.write_text("-- By hand.")

    with pytest.raises(BotError, match=r"needed by `Compiler/GCCcore/1\.0/Lib/1`"):
        rollback.planned(bench.bot, "GCCcore/1.0", (), "", "", force=False)
    (planned,) = rollback.planned(bench.bot, "GCCcore/1.0", (), "", "", force=True)
    rollback.roll_back(bench.bot, planned, "admin")

    assert files_in(bench.live) == [str(other.relative_to(bench.live))]
    assert (bench.live / "software").is_dir()
