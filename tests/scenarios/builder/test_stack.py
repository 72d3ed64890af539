"""The stack follows git, on real Slurm: see it, fill it, undo it."""

import getpass
import json

import pytest

from tests.support.easystacks import BASE, as_a_user, files_in, listing, package, results
from tests.support.site import FINISHED, hook, node_types

pytestmark = pytest.mark.slow_start


def stack(site, *arguments, status=0):
    done = site.run("stack", *arguments)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def states(site, *arguments):
    done = site.run("stack", *(arguments or ["status"]), "--format=json")
    rows = json.loads(done.stdout or pytest.fail(done.stderr))
    found = {each["easyconfig"].removesuffix("-1.0.eb"): each["state"] for each in rows}
    has_gaps = bool({"missing", "outdated"} & set(found.values())) and not arguments
    assert done.returncode == has_gaps, done.stderr
    return found


def log(site, *arguments):
    return json.loads(site.run("stack", "log", *arguments, "--format=json").stdout)


def stamped(name, text, *needs, **more):
    return package(name, needs, f"echo {text} >%(installdir)s/stamp", **more)


def stamp(live, name):
    return (live / f"software/{name}/1.0/stamp").read_text().strip()


def test_a_sync_fills_a_target_as_far_as_it_can_and_a_second_does_the_rest(site, live):
    gate = live / "software/Slow/1/go"
    waits = f"until [ -e {gate} ]; do sleep 0.2; done; false"
    files = package("Lib") | package("App", ["Lib"]) | package("Bad", ["Lib"], waits)
    files |= package("Top", ["Bad"]) | listing("App", "Top", App="{module-only: true}")
    files["easystacks/rebuilds/1.yml"] = "easyconfigs: [App-1.0.eb: {options: {rebuild: true}}]"
    files["easystacks/accel/nvidia/gpu.yml"] = "easyconfigs: [CUDA-1.0.eb]"
    says = "__import__('eessi_bot').easystack_diff(job.working_dir).added"
    files |= hook(f"job.slurm_opts + ' --comment=' + '+'.join([job.pr_id, *{says}])")
    site.configure(
        easybuild={"max_jobs": 4, "after_install": "sh -c 'echo $EESSI_BOT_MODULES >>told'"},
        buildenv={"allow_update_submit_opts": "true"},
    )
    gate.parent.mkdir(parents=True)
    site.open_pr(base=files)
    assert states(site, "sync", "--dry-run") == dict.fromkeys(
        ["App", "Top", "Bad", "Lib"], "missing"
    )

    assert "syncs zen4" in stack(site, "sync")
    site.wait_until((live / "modules/all/App/1.0.lua").exists, "App, while Bad is being built")
    assert as_a_user(live / "modules/all", "App", "App").stdout == "Lib\nApp\n"
    site.stop(kill=True)
    site.start()
    gate.touch()
    report = stack(site, "sync", "--follow", status=1)

    assert "Failed: Bad-1.0 (2 installed, 1 failed, 1 blocked)" in report
    assert "eessi-bot stack sync --target zen4 builds what is left" in report
    assert states(site) == {"App": "installed", "Top": "missing"}
    assert "--comment=branch_main+Bad-1.0.eb" in str(site.query("SELECT data FROM jobs"))
    commit = site.repo.commit(package("Bad", ["Lib"]))
    assert "Built and installed: 2 installed" in stack(site, "sync", "--follow")
    assert sorted((site.directory / "told").read_text().split()) == [
        f"{name}/1.0" for name in ("App", "Bad", "Lib", "Top")
    ]
    newest, *others = log(site)
    assert (newest["module"], newest["target"], newest["commit"]) == ("Top/1.0", "zen4", commit)
    assert (newest["pr"], newest["approved_by"], len(others)) == (None, getpass.getuser(), 3)
    assert "Up to date" in stack(site, "sync", "--follow")
    listed = json.loads(site.run("builds", "--format=json").stdout)
    assert [each["state"] for each in listed] == ["up to date", "built", "failed"]


def test_a_rollback_brings_back_what_was_replaced_and_a_sync_leaves_that(site, live):
    files = stamped("Lib", "old") | package("App", ["Lib"]) | listing("App")
    first = site.open_pr(files, BASE)
    site.build(first)
    site.deploy(first)
    first.close(merged=True)
    before = files_in(live)
    pr = site.open_pr(stamped("Lib", "bad"))
    comment = site.build(pr)
    site.deploy(pr)
    pr.close(merged=True)
    assert stamp(live, "Lib") == "bad"

    said = stack(site, "rollback", "Lib/1.0")

    assert "Lib/1.0 is as it was before" in said and "It is needed by App/1.0" in said
    assert (stamp(live, "Lib"), files_in(live)) == ("old", before)
    site.wait_for(comment, "**Built and installed, but rolled back**: `Lib/1.0`")
    assert [(e["action"], e["pr"], e["requested_by"]) for e in log(site, "lib")] == [
        ("rollback", pr.number, getpass.getuser()),
        ("install", pr.number, "maintainer"),
        ("install", first.number, "maintainer"),
    ]
    assert "Lib-1.0.eb is outdated, and left alone: it was rolled" in stack(
        site, "sync", "--follow"
    )
    site.repo.commit(stamped("Lib", "good"))
    stack(site, "sync", "--follow")
    assert stamp(live, "Lib") == "good"

    stack(site, "rollback", "Lib/1.0")
    assert "is needed by `App/1.0`" in stack(site, "rollback", "Lib/1.0", status=1)
    stack(site, "rollback", "App/1.0")
    stack(site, "rollback", "Lib/1.0")
    assert files_in(live) == []
    assert "no installation of `Lib/1.0` to undo" in stack(site, "rollback", "Lib/1.0", status=1)
    assert not any("merged, but" in each.body for each in (*first.bot_comments, *pr.bot_comments))


def test_a_closed_pull_request_is_told_how_the_stack_differs(site, live):
    site.configure(
        architecturetargets=node_types(zen4="--mem=1G", zen3={"cpu_subdir": "x86_64/zen3"})
    )
    merged = site.open_pr(package("App"), {"README.md": ""})
    closed, docs = site.open_pr(package("Try")), site.open_pr({"README.md": "More.\n"})
    for pr in merged, closed:
        site.build(pr, "bot: build for:arch=x86_64/amd/zen4")
        site.deploy(pr)

    merged.close(merged=True)
    docs.close(merged=True)
    closed.close()
    site.settle()

    command = "eessi-bot stack sync --repo centre/stack --target zen3"
    assert (
        f"not installed it on `zen3`.\n\nAn admin can do that with `{command}`"
        in merged.bot_comments[-1].body
    )
    assert "has installed `Try/1.0` on `zen4`" in closed.bot_comments[-1].body
    assert "`eessi-bot stack rollback Try/1.0`" in closed.bot_comments[-1].body
    assert docs.bot_comments == []
    stack(site, *command.split()[2:], "--follow")
    rows = json.loads(site.run("stack", "status", "--format=json").stdout)
    assert [(e["target"], e["module"], e["state"]) for e in rows] == [
        ("zen4", "App/1.0", "installed"),
        ("zen4", "Try/1.0", "extra"),
        ("zen3", "App/1.0", "installed"),
    ]


def test_a_merge_installs_what_is_staged_builds_the_rest_and_reports_there(site, live):
    site.configure(
        architecturetargets=node_types(zen4="--mem=1G", zen3={"cpu_subdir": "x86_64/zen3"}),
        easybuild={"sync_on_merge": "true"},
    )
    only_zen4 = "[ $EESSI_BOT_NODE_TYPE = zen4 ] || { echo 'a.c:1: error: no luck'; false; }"
    pr = site.open_pr(package("App", run=only_zen4) | listing("App"), BASE)
    comment = site.build(pr, "bot: build for:arch=x86_64/amd/zen4")

    pr.close(merged=True, by="merger")

    site.wait_until(lambda: "builds what is left" in pr.bot_comments[-1].body, "the sync")
    report = site.wait_for(pr.bot_comments[-1], "`zen4`: Up to date").body
    assert "❌ `zen3`: Failed: compile error in `App-1.0`" in report and "no luck" in report
    assert "**Built and installed**" in comment.body and len(pr.bot_comments) == 2
    assert [(e["pr"], e["requested_by"], e["approved_by"]) for e in log(site)] == [
        (pr.number, "maintainer", "merger")
    ]


def test_the_second_of_two_pull_requests_with_one_new_dependency_goes_on_by_itself(site, live):
    one = site.open_pr(package("Lib") | package("One", ["Lib"]), {"README.md": ""})
    two = site.open_pr(package("Lib") | package("Two", ["Lib"]) | package("Tool"))
    site.say(one, "bot: build")
    stale = site.build(two)
    site.wait_for(site.job_comments(one)[0], FINISHED)
    assert site.deploy(one) == ""

    assert "The bot rebuilds what is affected" in site.deploy(two)
    two.close(merged=True)

    again = site.wait_for(site.job_comments(two)[1], "**Built and installed**")
    assert results(again) == {"Tool-1.0": "reused", "Two-1.0": "built"}
    assert "The label of `maintainer` has started this build" in again.body
    assert "🔁 **Built, but the stack has changed since**" in stale.body
    assert as_a_user(live / "modules/all", "Two Tool", "Two").stdout == "Lib\nTwo\n"
    assert not any("merged, but" in each.body for each in two.bot_comments)


def test_a_sync_obeys_a_pause_can_be_cancelled_and_refuses_mistakes(site, live):
    site.open_pr(base=package("App", run="sleep 600") | listing("App"))
    assert "did you mean `zen4`?" in stack(site, "sync", "--target", "zen5", status=1)
    assert "has no branch `mian`" in stack(site, "status", "--branch", "mian", status=1)
    site.run("pause")
    assert "The sync waits for `eessi-bot resume`" in stack(site, "sync")
    assert "run `eessi-bot resume`" in stack(site, "status", status=1)
    assert not site.queue()
    site.run("resume")
    site.wait_until(site.queue, "its job")

    assert "Cancelling the sync of zen4" in stack(site, "cancel")

    site.wait_until(
        lambda: "cancelled" in site.run("builds").stdout and not site.queue(), "its end"
    )
    site.stop()
    assert "The bot is not running" in stack(site, "status", status=1)
