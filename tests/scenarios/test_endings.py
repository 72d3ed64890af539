"""However a job ends, its comment says how, and shows what it used."""

import re

import pytest

from tests.support.site import FINISHED, node_types

GROWS_PAST_200_MIB = """python3 -c '
import time
kept = []
while True:
    kept.append(b"x" * 20_000_000)
    time.sleep(0.6)'"""


def running(site, work="sleep 600"):
    return site.running_build(site.open_pr({"work.sh": work}))


def has_plots(site, comment):
    png = site.job_dir(comment) / f"_bot_job{site.job_id(comment)}.png"
    return comment.body.count("```mermaid") == 2 and png.exists()


@pytest.fixture(autouse=True)
def _quick_polls(site):
    site.configure(job_manager={"poll_interval": 2})


@pytest.mark.slow_start
def test_a_job_that_runs_out_of_time_gets_its_plots_from_either_profiler(site):
    site.configure(architecturetargets=node_types(zen4="--time=1"))
    pr = site.open_pr({"work.sh": "sleep 600"})
    for mode, command in ("slurm", "bot: build"), ("sampler", "bot: build profile:on"):
        site.configure(profiling={"mode": mode})
        site.say(pr, command)

    by_slurm, by_sampler = (site.wait_for(each, FINISHED) for each in site.job_comments(pr))

    for comment, profiler in ((by_slurm, "Slurm"), (by_sampler, "the bot's sampler")):
        assert "❌ **Stopped at the time limit** of 1 min.\n\nIt needs more." in comment.body
        assert "An admin can add `--time=00:02:00` to the node type `zen4`" in comment.body
        assert f"Profiled by {profiler}." in comment.body
        assert has_plots(site, comment)


@pytest.mark.parametrize(
    ("mode", "profiler", "log"),
    [("slurm", "Slurm", ""), ("auto", "the bot's sampler", "-o %%x-%%j.log")],
)
def test_a_job_that_runs_out_of_memory_gets_its_plots(site, mode, profiler, log):
    site.configure(
        architecturetargets=node_types(zen4=f"--mem=200M {log}"), profiling={"mode": mode}
    )

    comment = site.build(site.open_pr({"work.sh": GROWS_PAST_200_MIB}))

    assert re.search(r"❌ \*\*Out of memory\*\* after \d+ s, at [\d.]+ of 200 MiB\.", comment.body)
    assert int(re.search(r"<td>(\d+) MiB at peak</td><td>200 MiB", comment.body)[1]) >= 200
    assert f"Profiled by {profiler}." in comment.body
    assert "|finished|out of memory; " in comment.body
    assert has_plots(site, comment)


def test_a_job_cancelled_on_the_cluster_keeps_its_plots_and_its_childrens_cpu_time(site):
    comment = running(
        site, "timeout 2 sh -c 'while :; do :; done'; sleep 3; touch waited; sleep 600"
    )
    site.wait_until((site.job_dir(comment) / "waited").exists, "the job to have worked")

    site.slurm.run("scancel", site.job_id(comment))

    site.wait_for(comment, FINISHED)
    assert "🚫 **Cancelled** on the cluster after" in comment.body
    assert re.search(r"<td>CPU</td><td>0\.\d+ cores on average", comment.body)
    assert has_plots(site, comment)


def test_a_requeued_job_is_followed_to_the_end_of_its_last_run(site):
    work = """mkdir clone && grep -qx "A stack." README.md || exit
        [ -z "$SLURM_RESTART_COUNT" ] || exit 0
        echo "In the first run"; echo spoilt >README.md
        touch _bot_job$SLURM_JOB_ID.result second-run; sleep 600"""
    comment = running(site, work)
    job_id = site.job_id(comment)
    site.wait_until((site.job_dir(comment) / "second-run").exists, "the first run")

    site.slurm.run("scontrol", "requeue", job_id)
    site.wait_for(comment, "|requeued|")
    site.wait_until(lambda: site.queue()[0]["state"] == "PENDING", "the job to be back")
    assert FINISHED not in comment.body
    # In the second of the requeue, the node would take the new run's credential for a revoked one.
    site.slurm.run("scontrol", "update", f"JobId={job_id}", "StartTime=now+3")

    site.wait_for(comment, FINISHED)
    assert "✅ **Built**" in comment.body
    assert "It was requeued 1 time" in comment.body
    directory = site.job_dir(comment)
    assert f"`slurm-{job_id}.out.attempt1`" in comment.body
    assert "In the first run" in (directory / f"slurm-{job_id}.out.attempt1").read_text()
    assert "In the first run" not in (directory / f"slurm-{job_id}.out").read_text()
    assert not [*directory.glob("*.snapshot")]


def test_a_job_too_short_to_be_sampled_says_so_and_shows_no_zeros(site):
    site.configure(profiling={"interval": 20})

    comment = site.build(site.open_pr())

    assert "The job was too short to be sampled." in comment.body
    assert not re.search(r"mermaid|<td>CPU|<td>Memory|\b0 %", comment.body)


def test_a_cluster_without_accounting_gets_its_report_from_the_profile(site):
    site.wrap("sacct", "echo 'Slurm accounting storage is disabled' >&2; exit 1")
    site.configure(architecturetargets=node_types(zen4="-c 2 --mem=300M"))
    work = "python3 -c 'import time; kept = b\"x\" * 100_000_000; time.sleep(5)'"

    comment = site.build(site.open_pr({"work.sh": work}))

    assert "✅ **Built** in" in comment.body
    assert re.search(r"<td>1\d\d MiB at peak</td><td>300 MiB</td><td>\d\d %", comment.body)
    assert re.search(r"on average</td><td>2 cores</td>", comment.body)
    assert has_plots(site, comment)


def test_a_failed_poll_is_not_taken_for_the_end(site):
    down = site.directory / "down"
    site.wrap(
        "squeue", '[ -e "$here/down" ] && { echo x >>"$here/down"; exit 1; }; exec $real "$@"'
    )
    comment = running(site, "until [ -e go ]; do sleep 0.2; done")

    down.write_text("")
    site.wait_until(lambda: len(down.read_text().split()) >= 2, "two failed polls")
    assert FINISHED not in comment.body
    down.unlink()
    (site.job_dir(comment) / "go").touch()

    assert "✅ **Built**" in site.wait_for(comment, FINISHED).body


def test_a_rejected_submission_is_reported_with_slurms_message(site):
    site.configure(architecturetargets=node_types(zen4="-p nowhere"))

    reply = site.reply_to(site.open_pr(), "bot: build")

    assert reply.startswith(
        "❌ **No job** for `x86_64/amd/zen4/default` on `zen4`.\n\nSlurm rejected the job.\n\n"
        "<pre>sbatch: error: invalid partition specified: nowhere"
    )
    assert site.queue() == []


def test_a_build_that_only_talks_of_memory_has_not_run_out_of_it(site):
    work = "echo 'no oom-kill event, and never Exceeded job memory limit'; exit 1"

    assert "**The build failed**" in site.build(site.open_pr({"work.sh": work})).body
