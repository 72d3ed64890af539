import json

import pytest

from eessi_bot import BotError, EasystackDiff, easystack_diff
from tests.support.paths import SHARED_DATA
from tests.support.repo import stack
from tools.easybuild.easystack.changes import between_trees
from tools.easybuild.easystack.diff import compare
from tools.easybuild.easystack.document import MAX_BYTES
from tools.easybuild.easystack.selection import easystacks_among, is_candidate

CASES = SHARED_DATA / "easystack-diffs"
BROKEN = "easyconfigs:\n- a\n    options:\n"


def diff(repo, before, after, globs=()):
    """The diff of the work tree, checked against that of the same change as a commit."""
    repo.commit(before)
    repo.write(after)
    uncommitted = easystack_diff(repo.path, globs=globs)
    repo.commit({})
    committed = between_trees(repo.path / ".git", "HEAD~", "HEAD", lambda path: True)
    assert compare(easystacks_among(committed, globs)) == uncommitted
    return uncommitted


@pytest.mark.skipif(not CASES.is_dir(), reason="needs ../shared/data/easystack-diffs")
@pytest.mark.parametrize("case", sorted(CASES.glob("*/")), ids=lambda case: case.name)
def test_the_shared_cases(repo, case):
    before, after = (
        {"easystacks/stack.yml": side.read_bytes() if side.exists() else None}
        for side in (case / "before.yml", case / "after.yml")
    )
    expected = json.loads((case / "expected.json").read_text())
    found = diff(repo, before, after)
    if "error" in expected:
        assert [(p.file, bool(p.line)) for p in found.problems] == [("easystacks/stack.yml", True)]
    else:
        assert found == EasystackDiff(**{kind: tuple(names) for kind, names in expected.items()})


def test_added_removed_and_changed_across_files(repo):
    before = {"a.yml": stack("kept", "gone", "v: {options: {x: 1.1}}"), "b.yml": stack("deleted")}
    after = {
        "a.yml": stack("v: {options: {x: 1.10}}", "'kept.eb'", "kept"),
        "b.yml": None,
        "new dir/é.yaml": stack("new"),
    }
    assert diff(repo, before, after) == EasystackDiff(
        added=("new.eb",), removed=("deleted.eb", "gone.eb"), changed=("v.eb",)
    )


def test_renames_and_moves_change_nothing_by_themselves(repo):
    before = {"old.yml": stack("a", "b"), "from.yml": stack("c", "d"), "to.yml": stack()}
    after = {
        "old.yml": None,
        "new.yml": stack("a", "b", "new"),
        "from.yml": stack(),
        "to.yml": stack("c", "d: {options: {rebuild: true}}"),
    }
    assert diff(repo, before, after) == EasystackDiff(added=("new.eb",), changed=("d.eb",))


def test_a_rebuild_is_added_although_another_touched_file_lists_it(repo):
    after = {"a.yml": stack("a") + "# note\n", "rebuilds/r.yml": stack("a")}
    assert diff(repo, {"a.yml": stack("a")}, after) == EasystackDiff(added=("a.eb",))


def test_a_broken_file_is_a_problem_and_the_others_still_count(repo):
    before = {"breaks.yml": stack("a"), "fixed.yml": BROKEN, "untouched.yml": BROKEN}
    found = diff(repo, before, {"breaks.yml": BROKEN, "fixed.yml": stack("b")})
    assert (found.added, found.removed) == (("b.eb",), ())
    assert [str(problem)[:26] for problem in found.problems] == ["breaks.yml:3: invalid YAML"]


def test_which_files_are_easystacks_by_default(repo):
    after = {
        "ci.yml": "jobs:\n  easyconfigs: [a]\n",
        "broken-ci.yml": "jobs: [",
        "easystacks/README.md": "Text",
        "easystacks/eessi-known-issues.yml": "- a: b\n",
        "easystacks/typo.yml": "easyconfig: [a]\n",
        "lost-its-key.yml": "- a\n",
        "new-and-broken.yml": BROKEN,
    }
    found = diff(repo, {"lost-its-key.yml": stack("a")}, after)
    files = [problem.file for problem in found.problems]
    assert files == ["easystacks/typo.yml", "lost-its-key.yml", "new-and-broken.yml"]


def test_globs_replace_the_default(repo):
    after = {"stacks/a.txt": stack("a"), "easystacks/b.yml": stack("b")}
    assert diff(repo, {}, after, ["stacks/*"]) == EasystackDiff(added=("a.eb",))


@pytest.mark.parametrize(
    ("glob", "path", "matches"),
    [
        ("*.yml", "x/y/a.yml", True),
        ("x/*.yml", "x/y/a.yml", False),
        ("x/**/*.yml", "x/a.yml", True),
        ("x/**/*.yml", "x/y/z/a.yml", True),
        ("x/**", "x/y/a.yml", True),
        ("/a.yml", "x/a.yml", False),
        ("*.yml", "known-issues.yml", False),
    ],
)
def test_globs(glob, path, matches):
    assert is_candidate(path, [glob]) is matches


def test_an_oversized_easystack_is_a_problem(repo):
    found = diff(repo, {}, {"easystacks/a.yml": stack("a") + "#" * MAX_BYTES})
    assert list(map(str, found.problems)) == ["easystacks/a.yml: the file is larger than 4 MiB"]


def test_symlinks_are_not_followed(repo, tmp_path):
    repo.commit({"dir/a.yml": stack("a")})
    outside = (repo.path / "dir").rename(tmp_path / "outside")
    (outside / "a.yml").write_text(stack("private"))
    (repo.path / "dir").symlink_to(outside)
    (repo.path / "link.yml").symlink_to(outside / "a.yml")
    assert easystack_diff(repo.path) == EasystackDiff(removed=("a.eb",))


def test_files_outside_a_sparse_checkout_are_not_removed(repo):
    repo.commit({"in/a.yml": stack("a"), "out/b.yml": stack("b")})
    repo.git("sparse-checkout", "set", "in")
    assert easystack_diff(repo.path / "in") == EasystackDiff()


def test_nothing_is_written_into_the_repository(repo):
    def files():
        return {path: path.read_bytes() for path in repo.path.rglob("*") if path.is_file()}

    repo.commit({"a.yml": stack("a")})
    repo.write({"a.yml": stack("a"), "b.yml": stack("b")})
    before = files()
    assert easystack_diff(str(repo.path)).added == ("b.eb",)
    assert files() == before


def test_a_wrong_directory_or_base_is_named(repo, tmp_path):
    repo.commit({})
    with pytest.raises(BotError, match="is not a directory"):
        easystack_diff(tmp_path / "absent")
    with pytest.raises(BotError, match="is not a git work tree"):
        easystack_diff(repo.path / ".git")
    for base in ("mian", "--name-only"):
        with pytest.raises(BotError, match=f"`{base}` is not a revision"):
            easystack_diff(repo.path, base)


@pytest.mark.parametrize(
    ("old", "comment", "added"),
    [
        ("s/rebuilds/1.yml", "# Once more.\n", ("A.eb",)),
        ("s/rebuilds/1.yml", "", ()),
        ("s/1.yml", "", ("A.eb",)),
    ],
)
def test_a_new_file_under_rebuilds_is_a_rebuild_unless_it_only_moved(repo, old, comment, added):
    after = {old: None, "s/rebuilds/2.yml": comment + stack("A")}

    assert diff(repo, {old: stack("A")}, after) == EasystackDiff(added=added)
