"""Every input counts: real `eb` decides what a change makes outdated in a stack made by hand."""

import hashlib
import json
import re
import shlex
import subprocess

import pytest

from tests.support import builder_job
from tests.support.builder_bench import BuilderBench
from tests.support.easystacks import EASYSTACK, listing, package, patch
from tests.support.paths import PROJECT
from tests.support.services import LMOD, require

EASYBLOCK = """\
from easybuild.easyblocks.generic.bundle import Bundle
class Mine(Bundle):
    pass
"""


def checksums(**texts):
    sums = {f"{n}.txt": hashlib.sha256(text.encode()).hexdigest() for n, text in texts.items()}
    return {"easyconfigs/f/Fetched/checksums.json": json.dumps(sums)}


def filed(name, *arguments, top="easyconfigs", **more):
    (text,) = package(name, *arguments, **more).values()
    return {f"{top}/{name[0].lower()}/{name}/{name}-1.0.eb": text}


OWN = (
    filed("Lib", more="postinstallpatches = [('fix.patch', 0)]")
    | {"easyconfigs/l/Lib/fix.patch": patch("old")}
    | filed("Blocked", easyblock="Mine")
    | {"easyblocks/mine.py": EASYBLOCK}
    | filed("Fetched", more="postinstallpatches = [('one.txt', '.')]")
    | {"easyconfigs/f/Fetched/one.txt": "1"}
    | checksums(one="1")
    | filed("Hiding", run="echo the local one")
    | filed("App", ["Lib", "Hiding"])
)
NAMES = "App", "Blocked", "Fetched"
LISTED = listing(*NAMES)


@pytest.fixture(scope="module")
def by_hand(tmp_path_factory):
    require(LMOD, "lmod")
    require("bwrap", "bubblewrap")
    top = tmp_path_factory.mktemp("by-hand")
    builder_job.written(top, OWN | filed("Hiding", top="../upstream"))
    options = [
        "--robot=easyconfigs",
        "--include-easyblocks=easyblocks/*.py",
        f"--prefix={top}/live",
    ]
    options += ["--allow-use-as-root-and-accept-consequences"]
    command = [builder_job.EB, *options, *(f"{name}-1.0.eb" for name in NAMES)]
    subprocess.run(command, cwd=top / "repo", env=builder_job.environment(top), check=True)
    return top


@pytest.fixture
def bench(tmp_path, by_hand):
    bench = BuilderBench(tmp_path, by_hand / "live")
    bench.env["EASYBUILD_ROBOT_PATHS"] = str(by_hand / "upstream")
    bench.configure(easybuild={"options": "--include-easyblocks=easyblocks/*.py"})
    return bench


pytestmark = pytest.mark.xdist_group("by-hand")
ALL_KINDS = (
    {"easyconfigs/l/Lib/fix.patch": patch("new"), "easyblocks/mine.py": EASYBLOCK + "# new\n"}
    | checksums(one="2")
    | {"easyconfigs/h/Hiding/Hiding-1.0.eb": None}
)


@pytest.mark.parametrize("easystack", [LISTED, {}], ids=["with an easystack", "without"])
def test_a_patch_a_checksum_an_easyblock_and_a_deletion_rebuild_their_users(bench, easystack):
    bench.change(OWN | easystack, ALL_KINDS)

    assert bench.survey() == dict.fromkeys(["Lib", "Blocked", "Fetched", "Hiding"], "edited")


@pytest.mark.parametrize("easystack", [LISTED, {}], ids=["with an easystack", "without"])
def test_what_no_installation_was_made_from_rebuilds_nothing(bench, easystack):
    hooks = {"easyconfigs/hooks.py": "def parse_hook(ec):\n    pass\n"}
    unused = {"easyconfigs/l/Lib/other.patch": "x", "easyblocks/other.py": "import easybuild\n"}
    bench.change(OWN | easystack, checksums(one="1", two="2") | hooks | unused)

    assert bench.survey() == {}
    assert bench.results == ["nothing to build"]
    assert "Nothing here uses `easyblocks/other.py`, `easyconfigs/l/Lib/oth" in bench.comments[0]
    how = "rebuild: true" if easystack else "a new comment is enough"
    assert "`easyconfigs/hooks.py` rebuilds nothing by itself" in bench.comments[0]
    assert how in bench.comments[0]


def test_hooks_alone_get_no_job_but_the_way_to_ask(bench):
    bench.change(OWN | LISTED, {"hooks.py": "def pre_build_hook(self):\n    pass\n"})

    assert (bench.survey(), bench.results, bench.scheduler.jobs) == ({}, ["nothing to build"], {})
    assert "give its entry the option `rebuild: true`" in bench.comments[0]


def test_an_easyconfig_that_no_entry_needs_is_named(bench):
    bench.change(OWN | LISTED, filed("Spare"))

    assert (bench.survey(), bench.results) == ({}, ["nothing to build"])
    assert "No entry needs `easyconfigs/s/Spare/Spare-1.0.eb`" in bench.comments[0]


def test_a_dependency_that_the_host_cannot_read_is_rebuilt_with_its_entrys_options(bench):
    only_on_nodes = "import os; os.environ['EESSI_BOT_ARCH']"
    app = filed("App", ["Lib", "Hiding"], more=only_on_nodes)
    entries = listing("App", "Lib", Lib="{parallel: 3, module-only: true}")
    bench.change(OWN | app | entries, filed("Lib") | filed("Hiding", more=only_on_nodes))

    # App differs from what was installed by hand, but the change does not touch it.
    assert bench.survey() == {"Lib": "edited", "Hiding": "edited"}
    plan = json.loads((bench.builds[0].staging.directory / "plan.json").read_text())
    assert {e["software"][0]: e["options"] for e in plan["builds"]}["Lib"] == ["--parallel=3"]


def test_a_broken_change_fails_and_an_unrelated_broken_entry_only_warns(bench):
    entries = listing("App", "Gone", "Odd", Odd="{no-such-option: 1}")
    bench.change(OWN | entries, filed("Lib", more="oops("))

    ((name, why),) = bench.survey().items()

    assert (name, "never closed" in why) == ("Lib", True)
    assert "not known whether the change affects `Gone-1.0.eb`, `Odd-1.0.eb`" in bench.comments[0]


def test_a_new_entry_is_compared_with_what_was_installed_by_hand(bench):
    drifted = OWN | filed("Blocked", easyblock="Mine", more="# new") | filed("Lib")
    bench.change(drifted | {EASYSTACK: "easyconfigs: []"}, LISTED)

    assert bench.survey() == {"Blocked": "added"}
    assert "Installed already: `App-1.0`, `Fetched-1.0`" in bench.comments[0]


def test_without_easystacks_a_patch_that_nothing_installed_uses_builds_its_users(bench):
    def versions(name):
        more = f"postinstallpatches = [('{name}', 0)]"
        (text,) = package("Lib", version=name[0], more=more).values()
        return {f"easyconfigs/l/Lib/Lib-{name[0]}.eb": text, f"easyconfigs/l/Lib/{name}": "old"}

    changed = {"easyconfigs/l/Lib/fix.patch": "new", "easyconfigs/l/Lib/2.patch": "new"}
    bench.change(OWN | versions("fix.patch") | versions("2.patch") | versions("3.patch"), changed)

    assert bench.survey() == {"Lib": "edited", "Lib-2.eb": "edited"}


def test_without_easystacks_it_builds_wherever_it_lies_with_its_own_tree(bench):
    bench.configure(easybuild={"options": ""})
    base = filed("Base", top="2024") | filed("Base", run="false", top="2023")
    base |= filed("More", top="2023") | filed("Rest", top="2023")
    bench.change(base, filed("New", ["Base"], top="2024") | filed("Old", top="_archive_"))

    assert bench.build() == {"Base": "built", "New": "built"}
    assert "New or changed" not in bench.comments[0] and "Old" not in bench.comments[0]


def test_the_plan_leaves_out_what_is_installed_and_says_where_it_guesses(bench):
    new = filed("New", ["Lib", "Base"]) | filed("Base") | listing("New")
    bench.change(OWN, new | {"easyconfigs/f/Fetched/one.txt": "2"})

    bench.comment("bot: plan")
    bench.run(bench.inbox)

    (plan,) = bench.comments
    assert "2 easyconfigs to build" in plan
    assert "Left out, since the stack has them: `Lib-1.0`" in plan
    assert "It does not know what uses `easyconfigs/f/Fetched/one.txt`" in plan


def test_the_refusal_of_try_has_a_command_that_writes_the_easyconfig(bench, tmp_path):
    bench.change(OWN, listing("Hiding", Hiding="{try-software-version: '2.0'}"))
    bench.survey()
    (command,) = re.findall(r"`(eb .*?)` writes that easyconfig", bench.comments[0])
    (tmp_path / "here").mkdir()

    words = [
        builder_job.EB,
        *shlex.split(command)[1:],
        "--allow-use-as-root-and-accept-consequences",
    ]
    subprocess.run(words, cwd=tmp_path / "here", env=bench.env, check=True)

    assert [each.name for each in (tmp_path / "here").iterdir()] == ["Hiding-2.0.eb"]


def test_breaking_an_easyblock_that_only_an_entry_includes_does_not_pass(bench):
    entries = listing("Blocked", Blocked="{include-easyblocks: other/*.py}")
    bench.change(OWN | entries, {"other/mine.py": EASYBLOCK + "oops("})

    assert (bench.survey(), bench.results) == ({}, ["failed"])


def test_easybuild_4_knows_the_sources_of_extensions_and_a_bad_name_stops_only_itself(bench):
    eb = require(str(PROJECT / ".cache/easybuild-4/bin/eb"), "that .ci/run installs")
    bench.configure(easybuild={"command": eb, "options": ""})
    del bench.env["EB_PYTHON"]
    extensions = [("a", "1", {"patches": ["a.patch"]}), ("b", "2", {"sources": "%(name)s.zip"})]
    spaced = {"easyconfigs/a copy.eb": "".join(filed("Copy").values())}
    bench.change(OWN, filed("New", more=f"exts_list = {extensions}") | spaced)

    found = bench.survey()

    assert found == {"New": "added", "a copy.eb": "its file's name has a space. Rename the file"}
    build, _ = json.loads((bench.builds[0].staging.directory / "plan.json").read_text())["builds"]
    assert [each["name"] for each in build["files"]] == ["a-1.tar.gz", "a.patch", "b.zip"]


def test_a_deletion_counts_for_its_users_and_an_entrys_easyblock_not_for_its_dependencies(bench):
    bench.configure(easybuild={"options": ""})
    gone = {"easyconfigs/l/Lib/fix.patch": None, "easyblocks/mine.py": None}
    entries = listing(*NAMES, "New", New="{include-easyblocks: other/mine.py}")
    new = filed("New", ["Blocked"]) | {"other/mine.py": EASYBLOCK + "# other\n"}
    bench.change(OWN | LISTED, gone | new | entries)

    found = bench.survey()

    assert "Mine" in found.pop("Blocked")
    assert found == {"Lib": "edited", "New": "added"}
