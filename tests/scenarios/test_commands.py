"""What people type, and what the bot answers."""

import json
import re

import pytest

from tests.support.site import FINISHED, NEVER_STARTS, node_types, visible_text

ZEN4, ZEN2 = "for:arch=x86_64/amd/zen4", "for:arch=x86_64/amd/zen2"


@pytest.fixture(autouse=True)
def _two_node_types(site):
    site.keep_jobs_queued()
    site.configure(
        bot_control={"command_permission": "maintainer colleague"},
        architecturetargets=node_types(zen4="", zen2={"cpu_subdir": "x86_64/amd/zen2"}),
    )


def test_help_and_show_config_tell_what_to_type(site):
    pr = site.open_pr()

    listed = re.findall(r"^- `bot: (\w+)", site.reply_to(pr, "bot: help"), re.MULTILINE)
    assert {"build", "plan", "profile", "retry", "cancel", "status", "show_config", "help"} <= set(
        listed
    )
    assert site.reply_to(pr, "bot: show_config") == (
        "The instance `eessi-bot` has these node types:\n\n"
        "- `zen4`: OS `linux`, CPU `x86_64/amd/zen4`\n"
        f"  - repositories: `default`\n  - `bot: build {ZEN4}`\n"
        "- `zen2`: OS `linux`, CPU `x86_64/amd/zen2`\n"
        f"  - repositories: `default`\n  - `bot: build {ZEN2}`"
    )
    for unclear in ("bot: build", "bot: build on:arch=zen2"):
        assert site.reply_to(pr, unclear) == (
            "Name the target with `for:`. This instance builds:\n\n"
            f"- `bot: build {ZEN4}`\n- `bot: build {ZEN2}`"
        )


def test_a_bad_line_is_answered_and_does_not_sink_the_others(site):
    pr = site.open_pr()

    command = site.say(pr, f"bot: biuld\nbot: build {ZEN4}\nbot: build for:zen2\nbot: build {ZEN2}")

    first, second = (job["directory"] for job in site.queue())
    assert first.endswith("/run_000/x86_64/amd/zen4/default")
    assert second.endswith("/run_001/x86_64/amd/zen2/default")
    assert command.reactions == ["eyes"]
    (reply,) = (each for each in pr.bot_comments if each not in site.job_comments(pr))
    assert visible_text(reply) == (
        "> `bot: biuld`\n\n"
        "`bot: biuld` is not a command; did you mean `build`? `bot: help` lists them.\n\n"
        "> `bot: build for:zen2`\n\n"
        "`zen2` is not valid in `for:zen2`. Write `for:arch=A` or `for:arch=A,accel=G`."
    )


def test_a_command_for_others_gets_only_a_reaction(site):
    pr = site.open_pr()

    for text in (
        "build for:arch=riscv",
        f"build {ZEN4} inst:aws",
        "biuld inst:aws",
        "cancel job:1",
        "retry arch:neoverse",
    ):
        assert site.say(pr, f"bot: {text}").reactions == ["confused"]

    assert pr.bot_comments == site.queue() == []


@pytest.mark.parametrize(("level", "comments"), [("incognito", 0), ("Minimal", 2), ("basic", 4)])
def test_the_chat_level_decides_what_is_said(site, level, comments):
    site.configure(bot_control={"chatlevel": level})
    site.github.permissions["statuses"] = "write"
    pr = site.open_pr()

    pr.label("bot:build", by="maintainer")
    pr.comment("bot: help", by="stranger")
    site.say(pr, f"bot: build {ZEN4}\nbot: help\nbot: build for:arch=riscv")

    assert len(pr.bot_comments) == comments
    (job,) = site.queue()
    assert job["reason"] != "JobHeldUser"
    writes = [
        each for each in site.github.requests if each.method != "GET" and "/repos/" in each.path
    ]
    assert bool(writes) == (level != "incognito")


def test_a_chatty_bot_greets_and_gives_a_receipt_in_the_sites_frame(site):
    frame = "From {app_name}:\n{comment_response}\n{comment_result}End."
    site.configure(bot_control={"chatlevel": "chatty", "command_response_fmt": frame})
    pr = site.open_pr()

    site.say(pr, f"bot: build {ZEN4}\nbot: status inst:aws")

    greeting, receipt = (visible_text(c) for c in pr.bot_comments if c not in site.job_comments(pr))
    assert greeting.startswith("The instance `eessi-bot` has these node types:")
    assert receipt == (
        f"From eessi-bot:\n- `bot: build {ZEN4}` from `maintainer`\n"
        "- `bot: status inst:aws` from `maintainer`\n\n"
        f"`bot: build {ZEN4}`: 1 job to be submitted.\n\n"
        "`bot: status inst:aws`: This is meant for another instance.\nEnd."
    )


def test_variables_and_options_must_be_on_the_sites_lists(site):
    site.configure(
        buildenv={
            "allowed_exportvars": '["SKIP_TESTS=yes"]',
            "allowed_submit_args": json.dumps([{"value": "--mem=\\d+G"}, {"value": "--w.*"}]),
        }
    )
    pr = site.open_pr()
    build = f"bot: build {ZEN4}"

    site.say(pr, f"{build} export:SKIP_TESTS=yes submit_args:--mem=3G")

    (job,) = site.queue()
    exports = site.job_dir(pr.bot_comments[0]) / "cfg/export_vars.sh"
    assert (job["memory"], exports.read_text()) == ("3G", "export SKIP_TESTS=yes\n")
    assert site.reply_to(pr, f"{build} export:SKIP_TESTS=no") == (
        "`exportvariable:SKIP_TESTS=no` is not allowed here. This site allows `SKIP_TESTS=yes`."
    )
    assert "is not allowed here" in site.reply_to(pr, f"{build} submit_args:--mem=3GB")
    assert "is refused" in site.reply_to(pr, f"{build} submit_args:--wrap=id")

    site.configure(buildenv={"allowed_job_env_vars": '[{"key": "DIR", "value": ".*"}]'})
    assert "is not allowed here" in site.reply_to(pr, f"{build} export:SKIP_TESTS=yes")
    assert "is not allowed here" in site.reply_to(pr, f"{build} job_env_vars:DIR=$(id)")
    assert "job id" in site.reply_to(pr, f"{build} job_env_vars:DIR=$HOME/x")
    assert len(site.queue()) == 2


def test_limits_get_a_reply(site):
    site.configure(bot_control={"max_jobs_per_comment": 2, "max_jobs_per_pr": 3})
    pr = site.open_pr()
    both = "bot: build on:arch=zen for:arch=x"

    site.say(pr, f"{both}\nbot: build {ZEN4}")
    assert any("3 jobs from one comment; the limit is 2." in each.body for each in pr.bot_comments)
    assert "4 unfinished jobs; the limit is 3." in site.reply_to(pr, both)
    assert "is too costly" in site.reply_to(pr, f"bot: build {ZEN4} repo:(a{{99}}){{99}}")
    assert "the limit is 100" in site.reply_to(pr, "bot: help\n" * 101)
    site.configure(buildenv={"min_free_space": "900000T"})
    assert "The disk for jobs is nearly full" in site.reply_to(pr, f"bot: build {ZEN4}")
    assert len(site.queue()) == 2


def test_builds_can_be_cancelled_after_a_restart_and_retried(site):
    pr = site.open_pr()
    site.say(pr, f"bot: build {ZEN4}")
    site.say(pr, f"bot: build {ZEN2}", by="colleague")
    site.say(other := site.open_pr(), f"bot: build {ZEN4}")
    mine, theirs = map(site.job_id, site.job_comments(pr))
    site.restart()

    assert site.reply_to(pr, f"bot: cancel {mine}").endswith(f"Did you mean `jobid:{mine}`?")
    assert site.reply_to(pr, f"bot: cancel jobid:{theirs}") == (
        f"Job `{theirs}` was started by `colleague`; `bot: cancel` without `jobid:` "
        "stops all builds."
    )
    assert site.reply_to(pr, f"bot: cancel job:{mine}") == (
        f"Cancelled `x86_64/amd/zen4/default` (job `{mine}`). Start again with `bot: retry`."
    )
    assert site.reply_to(pr, "bot: cancel").startswith("Cancelled `x86_64/amd/zen2/default` (job")
    for comment in site.job_comments(pr):
        assert "🚫 **Cancelled** by `maintainer`." in site.wait_for(comment, FINISHED).body
        assert "|running|" not in comment.body
    assert [job["id"] for job in site.queue()] == [site.job_id(other.bot_comments[0])]
    assert (
        site.reply_to(pr, "bot: cancel") == "Nothing to cancel. `bot: status` lists earlier builds."
    )

    assert "`x86_64/amd/zen2`" in site.reply_to(pr, "bot: retry arch:zen2")
    assert "`x86_64/amd/zen4`" in site.reply_to(pr, "bot: retry")
    assert (
        site.reply_to(pr, "bot: retry") == "Nothing to retry. `bot: status` lists earlier builds."
    )


def test_a_push_cancels_only_where_the_site_asks_for_it(site):
    pr = site.open_pr()
    site.say(pr, f"bot: build {ZEN4}")
    pr.push({"notes.txt": "Second.\n"})
    site.settle()
    assert site.query("SELECT data ->> 'cancel' FROM builds") == [(None,)]

    site.configure(buildenv={"cancel_on_push": "yes"})
    pr.push({"notes.txt": "Third.\n"})

    (comment,) = pr.bot_comments
    assert "**Cancelled**, since a new commit was pushed." in site.wait_for(comment, FINISHED).body


def test_commit_statuses_follow_a_failure_and_its_retry(site):
    site.github.permissions["statuses"] = "write"
    site.configure(buildenv={"slurm_params": None})
    pr = site.open_pr({"work.sh": "exit 1"})
    broken = pr.head_sha
    failed = site.build(pr, f"bot: build {ZEN4} profile:off")
    site.settle()
    pr.push({"work.sh": "true\n\n"})
    site.configure(buildenv={"slurm_params": NEVER_STARTS})

    retried = site.reply_to(pr, "bot: retry")

    status = site.status(broken)
    assert status.state == site.status(broken, "eessi-bot/all").state == "failure"
    assert status.description.startswith("The build failed")
    assert status.target_url.endswith(str(failed.id))
    assert f"Commit: `{pr.head_sha}`" in retried
    assert "--profile" not in retried
    assert [each.state for each in site.repo.statuses(pr.head_sha)] == ["pending"] * 2

    site.slurm.run("scontrol", "update", f"JobId={site.queue()[0]['id']}", "StartTime=now")
    site.wait_until(lambda: site.status(pr.head_sha).state == "success", "the status")


def test_a_targets_status_is_green_only_if_it_built_on_every_node_type(site):
    site.github.permissions["statuses"] = "write"
    site.configure(buildenv={"slurm_params": None}, architecturetargets=node_types(a="-p no", b=""))
    pr = site.open_pr()

    assert "✅ **Built**" in site.build(pr, f"bot: build {ZEN4} profile:off").body

    site.settle()
    assert site.status(pr.head_sha).state == "failure"
