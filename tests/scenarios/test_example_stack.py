"""The example repository's scripts and hook, with EasyBuild and without."""

import configparser
import os
import re
import runpy
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import stacks
from tests.support.services import LMOD, require
from tools.common.bundled import SCRIPTS

EXAMPLE = stacks.files(stacks.PULL_REQUEST)
JOB_CFG = """\
[repository]
repo_version = 2025.06

[architecture]
software_subdir = x86_64/amd/zen4
os_type = linux
"""


def write(directory: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if path.suffix == ".sh":
            path.chmod(0o755)


def check_out(directory: Path, pull_request: dict[str, str], base: dict[str, str]) -> Path:
    """A job directory: the base committed, the pull request on top of it and in 1.diff."""

    def git(*argv: str) -> None:
        subprocess.run(["git", "-C", directory, *argv], check=True, capture_output=True)

    write(directory, stacks.files(stacks.BASE) | base)
    git("init")
    git("add", ".")
    git("commit", "-m", "Base")
    write(directory, pull_request)
    git("add", ".")
    git("diff", "--cached", "--output=1.diff")
    git("reset")
    write(directory, {"cfg/job.cfg": JOB_CFG})
    return directory


@dataclass
class Outcome:
    directory: Path
    status: int
    log: str
    result: configparser.SectionProxy
    test: configparser.SectionProxy

    @property
    def packed(self) -> list[str]:
        with tarfile.open(self.directory / self.result["artefacts"].strip()) as tarball:
            return tarball.getnames()


def run_job(directory: Path, lmod: str) -> Outcome:
    home, scratch = directory.parent / "home", directory.parent / "scratch"
    home.mkdir()
    scratch.mkdir()
    done = subprocess.run(
        [SCRIPTS / "bot-build.slurm"],
        cwd=directory,
        env={
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(home),
            "TMPDIR": str(scratch),
            "LMOD_CMD": lmod,
            "SLURM_JOB_ID": "7",
            "EXAMPLE_SCALE": "0.005",
        },
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert list(home.iterdir()) == []
    assert set(directory.parent.iterdir()) == {directory, home, scratch}
    verdicts = configparser.ConfigParser()
    verdicts.read([directory / "_bot_job7.result", directory / "_bot_job7.test"], "utf-8")
    return Outcome(directory, done.returncode, done.stdout, verdicts["RESULT"], verdicts["TEST"])


NO_LMOD = "/no/lmod"


@pytest.fixture(params=["easybuild", "directly"])
def lmod(request) -> str:
    return require(LMOD, "lmod") if request.param == "easybuild" else NO_LMOD


def test_the_example_builds_and_says_how(tmp_path, lmod):
    job = run_job(check_out(tmp_path / "a job", EXAMPLE, {}), lmod)

    assert (job.status, job.result["status"], job.test["status"]) == (0, "SUCCESS", "SUCCESS")
    assert re.fullmatch(
        r"\neessi-2025\.06-software-linux-x86_64-amd-zen4-\d{10}\.tar\.gz", job.result["artefacts"]
    )
    assert "software/Mandelbrot/1.2/mandelbrot.pgm" in job.packed
    assert "KmerIndex/2.0 passed" in job.test["comment_description"]
    directly = lmod == NO_LMOD
    assert ("modules/all/KmerIndex/2.0.lua" not in job.packed) == directly
    assert ("without EasyBuild" in job.log) == directly
    assert ("without EasyBuild" in job.result["comment_description"]) == directly


def test_a_compile_error_fails_the_build(tmp_path, lmod):
    require("gcc", "gcc")

    job = run_job(check_out(tmp_path / "job", stacks.compile_error("Broken-1.0"), {}), lmod)

    assert job.status != 0
    assert (job.result["status"], job.result["artefacts"]) == ("FAILURE", "")
    assert "FAILURE</summary>" in job.result["comment_description"]
    assert job.test["status"] == "UNKNOWN"
    outputs = [path.read_text() for path in job.directory.glob("work/tmp/**/out.txt")]
    assert "undeclared" in job.log + "".join(outputs)


def test_an_added_easyconfig_runs_its_commands(tmp_path, lmod):
    pull_request = stacks.adding("Py-Torch-2.6.0", "printf '%s' \"it's\" >built", "cp built tested")

    job = run_job(check_out(tmp_path / "job", pull_request, {}), lmod)

    assert job.result["status"] == "SUCCESS", job.log
    assert (job.directory / "work/software/Py-Torch/2.6.0/tested").read_text() == "it's"


def test_only_changed_easystacks_are_built(tmp_path):
    broken_base = stacks.adding("Broken-1.0", "false")
    pull_request = {"easystacks/other.yml": "easyconfigs:\n  - Hello-1.0.eb\n"}

    job = run_job(check_out(tmp_path / "job", pull_request, broken_base), NO_LMOD)

    assert job.result["status"] == "SUCCESS"
    assert "software/Hello/1.0" in job.packed
    assert "Broken" not in job.log


def test_a_change_to_no_easystack_builds_nothing(tmp_path):
    job = run_job(check_out(tmp_path / "job", {"README.md": "New\n"}, {}), NO_LMOD)

    assert (job.status, job.result["status"], job.result["artefacts"]) == (0, "SUCCESS", "")
    assert "nothing to build" in job.result["comment_description"]


def test_a_program_that_fails_its_check_after_unpacking_fails_the_tests(tmp_path):
    pull_request = stacks.adding("Fragile-1.0", "echo 'raise SystemExit(1)' >fragile.py")

    job = run_job(check_out(tmp_path / "job", pull_request, {}), NO_LMOD)

    assert (job.result["status"], job.test["status"]) == ("SUCCESS", "FAILURE")
    assert "Fragile/1.0 failed" in job.test["comment_description"]


@pytest.mark.parametrize(
    ("pull_request", "options"),
    [(EXAMPLE, "-p build --mem=1G"), (stacks.adding("Light-1.0"), "-p build")],
)
def test_the_hook_asks_for_memory_only_for_the_heavy_package(tmp_path, pull_request, options):
    directory = check_out(tmp_path, pull_request, {})
    hook = runpy.run_path(str(directory / "det_submit_opts.py"))["det_submit_opts"]

    assert hook(SimpleNamespace(working_dir=str(directory), slurm_opts="-p build")) == options
