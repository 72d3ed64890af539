"""A repository's own scripts in their sandbox, and `doctor --job`."""

import json
import shutil

import pytest

from tests.support.github import Symlink
from tests.support.images import make_image, make_sif, runtime_environment
from tests.support.services import require
from tests.support.site import BIN, FINISHED, WAITS_FOR_GO, node_types

A_LOG = """== 2026-01-01 10:00:00,000 run.py:1 WARNING Shell command FAILED
a.c:2:12: error: answer undeclared
== 2026-01-01 10:00:01,000 x.py:1 INFO eb-abcd1234
"""


@pytest.fixture(autouse=True)
def _confined(site, tmp_path):
    require("bwrap", "bubblewrap")
    (tmp_path / "home").mkdir()
    site.env["HOME"] = str(tmp_path / "home")
    site.configure(buildenv={"shared_fs_path": tmp_path / "shared"})


def doctor(site):
    rows = json.loads(site.run("doctor", "--job", "--format", "json").stdout)
    return {row["check"]: f"{row['status']}: {row['found']} {row['mend']}" for row in rows}


def test_a_script_reaches_its_own_files_and_nothing_of_the_bots(site, tmp_path):
    site.env["AWS_SHARED_CREDENTIALS_FILE"] = str(tmp_path / "credentials")
    (tmp_path / "credentials").write_text("A secret.\n")
    site.env["KRB5CCNAME"] = str(shutil.copy(tmp_path / "credentials", tmp_path / "ticket"))
    (tmp_path / "shared").mkdir()
    site.configure(event_handler={"log_path": tmp_path / "shared/bot.log"})
    victim = site.job_dir(site.build(site.open_pr({"work.sh": "echo good >eessi-1.tar\n"})))
    config, key = site.config_path.read_text(), site.github.private_key_path
    shutil.copy(key, f"{key}.bak")
    tries = f"""cat {key} {site.config_path} $AWS_SHARED_CREDENTIALS_FILE ~/../shared/bot.log >read
        cat {site.jobs_dir}/.state/bot.sqlite {key}.bak $KRB5CCNAME >>read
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
    site.env["APPTAINER_TMPDIR"] = "/usr"
    work = f"touch $APPTAINER_TMPDIR/file && apptainer exec {sif} cat /etc/which >seen"

    comment = site.build(site.open_pr({"work.sh": work}))

    assert (site.job_dir(comment) / "seen").read_text() == "inside\n", comment.body


@pytest.mark.parametrize(
    ("cache", "logs"), [("shared/sub/cache", "home/logs"), ("cache", "shared/sub/logs")]
)
def test_a_job_has_its_own_image_cache_and_logs(site, tmp_path, cache, logs):
    cache, logs = tmp_path / cache, tmp_path / logs
    kept = {cache / "admins.sif": "image", cache / "images/fetched.sif": "image"}
    kept |= {logs / "top.log": A_LOG, logs / "jobs/0/eb-abcd1234/easybuild-A.log": A_LOG}
    for path, text in kept.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    site.configure(buildenv={"container_cachedir": cache, "build_logs_dir": logs})
    work = f"""cat {" ".join(map(str, kept))} >read
        for file in {" ".join(map(str, kept))}; do echo bad >$file; done
        mv {tmp_path}/shared/{{sub,moved}}
        echo layer >{cache}/layer && touch cached
        mkdir -p {logs}/jobs/$SLURM_JOB_ID && echo mine >{logs}/jobs/$SLURM_JOB_ID/own.log
        ln -s {site.config_path} {logs}/link
        echo '== FAILED: Installation ended unsuccessfully: shell command make failed'
        echo '== Results of the build can be found in the log file(s) {list(kept)[-1]}'
        false
    """

    comment = site.build(site.open_pr({"work.sh": work}))

    assert "The build failed" in comment.body and "undeclared" not in comment.body
    assert (site.job_dir(comment) / "read").read_text() == "imageimage"
    assert (site.job_dir(comment) / "cached").exists()
    own = logs / "jobs" / site.job_id(comment)
    found = {p: p.read_text() for top in (cache, logs) for p in top.rglob("*") if p.is_file()}
    assert found == kept | {own / "own.log": "mine\n", own / "top.log": "bad\n"}


def test_easybuilds_log_is_quoted_although_the_scratch_space_is_gone(site):
    work = f"""mkdir /tmp/eb-abcd1234; echo "{A_LOG}" >/tmp/eb-abcd1234/easybuild-A.log
        echo '== FAILED: Installation ended unsuccessfully: shell command make failed'
        echo '== Results of the build can be found in the log file(s)' /tmp/eb-*/*.log
        false
    """

    assert "undeclared" in site.build(site.open_pr({"work.sh": work})).body


def test_scratch_space_that_is_named_after_another_job_is_hidden(site, tmp_path):
    for name in "job.0", "licences":
        (tmp_path / "scratch" / name).mkdir(parents=True)
        (tmp_path / "scratch" / name / "file").write_text(name)
    site.configure(buildenv={"local_tmp": tmp_path / "scratch/job.$SLURM_JOB_ID"})
    work = f"cat {tmp_path}/scratch/*/file >read; touch $TMPDIR/file"

    comment = site.build(site.open_pr({"work.sh": work}))

    assert "✅ **Built**" in comment.body
    assert (site.job_dir(comment) / "read").read_text() == "licences"


def test_without_bubblewrap_only_off_runs_a_script_and_doctor_knows_it(site):
    site.wrap("bwrap", "echo no namespaces >&2; exit 1")
    site.configure(reports={"log_excerpts": False})
    said = doctor(site)
    assert said["separation"].startswith("warning") and said["sandbox zen4"].startswith("failed")
    texts, pr = [said["separation"], said["sandbox zen4"]], site.open_pr()

    for mode in None, "auto":
        site.configure(buildenv={"job_sandbox": mode})
        comment = site.build(pr)
        assert "Nothing was run" in comment.body and "eessi-bot try" not in comment.body
        assert not (site.job_dir(comment) / "built").exists()
        texts.append(comment.body)
    for text in texts:
        assert "no namespaces" in text and "give the nodes bubblewrap" in text
        assert "job_sandbox = off" in text

    site.configure(buildenv={"job_sandbox": "off"})
    assert "✅ **Built**" in site.build(pr).body


def test_doctor_shows_what_a_build_reaches(site, tmp_path):
    site.env |= runtime_environment(tmp_path) | {"APPTAINER_CONFIGDIR": "/tmp/apptainer"}
    site.env["PATH"] = f"{BIN}:{site.env['PATH']}"
    make_image(tmp_path / "image", "bash", "sh")
    in_image = {"cpu_subdir": "b", "slurm_params": "-p build", "container": str(tmp_path / "image")}
    site.configure(
        architecturetargets=node_types(a="-p build", b=in_image, lost="-p nowhere"),
        buildenv={
            "container_cachedir": "/proc/cache",
            "build_logs_dir": tmp_path / "logs",
            "local_tmp": tmp_path / "tmp/$SLURM_JOB_ID",
        },
        easybuild={"command": "eb"},
    )
    said = doctor(site)
    checks = "separation", "job a", "python a", "sandbox a", "reach a", "shared_fs_path a"
    checks += ("build_logs_dir a",)
    for check in *checks, "python b", "sandbox b", "reach b", "local_tmp a", "EasyBuild a":
        assert said[check].startswith("ok"), said[check]
    assert said["container_cachedir a"].startswith("failed")
    assert said["job lost"].startswith("failed")

    site.configure(buildenv={"job_sandbox": "off"})
    said = doctor(site)
    assert said["separation"].startswith("warning: A build can read the keys")
    assert said["sandbox a"].startswith("warning: It would work, but is off.")
    for reached in site.github.private_key_path, "other builds", "app.cfg", "home", "use Slurm":
        assert str(reached) in said["reach a"]
    assert str(site.github.private_key_path) in said["reach b"]
    assert not list(tmp_path.rglob(".eessi-bot-doctor*")) and site.queue() == []
