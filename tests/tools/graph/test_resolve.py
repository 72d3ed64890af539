"""With the real easybuild-framework, on small easyconfigs."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.support.repo import Repo, collection, easyconfig, stack
from tools.easybuild.trees import RobotPaths
from tools.graph import parser
from tools.graph.search import Search
from tools.graph.work_tree import diff_work_tree
from tools.model import Software
from tools.sandbox.bubblewrap import sandbox_problem

CHANGED = "{Lib-1: {options: {parallel: 2}}}"


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    top = tmp_path_factory.mktemp("site")
    collection(top, App="Lib Tool", Lib="Base", Tool="Base", Base="", Hen="Egg", Egg="Hen")
    return Search(top / "cache.json")


@pytest.fixture
def builds(tmp_path, search):
    repo = Repo(tmp_path / "repo")

    def builds(before, after, robot_paths=("easyconfigs", search.cache.parent), **settings):
        repo.commit(before)
        repo.write(after)
        paths = RobotPaths(":".join(map(str, robot_paths)))
        found = diff_work_tree(repo.path, "HEAD", (), replace(search, **settings), paths).builds
        return {each.easyconfig.removesuffix(".eb").removesuffix("-1"): each for each in found}

    return builds


def test_the_command_lists_what_the_base_lacks_in_order(tmp_path, search, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    repo = Repo(tmp_path / "repo")
    repo.commit({"a.yml": stack("Tool-1")})
    repo.write({"b.yml": stack("App-1", "Gone-1")})
    options = "--dependencies", "--format=json", f"--robot-paths={search.cache.parent}"

    said = subprocess.check_output(
        [sys.executable, "-m", "eessi_bot", "easystack-diff", repo.path, *options]
    )

    assert json.loads(said) == {
        "added": ["App-1.eb", "Gone-1.eb"],
        "removed": [],
        "changed": [],
        "builds": [
            {"easyconfig": "Lib-1.eb", "needs": []},
            {"easyconfig": "App-1.eb", "needs": ["Lib-1.eb"]},
            {"easyconfig": "Gone-1.eb", "needs": []},
        ],
        "unresolved": ["Gone-1.eb"],
    }


@pytest.mark.parametrize(
    ("path", "entry", "expected"),
    [
        ("2023/b.yml", "Lib-1", {}),
        ("2023/b.yml", "Base-1", {}),
        ("2023/b.yml", "Tool-1", {"Tool": "added"}),
        ("2025/b.yml", "Tool-1", {"Base": "dependency", "Tool": "added"}),
        ("2023/accel/nvidia/b.yml", "Tool-1", {"Tool": "added"}),
        ("2023/accel/nvidia/rebuilds/b.yml", "Lib-1", {"Lib": "rebuild"}),
        ("2023/rebuilds/b.yml", "Base-1", {"Base": "rebuild"}),
        ("2023/b.yml", "{Base-1: {options: {rebuild: True}}}", {"Base": "rebuild"}),
        ("2023/a.yml", CHANGED, {"Lib": "changed"}),
    ],
)
def test_a_stack_is_a_directory(builds, path, entry, expected):
    found = builds({"2023/a.yml": stack("Lib-1")}, {path: stack(entry)})

    assert {name: each.reason for name, each in found.items()} == expected


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ({"1/a.yml": stack(), "2/a.yml": stack("Lib-1", "Hen-1")}, "Base Lib"),
        ({"1/a.yml": stack(CHANGED), "2/b.yml": stack("Lib-1")}, "Base Lib"),
        ({"1/a.yml": None, "3/a.yml": stack("Lib-1")}, ""),
        ({"1/b.yml": stack("App-1"), "1/rebuilds/r.yml": stack("Lib-1")}, "Tool Lib App"),
        ({"easyconfigs/Lib-1.eb": None, "easyconfigs/l/Lib-1.eb": easyconfig("Lib", "Base")}, ""),
        ({"easyconfigs/Typo\udce9-1.eb": "", "1/b.yml": stack("Typos-1")}, "Typos"),
    ],
)
def test_changes_to_several_places(builds, after, expected):
    before = {"1/a.yml": stack("Lib-1"), "2/a.yml": stack("Hen-1")}

    found = builds(before | {"easyconfigs/Lib-1.eb": easyconfig("Lib", "Base")}, after)

    assert list(found) == expected.split() and "udce9" not in repr(found)
    assert "App" not in found or found["App"].needs == ("Lib-1.eb", "Tool-1.eb")


def test_an_edited_easyconfig_is_built_again_with_its_new_dependency(builds):
    edits = {f"easyconfigs/{name}-1.eb": easyconfig(name, "Tool") for name in ("Lib", "Unused")}

    found = builds(
        {"a.yml": stack("Mine-1"), "easyconfigs/Mine-1.eb": easyconfig("Mine", "Lib")}, edits
    )

    assert [(name, each.reason) for name, each in found.items()] == [
        ("Tool", "dependency"),
        ("Lib", "edited"),
    ]


def test_a_dependency_comes_from_the_highest_toolchain_that_has_it(builds):
    core, gcc = ({"name": name, "version": "1"} for name in ("GCCcore", "GCC"))
    files = {
        "GCCcore-1": easyconfig("GCCcore"),
        "GCC-1": easyconfig("GCC", "GCCcore"),
        "A-1-GCCcore-1": easyconfig("A", toolchain=core),
        "B-1-GCCcore-1": easyconfig("B", toolchain=core),
        "B-1-GCC-1": easyconfig("B", toolchain=gcc),
        "Sim-GCC-1-software-commit": easyconfig(
            "Sim",
            *("A", "('B', '%(version)s')", "('Base', '1', '', SYSTEM)", "('x/1', EXTERNAL_MODULE)"),
            toolchain=gcc,
            more="easyblock = 'OfTheSite'\nconfigopt = 'of that easyblock'",
        ),
    }
    files = {f"easyconfigs/{name}.eb": text for name, text in files.items()}

    found = builds({}, files | {"a.yml": stack("Sim-GCC-1-software-commit")})

    sim = found["Sim-GCC-1-software-commit"]
    assert sim.needs == ("A-1-GCCcore-1.eb", "B-1-GCC-1.eb", "Base-1.eb", "GCC-1.eb")
    assert sim.software == Software("Sim", "1", "GCC-1")


def test_what_cannot_be_read_is_named_and_the_rest_is_resolved(builds, monkeypatch):
    monkeypatch.setattr(parser, "MAX_FILE_S", 2)
    codes = {
        "Slow": "while True: pass",
        "Syntax": "x = (",
        "Exits": "raise SystemExit",
        "Crash": "import os; os._exit(0)",
        "Hungry": "x = b'x' * 2**32",
        "Noisy": "print('{}' * 10**6)",
    }
    files = {f"easyconfigs/{n}-1.eb": easyconfig(n, "Base", more=code) for n, code in codes.items()}
    later = "Hen-1", "tool-1", "{New-1: {options: {from-commit: abc}}}", "Lib-1"

    found = builds({}, files | {"a.yml": stack(*(f"{name}-1" for name in codes), *later)})

    problems = {name: each.problem for name, each in found.items() if each.problem}
    assert "never closed" in problems.pop("Syntax")
    assert problems.pop("Hungry") and problems == {
        "Slow": "it took too long to read",
        "Exits": "it calls exit",
        "Crash": "EasyBuild crashed on it",
        "tool": "no such easyconfig was found; did you mean `Tool-1.eb`?",
        "New": "only `from-commit` or `from-pr` brings it",
    }
    assert found["Lib"].needs == found["Noisy"].needs == ("Base-1.eb",)
    assert (found["Egg"].needs, found["Hen"].needs) == ((), ("Egg-1.eb",))


@pytest.mark.parametrize(
    ("settings", "has_run", "is_read"),
    [
        ({}, False, True),
        ({"tries_sandbox": False}, False, False),
        ({"tries_sandbox": False, "may_run_unconfined": True}, True, True),
    ],
)
def test_a_checkouts_easyconfig_runs_only_where_a_hook_would(
    builds, tmp_path, settings, has_run, is_read
):
    assert sandbox_problem() is None
    code = f"import os; os.system('touch {tmp_path}/ran')"
    # Nor may a file of the site have it run, by naming it as its toolchain.
    site = tmp_path / "site"
    site.mkdir()
    toolchain = {"name": "GCC", "version": "1"}
    (site / "Of-1.eb").write_text(easyconfig("Of", "Base", toolchain=toolchain))
    files = {"easyconfigs/GCC-1.eb": easyconfig("GCC", more=code), "a.yml": stack("Of-1")}

    found = builds({}, files, robot_paths=("easyconfigs", str(site)), **settings)

    assert ((tmp_path / "ran").exists(), not found["GCC"].problem) == (has_run, is_read)


@pytest.mark.parametrize("is_changed", [True, False])
def test_a_huge_easyconfig_is_called_too_large_and_not_broken(builds, is_changed):
    huge = {"easyconfigs/Huge-1.eb": easyconfig("Huge", more=f"notes = '{'x' * 5 * 2**20}'")}
    listed = {"a.yml": stack("Huge-1")}

    found = builds({}, huge | listed) if is_changed else builds(huge, listed)

    assert found["Huge"].problem.startswith("it is larger than 4 MiB")


def test_a_file_is_parsed_once_until_its_content_changes(builds, tmp_path):
    site = collection(tmp_path / "site", Counted="")
    file, count = site / "Counted/Counted-1.eb", tmp_path / "count"
    text = easyconfig("Counted", more=f"print(end='x', file=open('{count}', 'a'), flush=True)")
    cache = tmp_path / "cache.json"
    cache.write_text("{ cut off")

    for number, (content, runs) in enumerate([(text, "x"), (text, "x"), (text + "\n", "xx")]):
        file.write_text(content)
        builds({}, {f"{number}/a.yml": stack("Counted-1")}, robot_paths=(str(site),), cache=cache)

        assert count.read_text() == runs


@pytest.mark.parametrize(
    ("written", "expected"),
    [("ecs/", ["ecs", "EB"]), ("./ecs:/a", ["ecs", "/a"]), ("/a::ecs", ["/a", "EB", "ecs"])],
)
def test_the_installed_collection_fills_a_gap(tmp_path, monkeypatch, written, expected):
    (installed := tmp_path / "easybuild/easyconfigs").mkdir(parents=True)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))

    assert [each.replace(str(installed), "EB") for each in RobotPaths(written).in_order] == expected
