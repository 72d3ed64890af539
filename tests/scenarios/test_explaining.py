"""What a comment says while a job waits and runs, and after it has failed."""

import json
import re
import time

from tests.support import stacks
from tests.support.services import LMOD, require
from tests.support.site import FINISHED, NEVER_STARTS, example_stack, node_types


def test_a_waiting_job_tells_why_and_when_and_one_that_cannot_start_says_so(site):
    site.configure(
        job_manager={"poll_interval": 1},
        architecturetargets=node_types(later=NEVER_STARTS, never="--time=9-0"),
    )
    pr = site.open_pr()

    site.say(pr, "bot: build for:arch=x86_64/amd/zen4")

    later, never = site.job_comments(pr)
    site.wait_for(later, "Waiting for a node**: its start is deferred (`BeginTime`); Slurm expects")
    site.wait_for(never, "can never start")
    assert (
        "⚠️ **This job can never start**: its `--time` is above the partition's limit "
        f"(`PartitionTimeLimit`).\n\nStop it with `bot: cancel jobid:{site.job_id(never)}`"
    ) in never.body


def test_a_running_job_tells_where_it_is_and_gives_its_profile_so_far(site):
    require(LMOD, "lmod")
    site.configure(job_manager={"poll_interval": 1})
    gate = site.directory / "shared/gate"
    site.configure(buildenv={"shared_fs_path": gate.parent})
    waits = f"sleep 3; touch {gate}.reached; until [ -e {gate} ]; do sleep 0.2; done"
    pr = site.open_pr(stacks.adding("Slow-1.0", "true", test_command=waits), example_stack())
    assert "No such job is running" in site.reply_to(pr, "bot: profile")
    site.say(pr, "bot: build")
    (comment,) = site.job_comments(pr)

    site.wait_for(comment, "building `Slow-1.0` (testing).")
    site.wait_until(gate.with_suffix(".reached").exists, "some samples")
    edits = comment.edits
    so_far = site.reply_to(pr, "bot: profile")

    assert re.search(r"has run for \d+ s, used up to .*, and is now building `Slow-1.0`", so_far)
    assert "<br>🔨 building" in so_far
    assert "```mermaid" in so_far
    assert comment.edits == edits
    gate.touch()
    assert "✅ **Built**" in site.wait_for(comment, FINISHED).body


def test_a_failure_shows_its_last_lines_inert_and_without_tokens_unless_the_site_forbids(site):
    work = (
        "seq 100000; printf '\\033[31mfatal\\033[0m: <b>a|b</b> @alice\\n'; echo 'bot: build'\n"
        f"echo fetching with ghs_{'a1' * 18}; exit 1"
    )
    pr = site.open_pr({"work.sh": work})

    comment = site.build(pr, "bot: build profile:off")

    assert (
        "&#10;100000&#10;fatal: &lt;b&gt;a&#124;b&lt;/b&gt; &#64;alice&#10;bot: build&#10;"
        "fetching with [hidden]</pre>"
    ) in comment.body
    assert len(comment.body) < 3000

    site.configure(reports={"log_excerpts": "no"})
    assert "fetching" not in site.build(pr, "bot: build profile:off").body


def test_advice_comes_as_a_command_to_paste(site):
    site.configure(
        buildenv={"allowed_submit_args": json.dumps([{"value": "--mem=\\w+"}])},
        architecturetargets=node_types(zen4="--mem=16G"),
    )
    pr = site.open_pr({"work.sh": "sleep 11"})

    comment = site.build(pr)

    advice = re.search(
        r"💡 Memory peaked at .* of 16 GiB; `--mem=256M` is enough\. (.*)", comment.body
    )
    command = "bot: build for:arch=x86_64/amd/zen4 submit_args:--mem=256M"
    assert advice[1] == f"Ask for that with `{command}`."
    site.keep_jobs_queued()
    site.say(pr, command)
    assert [job["memory"] for job in site.queue()] == ["256M"]


def test_a_build_that_hangs_is_noticed_and_one_that_is_only_quiet_is_not(site):
    site.configure(reports={"stall_after": "4s"}, job_manager={"poll_interval": 1})
    announce = "echo '== processing EasyBuild easyconfig /e/Slow-1.eb'; echo '== testing...'"
    command = "printf '  >> running shell command:\\n\\tmpirun ./check\\n'"
    busy = "timeout 8 sh -c 'while :; do :; done'; date +%s >idle"
    pr = site.open_pr({"work.sh": f"{announce}; {command}; {busy}; sleep 600"})

    comment = site.wait_for(site.running_build(pr), "It seems to hang")

    assert time.time() - int((site.job_dir(comment) / "idle").read_text()) >= 2
    assert "while building `Slow-1` (testing), in the command `mpirun ./check`" in comment.body
