"""A build's result is the same in its comment, the summary, statuses, the label and lists."""

import pytest

from tasks.deploy.install import install
from tasks.intake.events import event_queue
from tests.support.easystacks import listing
from tools.builder.install import Installer
from tools.builder.staged import StaleError
from tools.common.errors import BotError
from tools.forge.events import HeadArrived

NODES = {name: {"cpu_subdir": name} for name in ("za", "zb")}
COMPILE_ERROR = "a.c:1:2: error: no luck\n"
OFFER = "The label `bot:deploy` installs it."


@pytest.fixture
def two(graph, tmp_path):
    graph.settings["architecturetargets"] = {"node_type_map": NODES}
    graph.configure(
        buildenv={"default_targets": list(NODES)},
        reports={"summary": "always"},
        deploycfg={"deploy_permission": ["alice"]},
        easybuild={"installpath": tmp_path / "{arch}"},
    )
    return graph


@pytest.fixture
def installs(monkeypatch):
    """The ids of the builds that were installed. An error that is put there is raised instead."""
    done = []

    def install(self, build, approved_by, packed, **_):
        if done and isinstance(done[-1], Exception):
            raise done.pop()
        done.append(build.id)
        return ""

    monkeypatch.setattr(Installer, "install", install)
    return done


def build(bench, arch, outcome="built", command="bot: build"):
    bench.survey({"App": []} if outcome else {}, f"{command} for:arch={arch}")
    if outcome:
        bench.finish("App", "COMPLETED" if outcome == "built" else "FAILED", App=outcome)


def summary(bench):
    (found,) = (each for each in bench.comments if "Summary by" in each)
    return found


def comment_of(bench, number):
    bench.publish()
    return bench.forge.comment(bench.forge.ref, bench.builds[number].comment.id).body


def test_the_whole_pull_request_passes_only_with_every_target(two):
    two.comment("bot: build for:arch=za")
    two.run(two.inbox)
    assert two.statuses == {"all": ("pending", "0 of 2 targets built, 1 under way, 1 not tried.")}
    two.comment("bot: cancel")
    two.go()

    build(two, "za")
    assert two.statuses["za/default"][0] == "success"
    assert two.statuses["all"] == ("pending", "1 of 2 targets built, 1 not tried.")
    build(two, "zb", "failed")
    assert two.statuses["all"] == ("failure", "1 of 2 targets built, 1 failed.")
    build(two, "zb")
    assert two.statuses["all"] == ("success", "2 of 2 targets built.")
    assert "### ✅ 2 of 2 targets built" in summary(two)


def test_without_default_targets_every_node_type_is_expected(two):
    two.configure(buildenv={"default_targets": []})
    build(two, "za")

    assert two.statuses["all"][0] == "pending"
    assert "`bot: build for:arch=zb`" in summary(two)


def test_up_to_date_is_a_pass_and_a_target_that_lags_can_be_installed(two, installs):
    two.configure(deploycfg={"require_all_targets": True})
    build(two, "za", None)
    build(two, "zb")
    two.label()

    assert two.results == ["up to date", "built"] and installs == [2]
    assert two.statuses["za/default"] == ("success", "Up to date: the stack has App-1.0.")
    assert two.statuses["all"] == ("success", "2 of 2 targets built or up to date, 1 installed.")
    assert "✅ SUCCESS" in comment_of(two, 0)
    two.submit("bot: retry\nbot: build only:missing")
    assert len(two.builds) == 2


@pytest.mark.parametrize("command", ["bot: build", "bot: build for:arch=zb"])
def test_nothing_to_build_is_a_pass_that_says_so(two, command):
    two.push(listing() | {"easystacks/stack.yml": "easyconfigs: []\n", "README.md": "New.\n"})
    two.comment(command)
    two.go()
    two.submit("bot: status")

    assert set(two.results) == {"nothing to build"} and not two.scheduler.jobs
    assert {state for state, _ in two.statuses.values()} == {"success"}
    assert two.statuses["all"][1] == "Nothing to build."
    assert sum("### ✅ Nothing to build" in each for each in two.comments) == 2
    assert not any("failed" in each or "under way" in each for each in two.comments)


def test_each_easyconfig_has_its_own_cause_everywhere(two):
    two.survey({"Bad": [], "Big": []}, "bot: build for:arch=za")
    two.write_outcome(two.live["Bad"], "Bad", "failed", COMPILE_ERROR)
    two.finish("Bad", "FAILED", Bad="failed")
    two.finish("Big", "OUT_OF_MEMORY", Big="building")

    told = "compile error in `Bad`; out of memory in `Big` (2 failed)."
    assert f"**Failed**: {told}" in comment_of(two, 0)
    assert two.statuses["za/default"] == ("failure", f"Failed: {told}".replace("`", ""))
    assert "**Compile error in `Bad`**<br>`za`" in summary(two)
    assert "**Out of memory in `Big`**<br>`za`" in summary(two)


def test_long_names_give_way_to_the_causes_in_a_status(two):
    bad, big = "Bad" * 30, "Big" * 30
    two.survey({bad: [], big: []}, "bot: build for:arch=za")
    two.write_outcome(two.live[bad], bad, "failed", COMPILE_ERROR)
    two.finish(bad, "FAILED", **{bad: "failed"})
    two.finish(big, "TIMEOUT", **{big: "building"})

    assert two.statuses["za/default"][1] == "Failed: compile error, time limit (2 failed)."


def test_installed_is_said_everywhere_and_only_once(two, installs):
    build(two, "za")
    build(two, "zb")
    assert OFFER in comment_of(two, 0)

    two.label()
    two.label()

    assert installs == [1, 2]
    assert "**Built and installed**" in comment_of(two, 0) and OFFER not in comment_of(two, 0)
    assert comment_of(two, 0).count("|installed|") == 1
    assert "📦 **Built and installed**<br>`za`, `zb`" in summary(two)
    assert two.statuses["za/default"][1].startswith("Built and installed")
    assert "installed nothing.\n\nInstalled already: `za/default` of job `1`" in two.comments[-1]
    assert {each.live.by for each in two.store.installations.of(1)} == {"alice"}


def finish_rebuild(bench):
    bench.go()
    bench.write_survey({"App": []})
    bench.end(bench.live[""])
    bench.go()
    bench.finish("App")
    bench.run(event_queue(bench.bot, ("labeled",)))


def test_a_build_that_no_longer_fits_is_built_again_three_times_and_then_missing(two, installs):
    build(two, "za")
    installs += [StaleError("The live stack has changed since the build.")] * 4
    two.label()
    assert two.results == ["failed", "waiting"]

    for _ in range(3):
        finish_rebuild(two)

    assert two.results == ["failed"] * 4 and two.statuses["za/default"][0] == "failure"
    assert OFFER not in comment_of(two, 3) and "`bot: retry for:arch=za`" in comment_of(two, 3)
    two.submit("bot: build only:missing")
    assert [each.target.arch for each in two.builds[4:]] == ["za", "zb"]


def test_an_event_that_is_handled_again_starts_one_rebuild(two, installs):
    build(two, "za")
    as_it_was = two.build
    installs += [*[StaleError("It has changed.")] * 2, BotError("Somebody holds the lock.")]
    two.label()

    for _ in range(2):
        assert "rebuilds what is affected" in install(two.bot, two.store.inbox.find("2"), as_it_was)

    assert two.results == ["failed", "waiting"]
    finish_rebuild(two)
    assert installs == [two.build.id]


def test_a_refusal_that_an_admin_can_end_leaves_the_build_good(two, installs):
    build(two, "za")
    installs.append(BotError("Somebody holds the lock.", "Set the label again after its end."))
    two.label()
    assert two.results == ["built"]
    assert "**Built, but not installed**" in comment_of(two, 0) and OFFER not in comment_of(two, 0)

    two.label()
    assert installs == [1] and "**Built and installed**" in comment_of(two, 0)


def test_the_label_goes_by_the_status_and_names_what_it_left_out(two, installs):
    build(two, "za")
    two.publish()
    build(two, "za", "failed")
    two.label()

    assert installs == [] and OFFER not in comment_of(two, 0)
    (reply,) = (each for each in two.comments if "installed nothing" in each)
    assert "- `za/default` failed in job `3`: `bot: retry for:arch=za`" in reply
    assert "- `zb/default` was not tried: `bot: build for:arch=zb`" in reply


def test_an_outdated_build_does_not_offer_the_label(two):
    build(two, "za")
    two.publish()
    two.forge._head_sha = "f" * 40
    two.store.inbox.add("push", HeadArrived(two.forge.ref, "bob", "f" * 40, 1, opened=False))
    two.run(two.inbox)

    assert "**Outdated**" in comment_of(two, 0) and OFFER not in comment_of(two, 0)


def test_the_same_command_twice_builds_once_and_says_so(two):
    two.submit("bot: build for:arch=za")
    two.submit("bot: build")
    two.submit("bot: build")
    two.submit("bot: build for:arch=za fresh:on")

    assert [each.target.arch for each in two.builds] == ["za", "zb", "za"]
    told = [each for each in two.comments if "under way already" in each]
    assert ["`za/default` (job `1`)" in each for each in told] == [True, True]
    assert ["`zb/default` (job `2`)" in each for each in told] == [False, True]


@pytest.mark.parametrize("limit", ["max_jobs_per_comment", "max_jobs_per_pr"])
def test_the_limits_count_jobs_and_builds_share_them(two, limit):
    two.configure(bot_control={limit: 6})
    two.comment("bot: build")
    two.go()
    for each, job in zip(two.builds, two.jobs, strict=True):
        two.write_survey({f"P{n}": [] for n in range(9)}, each)
        two.end(job)
    two.go()

    assert [job.build_id for job in two.store.jobs.in_states("queued")] == [1, 1, 1, 2, 2, 2]
    two.submit("bot: build for:arch=za fresh:on")
    is_refused = any("7 unfinished jobs; the limit is 6" in each for each in two.comments)
    assert is_refused == (limit == "max_jobs_per_pr")


def test_packing_that_does_not_happen_is_explained(two, tmp_path):
    two.submit("bot: build for:arch=za pack:on")
    assert "`pack:on` has no effect" in comment_of(two, 0)

    two.push({"bot/build.sh": "true\n"})
    two.submit("bot: build for:arch=za pack:on")
    two.go()
    assert "It is not packed, since no other build" in comment_of(two, 1)
