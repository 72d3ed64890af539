"""Rules, learning, retries and `bot: plan`."""

import json
import re

import pytest

from tests.support import stacks
from tests.support.services import LMOD, require
from tests.support.site import FINISHED, NEVER_STARTS, example_stack, hook, node_types

NEEDS_330_MIB = """python3 -c "
import time
kept = []
for _ in range(6):
    kept.append(b'x' * 50_000_000)
    time.sleep(0.5)
time.sleep(2)" """


def listing(*names):
    return {"easystacks/new.yml": "easyconfigs:\n" + "".join(f"  - {name}.eb\n" for name in names)}


def attempts(site, pr, count):
    def all_reported():
        return sum(FINISHED in each.body for each in site.job_comments(pr)) == count

    site.wait_until(all_reported, f"{count} attempts")
    site.settle()
    return site.job_comments(pr)


def source_of(comment, option):
    return re.search(rf"<td><code>{option}[^<]*</code></td><td>(.*?)</td>", comment)[1]


@pytest.mark.slow_start
def test_a_build_that_runs_out_of_memory_is_retried_and_the_next_fits_first_time(site):
    require(LMOD, "lmod")
    site.configure(
        sizing={"mode": "apply"},
        job_manager={"poll_interval": 2},
        architecturetargets=node_types(zen4="--mem=250M"),
    )
    pr = site.open_pr(stacks.adding("Hungry-1.0", NEEDS_330_MIB), example_stack())

    site.say(pr, "bot: build")

    died, passed = attempts(site, pr, 2)
    assert re.search(
        r"❌ \*\*Out of memory\*\* while building `Hungry-1.0`, at [\d.]+ of 250 MiB\.\n\n"
        r"It is submitted again with `--mem=\w+`, as attempt 2 of 3\.",
        died.body,
    )
    assert "✅ **Built**" in passed.body
    assert f"Attempt 2 of 3, since job {site.job_id(died)} ran out of its 250 MiB" in passed.body
    assert source_of(passed.body, "--mem=") == "the retry"
    assert re.search(
        r"<code>Hungry-1.0</code><br>✅ built</td><td>3\d\d\sMiB",
        passed.body,
    )
    assert site.job_dir(died) != site.job_dir(passed)

    later = site.open_pr(stacks.adding("Hungry-1.1", NEEDS_330_MIB))
    fitted = site.build(later)
    site.settle()

    assert site.job_comments(later) == [fitted]
    assert "✅ **Built**" in fitted.body
    assert source_of(fitted.body, "--mem=") == source_of(fitted.body, "--time=") == "sizing"
    assert "`Hungry" in fitted.body.partition("Sizing chose <code>--mem=")[2]


def test_retries_end_at_the_sites_limit_and_an_ordinary_failure_gets_none(site):
    site.configure(
        sizing={"mode": "apply", "max_mem": "120M"},
        job_manager={"poll_interval": 1},
        architecturetargets=node_types(zen4="--mem=100M"),
    )
    hungry, broken = site.open_pr({"work.sh": NEEDS_330_MIB}), site.open_pr({"work.sh": "exit 1"})

    site.say(hungry, "bot: build")
    site.say(broken, "bot: build")

    first, second = attempts(site, hungry, 2)
    assert "submitted again with `--mem=120M`" in first.body
    assert (
        "not tried again. It already had the maximum that `[sizing] max_mem` or the partition"
        in second.body
    )
    assert len(attempts(site, broken, 1)) == 1
    assert site.queue() == []


def test_after_a_node_failure_a_job_is_submitted_as_it_was_until_the_retries_are_used_up(site):
    # Taking a node of the shared cluster down would hit other tests' jobs.
    for program in ("squeue", "sacct"):
        site.wrap(program, 'set -o pipefail; $real "$@" | sed s/~FAILED/~NODE_FAIL/')
    site.configure(
        sizing={"mode": "apply", "max_retries": 1},
        profiling={"mode": "off"},
        architecturetargets=node_types(zen4="--mem=77M"),
    )
    pr = site.open_pr({"work.sh": "exit 1"})

    site.say(pr, "bot: build")

    first, second = attempts(site, pr, 2)
    assert re.search(r"\*\*Node failure\*\* on `n\d`.*\n\n.*submitted again as it was", first.body)
    assert "That was the last of 2 attempts." in second.body
    assert "<code>--mem=77M</code>" in second.body


def test_rules_set_options_without_code_and_the_largest_memory_and_time_win(site):
    site.keep_jobs_queued()
    site.configure(
        architecturetargets=node_types(zen4="-c 4 --mem=1G", other={"cpu_subdir": "other"}),
        submit_rules={
            "PyTorch-*": "--mem=32G --time=2:00:00",
            "*-foss-2025a": "--mem-per-cpu=2G -t 5:00:00",
            "pytorch-* on other": "--mem=48G",
            "Unrelated-*": "--mem=60G",
        },
    )
    pr = site.open_pr(listing("PyTorch-2.6.0-foss-2025a", "zlib-1.3"))

    site.say(pr, "bot: build for:arch=x86_64/amd/zen4\nbot: build for:arch=other")
    site.say(site.open_pr(listing("zlib-1.3")), "bot: build for:arch=x86_64/amd/zen4")

    assert [(job["memory"], job["time"]) for job in site.queue()] == [
        ("32G", "5:00:00"),
        ("48G", "5:00:00"),
        ("1G", "1-00:00:00"),
    ]
    assert source_of(site.job_comments(pr)[0].body, "--mem=") == "the rule pytorch-*"


def test_plan_shows_each_layer_and_submits_nothing(site):
    site.configure(
        bot_control={"command_permission": "maintainer guest"},
        buildenv={
            "build_permission": "maintainer",
            "allow_update_submit_opts": "true",
            "allowed_submit_args": json.dumps([{"value": "--time=.*"}]),
        },
    )
    site.configure(architecturetargets=node_types(zen4="--mem=2G"))
    holds_memory = "python3 -c 'import time; kept = b\"x\" * 300_000_000; time.sleep(4)'"
    pr = site.open_pr({"work.sh": holds_memory, **listing("Tool-1.0")})
    assert "Sizing" not in site.reply_to(pr, "bot: plan")
    site.build(pr)
    site.configure(buildenv={"slurm_params": NEVER_STARTS})
    directories = sorted(site.jobs_dir.glob("*/pr_*/event_*"))

    suggested = site.reply_to(pr, "bot: plan")
    assert suggested.startswith(
        f"Nothing was submitted. This is what `{pr.head_sha[:8]}` would get."
    )
    assert re.search(r"Sizing suggests <code>--mem=\d+M --time=[\d:]+</code>", suggested)
    assert "<td>sizing</td>" not in suggested

    site.configure(sizing={"mode": "apply"}, submit_rules={"Tool-*": "--mem=10M --time=9:00:00"})
    floored = site.reply_to(pr, "bot: plan")
    assert source_of(floored, "--mem=") == "sizing"
    assert source_of(floored, "--time=") == "the rule tool-*"

    pr.push(hook("job.slurm_opts.replace('--mem', '-c 2 --mem')"))
    hooked = site.reply_to(pr, "bot: plan submit_args:--time=30")
    assert [source_of(hooked, each) for each in ("--mem=", "-c 2", "--time=")] == [
        "sizing",
        "det_submit_opts",
        "the command",
    ]

    pr.push(hook("1 / 0"))
    assert "would get no job" in site.reply_to(pr, "bot: plan")
    assert "may not start" in site.reply_to(pr, "bot: plan", by="guest")
    assert site.queue() == []
    assert sorted(site.jobs_dir.glob("*/pr_*/event_*")) == directories

    site.configure(buildenv={"allow_update_submit_opts": None}, submit_rules={"Tool-*": None})
    site.wrap("sbatch", '[[ $* == *--mem=2G* ]] || { echo QOSMaxMemory >&2; exit 1; }; $real "$@"')
    site.restart()
    assert "Slurm rejected what sizing chose: QOSMaxMemory" in site.reply_to(pr, "bot: build")
    assert len(site.queue()) == 1


def test_a_build_that_easybuild_skipped_teaches_nothing(site):
    skips = "echo '== Tool/1.0 is already installed (module found), skipping'; sleep 1"
    pr = site.open_pr({"work.sh": skips, **listing("Tool-1.0")})

    site.build(pr, "bot: build profile:off")

    assert site.query("SELECT * FROM measurements") == []


def test_a_rule_that_sbatch_would_refuse_is_an_error_in_the_file(site):
    site.configure(submit_rules={"A-*": "--mem=1.5G", "B-* on nowhere": "--time=2days"})

    done = site.run("check-config")

    assert done.returncode == 1
    assert all(word in done.stdout + done.stderr for word in ("1.5G", "2days", "`nowhere` is not"))


def small_on_hungry():
    hungry, small = stacks.adding("Hungry-1.0", NEEDS_330_MIB), stacks.adding("Small-1.0")
    small["easyconfigs/Small-1.0.eb"] += "dependencies = [('Hungry', '1.0')]\n"
    return hungry | small


@pytest.mark.slow_start
def test_a_rule_fires_on_a_dependency(site):
    require(LMOD, "lmod")
    site.configure(
        submit_rules={"hungry-*": "--mem=700M"}, architecturetargets=node_types(zen4="--mem=250M")
    )

    comment = site.build(site.open_pr(small_on_hungry(), example_stack()))

    assert "✅ **Built**" in comment.body and "<code>Hungry-1.0</code>" in comment.body
    assert source_of(comment.body, "--mem=700M") == "the rule hungry-*"


@pytest.mark.slow_start
def test_without_an_estimate_the_second_target_is_sized_by_what_the_first_built(site):
    require(LMOD, "lmod")
    site.configure(
        sizing={"mode": "apply"},
        easybuild={"robot_paths": "/none"},
        job_manager={"poll_interval": 2},
        architecturetargets=node_types(
            zen4="--mem=250M", zen3={"cpu_subdir": "x86_64/amd/zen3", "slurm_params": "--mem=250M"}
        ),
    )
    pr = site.open_pr(small_on_hungry(), example_stack())
    site.say(pr, "bot: build for:arch=x86_64/amd/zen4")
    died, passed = attempts(site, pr, 2)

    site.say(pr, "bot: build for:arch=x86_64/amd/zen3")

    fitted = attempts(site, pr, 3)[-1]
    assert "Out of memory" in died.body and "✅ **Built**" in passed.body
    assert "✅ **Built**" in fitted.body and "Attempt" not in fitted.body
    assert "`Hungry-1.0` peaked at" in fitted.body.partition("Sizing chose <code>--mem=")[2]
