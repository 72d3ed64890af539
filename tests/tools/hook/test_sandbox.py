import os
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.easystacks import listing, package
from tools.easybuild.trees import RobotPaths
from tools.hook import run
from tools.hook.run import HookError
from tools.sandbox.bubblewrap import sandbox_problem


def reading(*paths):
    """A hook that returns the content of those files that it can read."""
    return f"""
        paths = {list(map(str, paths))}
        return subprocess.run(["cat", *paths], capture_output=True, text=True).stdout
    """


def test_only_a_hook_without_sandbox_reaches_the_network(hooks):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = hooks.run(f"""
            import socket
            return str(socket.socket().connect_ex({listener.getsockname()}))
        """)
    assert (result.options == "0") is (hooks.sandbox == "off")


def test_a_repositorys_hook_sees_neither_other_files_nor_the_bot(sandboxed):
    sandboxed.write(sandboxed.site / "notes", "notes")
    sandboxed.write(sandboxed.checkout / "own", "own")
    paths = (sandboxed.site / "notes", __file__, f"/proc/{os.getpid()}/cmdline", "own")
    assert sandboxed.run(reading(*paths)).options == "own"


def test_hidden_paths_stay_hidden_below_what_is_allowed(sandboxed, tmp_path, monkeypatch):
    for name in ("open", "key", "store/db"):
        sandboxed.write(tmp_path / "lib" / name, name)
    (tmp_path / "alias").symlink_to("lib")
    monkeypatch.syspath_prepend(tmp_path / "alias")
    paths = [tmp_path / top / name for top in ("lib", "alias") for name in ("key", "store/db")]
    hidden = [tmp_path / "alias/key", tmp_path / "lib/store", tmp_path / "lib/absent"]
    result = sandboxed.run(reading(*paths, tmp_path / "alias/open"), hidden=hidden)
    assert result.options == "open"


def test_a_sites_hook_reads_everything_but_the_hidden(sandboxed):
    sandboxed.write(sandboxed.site / "key", "key")
    sandboxed.install(reading(sandboxed.site / "key", __file__), sandboxed.site)
    assert sandboxed.run(hidden=[sandboxed.site / "key"]).options == Path(__file__).read_text()


def test_only_the_job_directory_can_be_changed(sandboxed, tmp_path):
    base = tmp_path / "base"
    places = [str(sandboxed.checkout), str(base), str(Path(run.__file__).parent), "/usr"]
    sandboxed.install(f"return str([os.access(place, os.W_OK) for place in {places}])", base)
    result = sandboxed.run(repository_dir=base, hidden=[tmp_path])
    assert result.options == "[True, False, False, False]"


@pytest.fixture
def broken_bubblewrap(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no namespaces' >&2\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    sandbox_problem.cache_clear()
    run._warn_once.cache_clear()
    yield
    sandbox_problem.cache_clear()


@pytest.mark.parametrize(
    ("mode", "place"), [("auto", "checkout"), ("required", "checkout"), ("required", "site")]
)
def test_a_hook_is_refused_without_bubblewrap(plain, broken_bubblewrap, mode, place):
    plain.install("open(job.working_dir + '/ran', 'w')", getattr(plain, place))
    with pytest.raises(HookError, match="bubblewrap does not work: bwrap: no namespaces"):
        plain.run(sandbox=mode)
    assert not (plain.checkout / "ran").exists()


def test_the_sites_own_hook_runs_without_bubblewrap_and_warns_once(
    plain, broken_bubblewrap, caplog
):
    plain.install("return ''", plain.site)
    results = [plain.run(sandbox="auto") for _ in range(2)]
    assert [result.sandboxed for result in results] == [False, False]
    assert caplog.text.count("runs without a sandbox") == 1


def test_the_sites_hook_runs_no_easyconfig_without_bubblewrap(plain, broken_bubblewrap):
    git = "git init -q && git commit -qm Start --allow-empty"
    subprocess.run(git, shell=True, cwd=plain.checkout, check=True)
    runs = f"\nopen({str(plain.site / 'ran')!r}, 'w')\n"
    for name, text in (package("App") | listing("App")).items():
        plain.write(plain.checkout / name, text + runs * name.endswith(".eb"))
    reads = "__import__('eessi_bot').easystack_diff(job.working_dir, dependencies=True)"
    plain.install(f"return str({reads}.added)", plain.site)

    for mode, has_run in ("auto", False), ("off", True):
        assert "App" in plain.run(sandbox=mode, robot_paths=RobotPaths("easyconfigs")).options
        assert (plain.site / "ran").exists() == has_run
