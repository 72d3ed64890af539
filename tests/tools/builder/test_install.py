"""Installing staged files, with a crash at each step."""

import itertools
import runpy
import shutil
import tarfile
from pathlib import Path

import pytest

from tests.support.easystacks import files_in
from tools.builder.install import finish_interrupted, install
from tools.common.bundled import JOB_SCRIPTS
from tools.common.errors import BotError
from tools.model import Installation, LiveState, Plan

checksums = runpy.run_path(str(JOB_SCRIPTS / "builder" / "checksums.py"))
NAMES = "Lib", "App"


def write(top, name, text):
    files = f"software/{name}/1/a", f"software/{name}/1/{text}", f"modules/all/{name}/1.lua"
    for path in map(top.joinpath, files):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def staged(top, text="new"):
    """App needs Lib, which needs the live Base."""
    plan = Plan(top / "staging", top / "live", software_dir="software", modules_dir="modules")
    for name in "Base", *NAMES:
        paths = f"software/{name}/1", f"modules/all/{name}/1", f"modules/all/{name}/1.lua"
        fingerprint = checksums["fingerprint"](str(plan.installpath), paths)
        plan.against[f"{name}/1"] = LiveState(paths, fingerprint)
    for name in NAMES:
        directory = plan.staging / text / name
        write(directory, name, text)
        (directory / f"software/{name}/1").chmod(0o555)
        digest = checksums["of_tree"](str(directory))
        one = Installation(
            f"{name}-1.eb", (), "added", f"{name}/1", f"{name}/1", str(directory), ""
        )
        one.digest = digest
        plan.installations.append(one)
    return plan


def loadable(live):
    """By name, the text of each module. Its software must be whole, and of the same build."""
    found = {path.parent.name: path.read_text() for path in live.glob("modules/all/*/1.lua")}
    for name, text in found.items():
        software = live / "software" / name / "1"
        assert {path.name: path.read_text() for path in software.iterdir()} == {
            "a": text,
            text: text,
        }
    assert found.get("App") in (None, found.get("Lib"))
    return found


class Crash(BaseException):
    pass


@pytest.mark.parametrize("before", [(), NAMES])
def test_a_crash_at_any_step_leaves_nothing_half_installed(tmp_path, monkeypatch, before):
    for fatal in itertools.count():
        top = tmp_path / str(fatal)
        for name in "Base", *before:
            write(top / "live", name, "old")
        plan, steps = staged(top), itertools.count()

        def or_crash(method, fatal=fatal, steps=steps):
            def step(*arguments, **options):
                if next(steps) >= fatal:
                    raise Crash
                return method(*arguments, **options)

            return step

        with monkeypatch.context() as patch:
            for name in "rename", "replace", "unlink", "mkdir", "chmod":
                patch.setattr(Path, name, or_crash(getattr(Path, name)))
            try:
                install(plan, top)
                break
            except Crash:
                pass
        loadable(plan.installpath)
        finish_interrupted(plan, top)
        assert set(loadable(plan.installpath)) in ({"Base", *before}, {"Base", *NAMES})
        install(plan, top)
        assert loadable(plan.installpath) == {"Base": "old", "Lib": "new", "App": "new"}
        assert not (plan.installpath / "software/.eessi-bot/incoming").exists()
    assert fatal > 15


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (
            lambda top: (top / "staging/new/App/software/App/1/a").write_text("bad"),
            "`App/1` have changed",
        ),
        (
            lambda top: (top / "staging/new/Lib/modules/all/Lib/1.lua").chmod(0o777),
            "`Lib/1` have changed",
        ),
        (lambda top: (top / "staging/new/App").rename(top / "away"), "`App/1` are gone"),
        (
            lambda top: (top / "live/software/Base/1/b").touch(),
            "built against has changed since: `Base/1`",
        ),
        (lambda top: shutil.rmtree(top / "live/modules/all/Base"), "built against has changed"),
        (lambda top: write(top / "live", "Lib", "other"), "`Lib/1` was installed"),
    ],
)
def test_a_change_since_the_build_is_refused(tmp_path, change, said):
    write(tmp_path / "live", "Base", "old")
    plan = staged(tmp_path)
    change(tmp_path)
    before = files_in(plan.installpath)

    with pytest.raises(BotError, match=said):
        install(plan, tmp_path)

    assert files_in(plan.installpath) == before


def test_other_software_and_pythons_cache_do_not_matter(tmp_path):
    write(tmp_path / "live", "Base", "old")
    plan = staged(tmp_path)
    write(plan.installpath, "Other", "old")
    write(plan.installpath / "software/Base/1/__pycache__", "x", "old")

    install(plan, tmp_path, (tmp_path / "all.tar.gz", "2025/software"))

    assert (plan.installpath / "modules/all/App/1.lua").read_text() == "new"
    with tarfile.open(tmp_path / "all.tar.gz") as archive:
        assert archive.extractfile("2025/software/software/Lib/1/a").read() == b"new"
        assert "2025/software/modules/all/App/1.lua" in archive.getnames()


def test_new_directories_get_easybuilds_permissions_and_a_blocked_one_changes_nothing(
    tmp_path, monkeypatch
):
    write(tmp_path / "live", "Lib", "old")
    plan = staged(tmp_path)
    for path in "software/App", "modules/all/App":
        Path(plan.installations[1].directory, path).chmod(0o2775)
    with monkeypatch.context() as patch:
        # Root may write anywhere.
        patch.setattr("os.access", lambda path, _: not str(path).endswith("modules/all"))
        with pytest.raises(BotError, match=r"can't write in `.*/modules/all`"):
            install(plan, tmp_path)
    assert loadable(plan.installpath) == {"Lib": "old"}

    install(plan, tmp_path)

    for path in "software/App", "modules/all/App":
        assert (plan.installpath / path).stat().st_mode & 0o7777 == 0o2775
