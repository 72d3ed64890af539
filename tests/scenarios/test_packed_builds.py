import re

from tests.support.site import FINISHED, node_types

# What a build does depends on its target.
WORK = """case $(sed -n 's/^software_subdir = //p' cfg/job.cfg) in
  good) sleep 4; echo software >eessi-good-1.tar ;;
  hungry) python3 -c 'import time; kept = b"x" * 250_000_000; time.sleep(60)' ;;
  endless) sleep 600 ;;
esac"""


def builds(*targets, arguments="pack:on"):
    return "\n".join(f"bot: build on:arch=zen4 for:arch={each} {arguments}" for each in targets)


def by_target(site, pr):
    return {re.search(r"for: `(\w+)`", each.body)[1]: each for each in site.job_comments(pr)}


def test_builds_share_an_allocation_and_each_has_its_own_fate(site):
    upload = site.directory / "upload"
    upload.write_text(f'#!/bin/sh\necho "$@" >>{upload}.calls\n')
    upload.chmod(0o755)
    site.configure(
        architecturetargets=node_types(zen4="--mem=200M --time=10 --acctg-freq=task=1"),
        deploycfg={"deploy_permission": "maintainer", "artefact_upload_script": upload},
    )
    pr = site.open_pr({"work.sh": WORK})

    site.say(pr, builds("good", "hungry", "endless"))

    (job,) = site.queue()
    assert (job["memory"], job["time"]) == ("600M", "11:00")
    good, hungry, endless = (by_target(site, pr)[each] for each in ("good", "hungry", "endless"))
    assert [site.job_id(each) for each in (good, hungry, endless)] == [
        f"{job['id']}.{n}" for n in "012"
    ]

    assert "✅ **Built** in" in site.wait_for(good, FINISHED).body
    assert re.search(r"<td>[\d.]+ MiB at peak</td><td>200 MiB</td>", good.body)
    assert "```mermaid" in good.body
    assert f"one of 3 builds in job {job['id']}, which runs 3 at a time" in good.body
    files = {path.name for path in site.job_dir(good).iterdir()}
    assert {f"slurm-{job['id']}.out", f"_bot_job{job['id']}.result"} <= files
    assert "❌ **Out of memory**" in site.wait_for(hungry, FINISHED).body

    pr.label("bot:deploy", by="maintainer")
    site.settle()
    (call,) = upload.with_suffix(".calls").read_text().splitlines()
    assert call.endswith("/good/default/eessi-good-1.tar")
    assert FINISHED not in endless.body

    site.say(pr, f"bot: cancel jobid:{site.job_id(endless)}")
    assert "🚫 **Cancelled** by `maintainer` after" in site.wait_for(endless, FINISHED).body
    site.wait_until(lambda: not site.queue(), "the allocation to end")


def test_builds_that_do_not_fit_together_take_turns_and_can_be_cancelled_alone(site):
    node = {"cpu_subdir": "x86_64/amd/zen4", "slurm_params": "--mem=33G --time=10", "pack": True}
    site.configure(architecturetargets=node_types(zen4=node), job_manager={"poll_interval": 1})
    pr = site.open_pr({"work.sh": WORK})
    site.say(pr, builds("endless", "skipped", "quick", arguments=""))
    (job,) = site.queue()
    endless, skipped, quick = (
        by_target(site, pr)[each] for each in ("endless", "skipped", "quick")
    )
    assert (job["memory"], job["time"]) == ("33G", "31:00")
    site.wait_for(endless, "|running|")
    site.wait_for(quick, "other builds in it go first")

    site.say(pr, f"bot: cancel jobid:{site.job_id(skipped)}")
    assert "|running|" not in site.wait_for(skipped, FINISHED).body
    site.say(pr, f"bot: cancel jobid:{site.job_id(endless)}")

    assert "🚫 **Cancelled**" in site.wait_for(endless, FINISHED).body
    assert "✅ **Built**" in site.wait_for(quick, FINISHED).body
    assert not (site.job_dir(skipped) / f"slurm-{job['id']}.out").exists()


def test_builds_say_so_when_their_allocation_dies_under_them(site):
    site.configure(
        architecturetargets=node_types(zen4="--mem=33G"), job_manager={"poll_interval": 1}
    )
    pr = site.open_pr({"work.sh": WORK})
    site.say(pr, builds("endless", "quick"))
    endless, quick = by_target(site, pr)["endless"], by_target(site, pr)["quick"]
    site.wait_for(endless, "|running|")

    site.slurm.run("scancel", "--batch", "--signal=TERM", site.queue()[0]["id"])

    for comment in (endless, quick):
        assert "since the allocation that it shared ended" in site.wait_for(comment, FINISHED).body
    assert "before its turn" in quick.body


def test_a_lost_answer_makes_no_second_allocation_and_cancelling_all_removes_it(site):
    site.keep_jobs_queued()
    site.wrap("sbatch", '$real "$@" >/dev/null; echo "Socket timed out on send/recv" >&2; exit 1')
    pr = site.open_pr()

    site.say(pr, builds("a", "b"))
    assert (len(site.queue()), len(site.job_comments(pr))) == (1, 2)
    site.say(pr, "bot: cancel")

    for comment in site.job_comments(pr):
        assert "🚫 **Cancelled** by `maintainer`." in site.wait_for(comment, FINISHED).body
    assert site.queue() == []


def test_builds_go_one_by_one_if_slurm_rejects_the_allocation(site):
    site.keep_jobs_queued()
    site.wrap("sbatch", '[[ $* != *--ntasks=2* ]] || { echo QOSMaxCpu >&2; exit 1; }; $real "$@"')
    pr = site.open_pr()

    site.say(pr, builds("a", "b"))

    assert len(site.queue()) == 2
    assert all("rejected the shared allocation: QOSMaxCpu" in each.body for each in pr.bot_comments)
