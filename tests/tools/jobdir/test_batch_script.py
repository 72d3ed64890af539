"""The generated batch script, run as a local process with an all but empty environment."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest

from tools.common.errors import BotError
from tools.common.units import MIB
from tools.jobdir.batch_script import directives, write_batch_script
from tools.model import JobFiles
from tools.profile.phases import position
from tools.profile.samples_file import read_samples
from tools.slurm.options import parse_options

PYTHON = f"#!{sys.executable} -IS\n"


@pytest.fixture
def files(tmp_path):
    directory = tmp_path / "a b'\"$(c) *\né"
    directory.mkdir()
    return JobFiles(directory, "42")


@pytest.fixture
def site_script(tmp_path):
    return tmp_path / "site's $script"


@pytest.fixture
def start(files, site_script):
    jobs = []

    def start(text, interval_s=0.05, before=lambda: None, stdout=subprocess.PIPE, marks_only=False):
        site_script.write_text(text)
        script = write_batch_script(files.directory, site_script, interval_s, marks_only)
        site_script.unlink()
        before()
        job = subprocess.Popen(
            [script],
            cwd=files.directory,
            env={"SLURM_JOB_ID": "42"},
            stdin=subprocess.PIPE,
            stdout=stdout,
            text=True,
            start_new_session=True,
            # pytest itself may have been started in the background.
            preexec_fn=lambda: [signal.signal(s, signal.SIG_DFL) for s in (2, 3, signal.SIGHUP)],
        )
        jobs.append(job)
        return job

    yield start
    for job in jobs:
        with job, contextlib.suppress(ProcessLookupError):
            if job.returncode is None:
                os.killpg(job.pid, signal.SIGKILL)


def await_profile(files, wanted):
    for _ in range(3000):
        profile = read_samples(files.samples)
        if profile and wanted(profile):
            return
        time.sleep(0.02)
    pytest.fail(f"The profile stayed at {profile}")


def test_directives_are_read_as_sbatch_does_and_carried_over(files, site_script):
    site_script.write_text(
        "#!/bin/bash -l\n# A comment\n#SBATCH --mem=1G -p a  # why\n\n"
        "#SBATCH --comment='a # b'\n  #SBATCH -c2\n##SBATCH -c3\ntrue\n#SBATCH -c4\n"
    )
    script = write_batch_script(files.directory, site_script, None)

    assert directives(site_script) == ["--mem=1G", "-p", "a", "--comment=a # b"]
    assert directives(script) == ["--open-mode=append", *directives(site_script)]


def test_an_unusable_site_script_is_named(files, site_script):
    with pytest.raises(BotError, match="No such file"):
        write_batch_script(files.directory, site_script, 1)
    for text, cause in ((b"#!/bin/sh\r\n", "DOS line ends"), (b"#SBATCH -J 'a\n", "-J 'a")):
        site_script.write_bytes(text)
        with pytest.raises(BotError, match=cause):
            directives(site_script)


@pytest.mark.parametrize(
    "text",
    [
        "#!/bin/bash -l\nshopt -q login_shell && exit 7",
        "#! /usr/bin/env sh\ncd /; exit 7",
        PYTHON + "raise SystemExit(7)",
        "[[ bash ]] && exit 7",
    ],
)
def test_the_site_script_runs_under_its_own_interpreter(start, files, text):
    assert start(text).wait() == 7
    assert files.started.exists()
    assert files.done.read_text() == "7\n"
    assert read_samples(files.samples).samples


def test_a_requeued_job_starts_afresh(start, files):
    files.done.write_text("1\n")
    files.samples.write_text("eessi-bot-samples 1\nstart 1\n")
    job = start("echo _bot_job42.*", interval_s=None)

    assert job.communicate()[0] == "_bot_job42.logs _bot_job42.snapshot _bot_job42.started\n"


@pytest.mark.parametrize("name", ["TERM", "INT", "QUIT", "HUP", "USR1"])
def test_signals_reach_the_site_script_and_its_status_is_kept(start, files, name):
    job = start(f"trap 'exit 9' {name}; echo; for _ in {{1..3000}}; do sleep 0.02; done")
    job.stdout.readline()
    job.send_signal(signal.Signals[f"SIG{name}"])

    assert job.wait() == 9
    assert files.done.exists()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_job_keeps_its_samples(start, files, how):
    job = start(PYTHON + "held = b'x' * 2**26; input()")
    await_profile(files, lambda profile: profile.peak_rss_bytes > 64 * MIB)
    os.killpg(job.pid, how)

    assert job.wait() == (143 if how == signal.SIGTERM else -9)
    assert read_samples(files.samples).peak_rss_bytes > 64 * MIB


def test_a_signal_that_ends_the_site_script_at_once_ends_the_job(start, files):
    # It is a race in bash, so one round shows little.
    for _ in range(20):
        job = start("echo; exec sleep 600")
        job.stdout.readline()
        os.killpg(job.pid, signal.SIGTERM)

        assert job.wait(timeout=60) == 143
        assert files.done.read_text() == "143\n"


def test_an_orphan_in_its_own_session_is_sampled(start, files):
    job = start(
        PYTHON + "import os, sys, time\n"
        "if not os.fork():\n"
        "    os.setsid()\n"
        "    if os.fork(): os._exit(0)\n"
        "    held = b'x' * 2**26\n"
        "    while time.process_time() < 0.3: pass\n"
        "sys.stdin.read()"
    )
    await_profile(files, lambda p: p.peak_rss_bytes > 64 * MIB and p.cpu_seconds > 0.27)
    job.communicate()

    assert job.returncode == 0


@pytest.mark.parametrize("marks_only", [False, True])
def test_this_attempts_progress_is_recorded_as_it_arrives(start, files, marks_only):
    begin = "== processing EasyBuild easyconfig /a/{}.eb"
    log = files.directory / "any name"
    log.write_text(begin.format("LastAttempt") + "\n")
    lines = [begin.format("A"), "== building...", "== COMPLETED: Installation ended"]
    with log.open("a") as output:
        job = start(
            f"#!{sys.executable} -S\nimport sys\nprint({lines[0]!r}); print({lines[1]!r})\n"
            f"sys.stdin.read(); print({lines[2]!r})",
            stdout=output,
            marks_only=marks_only,
        )
    await_profile(files, lambda profile: len(profile.marks) == 2)
    assert position(files.samples).step == "building"
    job.communicate()
    profile = read_samples(files.samples)

    assert [mark.text for mark in profile.marks] == ["A.eb", "building", "completed"]
    assert bool(profile.samples) != marks_only


@pytest.mark.parametrize("fault", ["broken sampler", "unwritable file"])
def test_a_profiling_failure_leaves_the_build_alone(start, files, fault):
    def spoil():
        if fault == "broken sampler":
            (files.directory / "_bot_sampler.py").write_text("(")
        else:
            files.samples.mkdir()

    job = start("echo built", before=spoil)

    assert (job.communicate()[0], job.returncode) == ("built\n", 0)
    assert files.done.exists()
    assert read_samples(files.samples) is None


@pytest.mark.parametrize("options", ["", "--open-mode=append"])
def test_each_attempt_finds_the_directory_as_the_first_did(files, site_script, tmp_path, options):
    site_script.write_text("""#!/bin/bash
        echo attempt $SLURM_RESTART_COUNT: $(ls | grep -v ^_bot | grep -v ^slurm) $(cat kept/file)
        mkdir -p new/inner; chmod 0 new; echo more >>kept/file; rm gone; ln -s ../outside link""")
    for path in files.directory / "kept", tmp_path / "outside", files.directory / "logs":
        path.mkdir()
        (path / "file").write_text("whole")
    (files.directory / "gone").touch()
    log, asked = files.directory / "logs" / "job", parse_options(options, "")
    script = write_batch_script(files.directory, site_script, None, options=asked)

    for attempt in range(3):
        files.metadata.write_text(f"comment {attempt}")
        env = {"SLURM_JOB_ID": "42", "SLURM_RESTART_COUNT": str(attempt)}
        with log.open("a") as out:
            subprocess.run(
                [script], cwd=files.directory, env=env, stdout=out, stderr=out, check=True
            )

    lines = [f"attempt {n}: gone kept logs whole\n" for n in range(3)]
    assert files.earlier_log(1).read_text() == lines[0]
    assert log.read_text() == ("".join(lines) if options else lines[2])
    assert files.metadata.read_text() == "comment 2" and (tmp_path / "outside" / "file").exists()


def test_nothing_is_cleaned_in_another_directory(files, site_script, tmp_path):
    site_script.write_text("true")
    script = write_batch_script(files.directory, site_script, None)
    (tmp_path / files.snapshot.name).touch()

    subprocess.run([script], cwd=tmp_path, env={"SLURM_JOB_ID": "42", "SLURM_RESTART_COUNT": "1"})

    assert site_script.exists()
