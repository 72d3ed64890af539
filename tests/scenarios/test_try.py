"""`eessi-bot try`, and the installed wheel."""

import os
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.paths import PROJECT
from tests.support.services import LMOD, require
from tests.support.site import SCRIPTED, eessi_bot, hook

QUICK = {"EXAMPLE_SCALE": "0.005"}


@pytest.fixture
def branch(tmp_path):
    def commit(files):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(exist_ok=True)
            path.write_text(getattr(content, "text", content))
            path.chmod(0o755)
        subprocess.run("git add -A && git commit -qm Change", shell=True, cwd=tmp_path, check=True)

    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    commit(SCRIPTED)
    subprocess.run(["git", "checkout", "-qb", "work"], cwd=tmp_path, check=True)
    return commit


def test_the_example_builds_with_easybuild_on_slurm(tmp_path, slurm):
    require(LMOD, "lmod")

    done = eessi_bot("try", "--example", cwd=tmp_path, env=slurm.env | QUICK)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "Running on Slurm." in done.stderr
    assert "From det_submit_opts: --mem=1G" in done.stdout
    assert ": 3 built." in done.stdout
    assert not list(tmp_path.glob("eessi-bot-try/*/example/bot"))


def test_a_branch_is_built_locally_and_leaves_a_page_with_its_plot(tmp_path, branch):
    branch({"work.sh": "sleep 4", **hook("'--mem=1G'")})

    done = eessi_bot(
        "try", "--local", "--comment", "bot: build for:arch=x/y,accel=g/1", cwd=tmp_path
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert "✅ x/y/g/1/default: Built in" in done.stdout
    page = Path(done.stdout.split("Report: ")[1].strip())
    assert page.is_relative_to(tmp_path)
    assert '<img src="1.png"' in page.read_text()
    assert (page.parent / "1.png").read_bytes().startswith(b"\x89PNG")
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path) == b""


def test_it_works_without_bubblewrap_and_says_so(tmp_path, branch):
    branch({"bin/bwrap": "#!/bin/sh\necho no namespaces >&2; exit 1\n", **hook("'--mem=1G'")})
    env = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}

    done = eessi_bot("try", "--local", "--no-profile", cwd=tmp_path, env=env)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "Your code runs here without a sandbox" in done.stderr
    assert "It ran without a sandbox" in done.stdout and "--mem=1G" in done.stdout


@pytest.mark.parametrize(
    ("files", "arguments", "said"),
    [
        ({"work.sh": "exit 3"}, ["--no-profile"], "The build failed"),
        (hook("1 / 0"), [], "ZeroDivisionError"),
        ({"work.sh": "true\n\n"}, ["--comment", "bot: biuld"], "did you mean"),
        ({"work.sh": "true\n\n"}, ["--comment", "bot: build repo:x"], "No node type here"),
        ({"work.sh": "true\n\n"}, ["--base", "nowhere"], "has no commit `nowhere`"),
        ({"work.sh": "true\n\n"}, ["/"], "is not a git repository"),
    ],
)
def test_a_failure_is_told_and_gives_an_exit_status(tmp_path, branch, files, arguments, said):
    branch(files)

    done = eessi_bot("try", "--local", *arguments, cwd=tmp_path)

    assert done.returncode == 1
    assert said in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def test_the_wheel_runs_the_example_outside_the_checkout_without_slurm_or_lmod(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=PROJECT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "installed")
    shipped = {path.name for path in (tmp_path / "installed/eessi_bot/bundled/scripts").iterdir()}
    assert {path.name for path in PROJECT.glob("scripts/*")} - shipped == {"dev", "example", "test"}
    (tmp_path / "slurm.conf").write_text("")
    env = os.environ | QUICK | {"PYTHONPATH": str(tmp_path / "installed"), "LMOD_CMD": "/no/lmod"}
    env["SLURM_CONF"] = str(tmp_path / "slurm.conf")
    where = [sys.executable, "-c", "import tools.common.bundled as b; print(b.SCRIPTS)"]
    assert str(tmp_path) in subprocess.check_output(where, cwd=tmp_path, env=env, text=True)

    done = eessi_bot("try", "--example", cwd=tmp_path, env=env)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "Running on this machine" in done.stderr
    assert "Lmod is not installed" in done.stdout


@pytest.mark.parametrize("where", [[], ["--local"]])
def test_it_fails_at_once_when_its_directory_is_removed(branch, slurm, tmp_path, where):
    branch({"work.sh": "touch started; sleep 600\n"})

    with ThreadPoolExecutor() as pool:
        trial = pool.submit(eessi_bot, "try", *where, cwd=tmp_path, env=slurm.env)
        while not (trial.done() or any(tmp_path.rglob("started"))):
            time.sleep(0.1)
        (tmp_path / "eessi-bot-try").rename(tmp_path / "removed")

    assert trial.result().returncode == 1
    assert "was removed during the build" in trial.result().stderr
