"""A repository's own scripts under `job_sandbox`, and `doctor --job`."""

import json

import pytest

from tests.support.github import Symlink
from tests.support.images import make_image, make_sif, runtime_environment
from tests.support.services import require
from tests.support.site import BIN, FINISHED, WAITS_FOR_GO, node_types


@pytest.fixture(autouse=True)
def _confined(site, tmp_path):
    require("bwrap", "bubblewrap")
    (tmp_path / "home").mkdir()
    site.env["HOME"] = str(tmp_path / "home")
    site.configure(buildenv={"job_sandbox": "required", "shared_fs_path": tmp_path / "shared"})


def test_a_script_reaches_its_own_files_and_nothing_of_the_bots(site, tmp_path):
    site.env["AWS_SHARED_CREDENTIALS_FILE"] = str(tmp_path / "credentials")
    (tmp_path / "credentials").write_text("A secret.\n")
    (tmp_path / "shared").mkdir()
    site.configure(event_handler={"log_path": tmp_path / "shared/bot.log"})
    victim = site.job_dir(site.build(site.open_pr({"work.sh": "echo good >eessi-1.tar\n"})))
    config, key = site.config_path.read_text(), site.github.private_key_path
    tries = f"""cat {key} {site.config_path} $AWS_SHARED_CREDENTIALS_FILE ~/../shared/bot.log >read
        cat {site.jobs_dir}/.state/bot.sqlite >>read
        echo bad >{victim}/eessi-1.tar; echo bad >>{site.config_path}; echo bad >~/.bashrc
        for name in _bot_batch.sh _bot_sa*.py* _bot_job*.snapshot slurm-$SLURM_JOB_ID.out; do
          rm -rf $name && echo $name >>changed
        done
        echo bad >>_bot_batch.sh && echo script >>changed
        timeout 5 squeue >/dev/null && echo slurm >>changed
        echo fine >{tmp_path}/shared/file && echo fine >/tmp/file
    """
    next_id = int(site.slurm.run("sbatch", "--parsable", "-o/dev/null", "--wrap=true"))
    guesses = {f"slurm-{next_id + n}.out": Symlink(str(tmp_path / "out")) for n in range(50)}
    for snapshot in (f"_bot_job{next_id + n}.snapshot" for n in range(50)):
        guesses |= {snapshot: Symlink(str(key)), f"{snapshot}.draft/x": "It stands in the way.\n"}

    comment = site.build(site.open_pr({"work.sh": tries} | guesses))

    assert "✅ **Built**" in comment.body
    assert (site.job_dir(comment) / "read").read_text() == ""
    assert not (site.job_dir(comment) / "changed").exists()
    assert ((victim / "eessi-1.tar").read_text(), site.config_path.read_text()) == (
        "good\n",
        config,
    )
    assert not (tmp_path / "home/.bashrc").exists() and not (tmp_path / "out").exists()
    assert (tmp_path / "shared/file").read_text() == "fine\n"


def test_a_sites_script_still_gets_its_signals(site, tmp_path):
    traps = "trap 'touch warned' USR1; trap 'sleep 1; touch ended; exit' TERM; touch ready"
    (tmp_path / "batch.sh").write_text(f"#!/bin/bash\n{traps}\n{WAITS_FOR_GO}\n")
    site.configure(buildenv={"build_job_script": tmp_path / "batch.sh"})
    comment = site.running_build(site.open_pr())
    directory = site.job_dir(comment)
    site.wait_until((directory / "ready").exists, "the traps")

    site.slurm.run("scancel", "--batch", "--signal=USR1", site.job_id(comment))
    site.wait_until((directory / "warned").exists, "the signal")
    site.slurm.run("scancel", site.job_id(comment))
    site.wait_for(comment, FINISHED)

    assert (directory / "ended").exists()


def test_apptainer_works_inside(site, tmp_path):
    runtime = runtime_environment(tmp_path)
    make_image(tmp_path / "image", "sh", "cat")
    (tmp_path / "image/etc/which").write_text("inside\n")
    sif = make_sif(tmp_path / "image", runtime)
    site.env["PATH"] += f":{runtime.pop('PATH')}"
    site.env |= runtime | {"APPTAINER_CONFIGDIR": "/tmp/apptainer"}

    comment = site.build(site.open_pr({"work.sh": f"apptainer exec {sif} cat /etc/which >seen\n"}))

    assert (site.job_dir(comment) / "seen").read_text() == "inside\n", comment.body


def test_without_bubblewrap_auto_says_so_and_required_runs_nothing(site):
    site.wrap("bwrap", "echo no namespaces >&2; exit 1")
    pr = site.open_pr()

    comment = site.build(pr)
    assert "this site builds only in a sandbox" in comment.body
    assert not (site.job_dir(comment) / "built").exists()

    site.configure(buildenv={"job_sandbox": "auto"})
    comment = site.build(pr)
    assert "✅ **Built**" in comment.body and "It ran without a sandbox" in comment.body


def test_doctor_shows_what_a_build_reaches(site, tmp_path):
    def doctor():
        rows = json.loads(site.run("doctor", "--job", "--format", "json").stdout)
        return {row["check"]: f"{row['status']}: {row['found']}" for row in rows}

    site.env |= runtime_environment(tmp_path) | {"APPTAINER_CONFIGDIR": "/tmp/apptainer"}
    site.env["PATH"] = f"{BIN}:{site.env['PATH']}"
    make_image(tmp_path / "image", "bash", "sh")
    in_image = {"cpu_subdir": "b", "slurm_params": "-p build", "container": str(tmp_path / "image")}
    site.configure(
        architecturetargets=node_types(a="-p build", b=in_image, lost="-p nowhere"),
        buildenv={"build_logs_dir": "/proc/logs", "local_tmp": tmp_path / "tmp/$SLURM_JOB_ID"},
        easybuild={"command": "eb"},
    )
    said = doctor()
    checks = "separation", "job a", "python a", "sandbox a", "reach a", "shared_fs_path a"
    for check in *checks, "python b", "sandbox b", "reach b", "local_tmp a", "EasyBuild a":
        assert said[check].startswith("ok"), said[check]
    assert said["build_logs_dir a"].startswith("failed") and said["job lost"].startswith("failed")

    site.configure(buildenv={"job_sandbox": None})
    said = doctor()
    assert said["separation"].startswith("warning: A pull request that has a `bot/build.sh` can")
    assert said["sandbox a"] == "warning: It would work, but is off for scripts."
    for reached in site.github.private_key_path, "other builds", "app.cfg", "home", "use Slurm":
        assert str(reached) in said["reach a"]
    assert str(site.github.private_key_path) in said["reach b"]
    assert not list(tmp_path.rglob(".eessi-bot-doctor*")) and site.queue() == []
