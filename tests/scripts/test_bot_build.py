"""scripts/bot-build.slurm, run as a plain process."""

import configparser
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tools.common.bundled import SCRIPTS

STEPS = ["build", "check-build", "test", "check-test"]


@dataclass
class Job:
    directory: Path

    def write(self, name: str, text: str) -> Path:
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def step(self, name: str, body: str = "") -> None:
        self.write(f"bot/{name}.sh", f"#!/bin/bash\necho {name} >>steps\n{body}\n").chmod(0o755)

    def site_config(self, **settings: object) -> None:
        lines = "".join(f"{key} = {value}\n" for key, value in settings.items())
        self.write("cfg/job.cfg", f"[repository]\nlocal_tmp = decoy\n\n[site_config]\n{lines}")

    def run(self, **env: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [SCRIPTS / "bot-build.slurm"],
            cwd=self.directory,
            env={"PATH": os.environ["PATH"], "SLURM_JOB_ID": "7", **env},
            capture_output=True,
            text=True,
        )

    def lines(self, name: str) -> list[str]:
        return (self.directory / name).read_text().splitlines()

    def ini(self, name: str) -> configparser.ConfigParser:
        parser = configparser.ConfigParser()
        parser.read(self.directory / name)
        return parser


@pytest.fixture
def job(tmp_path: Path) -> Job:
    return Job(tmp_path / "job dir")


@pytest.mark.parametrize("build_status", [0, 16])
def test_all_steps_run_and_the_build_decides_the_exit_status(job, build_status):
    for name in STEPS:
        job.step(name, f"exit {build_status if name == 'build' else 3}")

    assert job.run().returncode == build_status
    assert job.lines("steps") == STEPS


def test_without_a_build_script_nothing_runs(job):
    job.step("test")

    result = job.run()

    assert result.returncode == 1
    assert "no bot/build.sh" in result.stderr
    assert not (job.directory / "steps").exists()


def test_missing_checks_leave_unknown_results(job):
    job.step("build", "exit 4")

    assert job.run().returncode == 4

    result = job.ini("_bot_job7.result")["RESULT"]
    assert (result["status"], result["artefacts"]) == ("UNKNOWN", "")
    assert "exit status 4" in result["comment_description"]
    assert job.ini("_bot_job7.test")["TEST"]["status"] == "UNKNOWN"


@pytest.mark.parametrize(
    ("test", "check", "verdict"),
    [
        ("exit 0", None, "UNKNOWN"),
        ("exit 3", None, "FAILURE"),
        ("exit 3", "exit 1", "FAILURE"),
        ("exit 3", "printf '[TEST]\\ncomment_description = 3 failed' >_bot_job7.test", "FAILURE"),
        ("exit 3", "printf '[TEST]\\nstatus = SUCCESS' >_bot_job7.test", "SUCCESS"),
    ],
)
def test_a_test_that_fails_counts_unless_a_script_judges_it(job, test, check, verdict):
    job.step("build")
    job.step("test", test)
    if check:
        job.step("check-test", check)

    assert job.run().returncode == 0
    assert job.ini("_bot_job7.test")["TEST"]["status"] == verdict


def test_the_build_may_create_the_other_scripts(job):
    for name in STEPS[1:]:
        job.step(name)
    (job.directory / "bot").rename(job.directory / "later")
    job.step("build", "mv later/* bot/")

    job.run()

    assert job.lines("steps") == STEPS


def test_skipped_tests_are_still_checked(job):
    for name in STEPS:
        job.step(name)
    job.write("cfg/export_vars.sh", "export SKIP_TESTS=yes\n")

    job.run()

    assert job.lines("steps") == ["build", "check-build", "check-test"]


def test_the_steps_get_the_requested_variables_and_not_the_bots_skip_tests(job):
    job.step("build", 'echo "$COLOUR $SKIP_TESTS $PYTHONUNBUFFERED" >seen')
    job.write("cfg/export_vars.sh", "export COLOUR=blue\n")

    job.run(SKIP_TESTS="yes")

    assert job.lines("seen") == ["blue no 1"]


@pytest.mark.parametrize(
    ("written", "expanded"),
    [
        ("$SCRATCH/${SLURM_JOB_ID}x/$SLURM_JOB_ID", "7x/7"),
        ("${SCRATCH}/a${NOT_SET}b", "ab"),
        ("$SCRATCH/$ODD", "$SLURM_JOB_ID & *"),
        ("$SCRATCH/$(echo a) `echo b` $", "$(echo a) `echo b` $"),
    ],
)
def test_local_tmp_expands_variables_and_nothing_else(job, tmp_path, written, expanded):
    job.step("build", 'echo "$TMPDIR" >seen')
    job.site_config(local_tmp=written)

    job.run(SCRATCH=str(tmp_path), ODD="$SLURM_JOB_ID & *")

    [fresh] = (tmp_path / expanded).glob("eessi_job.??????????")
    assert job.lines("seen") == [str(fresh)]


def test_an_unusable_local_tmp_is_named_and_the_build_goes_on(job):
    job.step("build", 'echo "$TMPDIR" >seen')
    job.site_config(local_tmp=job.write("a-file", "") / "tmp")

    result = job.run(TMPDIR="/var/tmp")

    assert "cannot use local_tmp" in result.stderr
    assert job.lines("seen") == ["/var/tmp"]


def test_the_site_script_sets_the_environment_but_cannot_derail_the_steps(job):
    for name in STEPS:
        job.step(name, 'echo "$SITE" >seen; exit 5')
    job.site_config(site_config_script=job.write("site.sh", "set -eu; export SITE=here; cd /"))

    assert job.run().returncode == 5
    assert job.lines("steps") == STEPS
    assert job.lines("seen") == ["here"]
