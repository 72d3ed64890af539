import re

import pytest

from tests.support.site import FINISHED

LASTS = {"work.sh": "sleep 5"}


@pytest.mark.parametrize(
    ("mode", "profiler"), [("slurm", "Slurm"), ("sampler", "the bot's sampler")]
)
def test_a_sites_own_batch_script_keeps_its_directives(site, mode, profiler):
    script = site.directory / "own.slurm"
    script.write_text("#!/bin/sh\n#SBATCH --time=7 --mem=123M\n#SBATCH -J own-name\nsleep 5\n")
    site.configure(buildenv={"build_job_script": script}, profiling={"mode": mode})

    comment = site.build(site.open_pr())

    asked = site.slurm.run(
        "sacct", "-nXP", "-o", "Timelimit,ReqMem,JobName", "-j", site.job_id(comment)
    )
    assert asked.strip() == "00:07:00|123M|own-name"
    assert "<code>--mem=123M</code></td><td>the batch script" in comment.body
    assert "❔ **Result unknown**" in comment.body
    assert f"Profiled by {profiler}." in comment.body


def test_a_dependent_job_can_merge_slurms_profile(site):
    site.wrap("sh5util", '[ -n "$SLURM_JOB_ID" ] || exit 1; exec $real "$@"')
    site.configure(profiling={"mode": "slurm", "merge": "job"})

    comment = site.build(site.open_pr(LASTS))

    assert "Profiled by Slurm." in comment.body
    assert "```mermaid" in comment.body


def test_a_profiling_failure_does_not_fail_the_build(site):
    site.wrap("sh5util", "echo broken >&2; exit 1")
    site.configure(profiling={"mode": "slurm"})

    comment = site.build(site.open_pr(LASTS))

    assert "✅ **Built**" in comment.body
    assert "There are no plots, since the job left no profile." in comment.body


def test_without_the_plugin_the_sampler_stands_in(site):
    site.wrap("scontrol", '$real "$@" | sed s,acct_gather_profile/hdf5,acct_gather_profile/none,')
    site.configure(profiling={"mode": "slurm"})

    comment = site.build(site.open_pr(LASTS))

    assert "--profile=task" not in comment.body
    assert "sampler is used instead of Slurm's profiler" in comment.body
    assert "```mermaid" in comment.body


@pytest.mark.parametrize(
    ("flags", "mode", "argument", "is_profiled"),
    [
        ([], "auto", "profile:off", False),
        ([], "off", "profile:on", True),
        (["--no-profile"], "auto", "", False),
        (["--profile"], "off", "", True),
    ],
)
def test_the_command_overrules_the_flag_and_the_flag_the_file(
    site, flags, mode, argument, is_profiled
):
    site.keep_jobs_queued()
    site.configure(profiling={"mode": mode})
    pr = site.start("serve", *flags).open_pr()

    comment = site.reply_to(pr, f"bot: build {argument}")

    assert ("--profile=task" in comment) == is_profiled
    assert any(site.jobs_dir.rglob("_bot_sampler.py")) == is_profiled


def test_a_picture_is_published_under_a_ref_that_clones_skip(site):
    site.github.permissions["contents"] = "write"
    site.configure(profiling={"plots": "image"})

    comment = site.build(site.open_pr(LASTS))

    commit = re.search(
        r"!\[.*?\]\(\S+/centre/stack/blob/(\w+)/plot\.png\?raw=true\)", comment.body
    )[1]
    png = site.job_dir(comment) / f"_bot_job{site.job_id(comment)}.png"
    assert site.repo.read(commit, "plot.png") == png.read_bytes()
    (ref,) = [ref for ref, sha in site.repo.refs().items() if sha == commit]
    assert ref.startswith("refs/plots/pr-1/")
    assert "mermaid" not in comment.body


def test_a_picture_that_may_not_be_published_gives_way_to_charts(site):
    site.configure(profiling={"plots": "image"})

    comment = site.build(site.open_pr(LASTS))

    assert "```mermaid" in comment.body
    assert "the App needs write access there" in comment.body
    assert FINISHED in comment.body


def test_a_picture_that_github_fails_to_take_does_not_hold_back_the_result(site):
    site.github.permissions["contents"] = "write"
    site.github.fail_next("POST", "/git/blobs", status=502, times=100)
    site.configure(profiling={"plots": "image"})

    assert "```mermaid" in site.build(site.open_pr(LASTS)).body


def test_an_interval_above_the_clusters_does_not_get_the_job_rejected(site):
    site.keep_jobs_queued()
    site.configure(profiling={"interval": 60})
    pr = site.open_pr()

    site.say(pr, "bot: build")

    assert "--acctg-freq=task=30" in site.job_comments(pr)[0].body
