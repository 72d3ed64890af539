"""What the bot makes of a pull request's dependencies."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from tasks.site.changes import with_what_was_built
from tests.support.repo import collection, stack
from tools.comments.estimate import build_list, picture
from tools.graph.changes import Changes
from tools.model import (
    Build,
    Change,
    EasyconfigUsage,
    Estimate,
    Expected,
    FinalReport,
    Job,
    Report,
    Result,
    Source,
    Target,
)

HOOK = """
from eessi_bot import easystack_diff

def det_submit_opts(job):
    builds = easystack_diff(job.working_dir, dependencies=True).builds
    return job.slurm_opts + " --wckey=" + "+".join(each.easyconfig for each in builds)
"""


@pytest.fixture(autouse=True)
def _collection(bench, tmp_path):
    top = collection(tmp_path / "site", App="Lib Tool", Lib="Base", Tool="Base", Base="", Ego="Ego")
    bench.configure(easybuild={"robot_paths": str(top)})


@pytest.fixture
def two_stacks(bench, tmp_path):
    (tmp_path / "cfg").mkdir()
    (tmp_path / "cfg/repos.cfg").write_text(
        "".join(
            f"[{name}]\ncontainer = c\nrepo_name = r\nrepo_version = {version}\n{more}\n"
            for name, version, more in (("old", "2023.06", ""), ("new", "2025.06", "paths = next/"))
        )
    )
    node = {"cpu_subdir": "zen4", "repo_targets": ["old", "new"]}
    bench.configure(
        repo_targets={"repos_cfg_dir": tmp_path / "cfg"},
        architecturetargets={"node_type_map": {"zen4": node}},
    )


def test_a_rule_and_a_hook_see_a_dependency_and_the_comment_says_why_it_is_built(bench):
    bench.push({"a.yml": stack("App-1"), "det_submit_opts.py": HOOK})
    bench.configure(
        submit_rules={"base-*": "--mem=7G"},
        buildenv={"allow_update_submit_opts": True, "submit_opts_sandbox": "required"},
    )

    options = bench.scheduler.jobs[bench.submit().ref]

    assert (options["mem"], options["wckey"]) == ("7G", "Base-1.eb+Lib-1.eb+Tool-1.eb+App-1.eb")
    assert re.search(
        "4 easyconfigs to build, 3 of them as dependencies.*Base-1.*needed by Tool and 1 more",
        bench.comments[0],
        re.DOTALL,
    )


def test_a_typo_and_a_cycle_are_told_and_stop_nothing(bench):
    bench.push({"a.yml": stack("Tol-1", "Ego-1")})

    assert bench.submit().state == "queued"
    assert re.search("Tol-1.eb.* did you mean .?Tool-1.eb", bench.comments[0])
    assert "These need each other" in bench.comments[0]


def test_without_a_collection_the_comment_says_so_once(bench, tmp_path):
    bench.push({"a.yml": stack("App-1", "Lib-1")})
    bench.configure(easybuild={"robot_paths": str(tmp_path / "unmounted")})

    assert bench.submit().state == "queued"
    assert bench.comments[0].count("unknown") == bench.comments[0].count("no collection") == 1


def test_a_plan_has_the_picture_once_and_what_earlier_builds_took(bench):
    bench.push({"a.yml": stack("Base-1")})
    bench.end(bench.submit(), peak_memory_bytes=2**30)
    bench.run(bench.reporter)
    bench.push({"a.yml": stack("App-1")})

    bench.submit("bot: plan")

    plan = next(each for each in bench.comments if "Nothing was submitted" in each)
    assert "dependencies: about 1 min and up to 1 GiB, plus 3 never built here" in plan
    assert plan.count("flowchart") == 1


@pytest.mark.usefixtures("two_stacks")
@pytest.mark.parametrize(
    ("path", "concerned"),
    [("e/2023.06/a.yml", ["old"]), ("next/x/a.yml", ["new"]), ("e/a.yml", ["new", "old"])],
)
def test_targets_follow_the_change(bench, path, concerned):
    bench.push({path: stack("Base-1")})

    bench.submit("bot: build\nbot: status")

    warned = [each.target.repo_id for each in bench.builds if each.change.warnings]
    assert bench.states == ["queued", "queued"] and sorted(warned + concerned) == ["new", "old"]
    assert [list(each.change.unconcerned) for each in bench.builds] == [warned] * 2

    bench.comment("bot: cancel\nbot: build only:missing")
    bench.run(bench.inbox)
    assert sorted(each.target.repo_id for each in bench.builds[2:]) == concerned


@pytest.mark.usefixtures("two_stacks")
def test_each_target_gets_the_builds_of_its_own_stack(bench):
    bench.push({"2023.06/a.yml": stack("Lib-1"), "2025.06/a.yml": stack("Tool-1")})

    bench.submit()

    old, new = (each.work.easyconfigs for each in bench.jobs)
    assert (old, new) == (["Base-1.eb", "Lib-1.eb"], ["Base-1.eb", "Tool-1.eb"])


@pytest.mark.usefixtures("two_stacks")
def test_a_plan_puts_each_target_under_its_own_easyconfigs(bench):
    bench.push({"2023.06/a.yml": stack("Lib-1"), "2025.06/a.yml": stack("Tool-1")})
    node = {"cpu_subdir": "zen4", "repo_targets": ["old", "new"]}
    bench.configure(architecturetargets={"node_type_map": {"a": node, "b": node}})
    bench.comment("bot: plan for:arch=zen4")

    bench.run(bench.inbox)

    order = re.findall(r"(?:changed: .?|zen4/)(Lib|Tool|old|new)", bench.comments[0])
    assert order == ["Lib", "old", "old", "Tool", "new", "new"]


@pytest.mark.parametrize(
    ("tree", "repo_id", "is_estimate_complete", "expected"),
    [
        ("same", "a", False, (["Huge.eb"], True)),
        ("older", "a", False, (["Huge.eb"], False)),
        ("older", "a", True, ([], True)),
        ("same", "b", False, ([], False)),
    ],
)
def test_an_earlier_job_speaks_only_for_its_own_stack_and_commit(
    bench, tree, repo_id, is_estimate_complete, expected
):
    source = Source("", "", "", "same", "")
    used = EasyconfigUsage("Huge.eb", 1, None, None, "completed", "")
    earlier = Build(
        bench.forge.ref,
        "",
        Target("", repo_id, ""),
        Path("/pr_1/event_1/run"),
        replace(source, tree=tree),
    )
    earlier.change, earlier.report = Change(("App.eb",)), Report(Result.BUILT, 1)
    bench.store.builds.add(earlier, Job(Path(), report=FinalReport("SUCCESS", easyconfigs=(used,))))
    own = Changes(("App.eb",), estimate=Estimate(is_complete=is_estimate_complete))

    found = with_what_was_built(bench.bot, {"a": own, "b": Changes()}, "a", source, [earlier])

    assert ([each.easyconfig for each in found.builds], found.is_complete) == expected


def test_a_long_list_is_folded_and_names_stay_text():
    evil = Expected('"]|<b>@x.eb', reason="added")
    many = [Expected(f"P{n}.eb", (evil.easyconfig,)) for n in range(99)]

    listing, drawn = build_list(Estimate((evil, *many)), Change()), picture([evil, *many[:2]])

    assert listing.startswith("<details><summary>100 easyconfigs") and "40 more are not" in listing
    assert not re.search(r"\||<b>|@x", listing + drawn) and 'n0["????b??x"]' in drawn
    assert picture([evil, *many]) == picture([evil, many[0]]) == ""
