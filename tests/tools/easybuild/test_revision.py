"""The list of a repository that has no easystack, and the files that may go into a build."""

import pytest

from tests.support.repo import Repo, stack
from tools.easybuild.revision import Revision
from tools.easybuild.touched import Touched, touched_by
from tools.easybuild.trees import RobotPaths, trees_of


@pytest.fixture
def revision(tmp_path):
    def revision(before, after, *robot_paths):
        repo = Repo(tmp_path / "repo")
        repo.commit(before)
        repo.write(after)
        return Revision.of_work_tree(repo.path, "HEAD", (), RobotPaths(*robot_paths))

    return revision


def lists(revision):
    diff = revision.diff
    return [" ".join(names) for names in (diff.added, diff.changed, diff.removed)]


@pytest.mark.parametrize(
    "top", ["easyconfigs/l/Lib/", "easybuild/easyconfigs/Lib/", "Golden_Repo/", "l/Lib/", ""]
)
def test_easyconfigs_count_wherever_they_lie(revision, top):
    before = {f"{top}Lib-1.eb": "1", f"{top}Lib-0.eb": "0", "ci.yml": "jobs: []"}
    after = {f"{top}Lib-1.eb": "one", f"{top}Lib-2.eb": "2", f"{top}Lib-0.eb": None}

    assert lists(revision(before, after)) == ["Lib-2.eb", "Lib-1.eb", "Lib-0.eb"]


@pytest.mark.parametrize(
    "archive", ["__archive__", "_archive_", "deprecated_easyconfigs", "Archive"]
)
def test_archiving_and_moving_build_nothing(revision, archive):
    before = {"l/Lib/Lib-1.eb": "1", "old/App-1.eb": "a"}
    after = dict.fromkeys(before) | {f"{archive}/l/Lib/Lib-1.eb": "1", "a/App/App-1.eb": "a"}

    found = revision(before, after)

    assert (lists(found), touched_by(found, ())) == (["", "", "Lib-1.eb"], Touched())


def test_software_may_be_called_archive():
    assert trees_of(["a/archive/archive-1.eb", "x/0/3d/3d-1.eb", "x/Lib/Lib-1.eb"]) == ["x", "."]


def test_a_repository_with_an_easystack_keeps_its_rule(revision):
    found = revision({"deep/any.yaml": stack("Old-1")}, {"easyconfigs/New-1.eb": "1"})

    assert lists(found) == ["", "", ""]
    assert touched_by(found, ()).paths == ("easyconfigs/New-1.eb",)


@pytest.mark.parametrize(
    ("robot_paths", "expected"),
    [
        (("O/a:G", ("O/a/gpu", "O/b")), ["A-1.eb", "", ""]),
        (("O/a/gpu:O/a:G", ("O/b",)), ["A-1.eb Gpu-1.eb", "", ""]),
        (("O/b:G", ("O/a", "O/a/gpu")), ["", "Hidden-1.eb Unhidden-1.eb", ""]),
    ],
)
def test_a_target_sees_only_its_own_overlay(revision, robot_paths, expected):
    before = {"G/Hidden-1.eb": "", "O/a/Hidden-1.eb": "a", "G/Unhidden-1.eb": "g"}
    before["O/b/Unhidden-1.eb"] = "b"
    after = {"O/a/A-1.eb": "", "O/a/gpu/Gpu-1.eb": "", "G/Hidden-1.eb": "new"}
    after["O/b/Unhidden-1.eb"] = None

    assert lists(revision(before, after, *robot_paths)) == expected


def test_documents_and_scripts_go_into_no_build(revision):
    before = {"l/Lib/Lib-1.eb": "", "l/Lib/checksums.json": '{"a": "1", "b": "2", "c": "3"}'}
    inputs = ["l/Lib/setup.cfg", "l/Lib/extensions/x.tgz", "sources/a.zip", "p/x.patch", "footer"]
    others = ["l/Lib/README.md", "l/Lib/.keep", "docs/a.txt", "tools/x.py", "_archive_/x.patch"]
    after = dict.fromkeys(inputs + others, "text") | {"b/mine.py": "from easybuild.tools import x"}
    after["l/Lib/checksums.json"] = '\N{BOM}{\r\n"b": "2", "a": "one"}'

    touched = touched_by(revision(before, after), ["--modules-footer=./footer"])

    assert sorted(touched.paths) == sorted([*inputs, "b/mine.py", "l/Lib/checksums.json#a"])
    assert touched.deleted == ("checksums.json#c",)


def test_a_top_level_key_that_easybuild_ignores_gets_a_warning(revision):
    diff = revision({}, {"a.yml": "easybuild_version: 5.1\n" + stack("A-1") + "robot: true\n"}).diff

    assert (diff.added, diff.problems) == (("A-1.eb",), ())
    assert [str(each).partition(";")[0] for each in diff.warnings] == [
        "a.yml:1: EasyBuild ignores the top-level key `easybuild_version`",
        "a.yml:3: EasyBuild ignores the top-level key `robot`",
    ]
