"""What the first job is asked, and what the host remembers of its own estimate."""

from dataclasses import replace

import pytest

from tasks.site.installed import stack_of, without_repeats
from tests.support.repo import Repo, stack
from tools.common.errors import TemporaryError
from tools.easybuild.easystack.scope import Scope
from tools.easybuild.easystack.wanted import Wanted
from tools.easybuild.touched import Entries
from tools.easybuild.trees import RobotPaths
from tools.graph import changes, entries
from tools.graph.changes import Question, changes_of
from tools.graph.resolve import Resolved
from tools.graph.search import Search
from tools.model import Build, Inputs, LogEntry, Source, Target

SCOPES = Scope("old", "2023.06"), Scope("new", "2025.06")
NEW = Target("zen4", "new", "zen4")


@pytest.fixture(autouse=True)
def _in_this_process(monkeypatch):
    for module in changes, entries:
        monkeypatch.setattr(module, "call_in_child", lambda function, *its: function(*its))


@pytest.fixture
def question(tmp_path):
    def question(before, after, search=None):
        repo = Repo(tmp_path / "repo")
        repo.commit(before)
        repo.commit(after)
        head, base, tree = repo.git("rev-parse", "HEAD", "HEAD^", "HEAD^{tree}").split()
        source = Source(head, base, "main", tree, "")
        return Question(repo.path / ".git", source, (), (), SCOPES, RobotPaths(), search)

    return question


def of_change(question):
    return entries.entries_for(question, NEW, ())


def test_an_entry_that_moves_to_another_repository_id_is_new_there(question):
    asked = question(
        {"2023.06/a.yml": stack("A-1.eb", "B-1.eb")},
        {"2023.06/a.yml": stack("B-1.eb"), "2025.06/a.yml": stack("A-1.eb")},
    )

    assert [(e.easyconfig, e.reason) for e in of_change(asked).entries] == [("A-1.eb", "added")]
    assert [each.easyconfigs for each in changes_of(asked).values()] == [(), ("A-1.eb",)]


def test_a_target_without_a_gpu_gets_no_entry_that_is_for_one(question):
    gpu = "easystacks/accel/nvidia/a.yml"
    asked = question({gpu: stack("A-1.eb")}, {gpu: stack("A-1.eb", "B-1.eb")})
    with_gpu = entries.entries_for(asked, replace(NEW, accelerator="nvidia/cc80"), ())

    assert (len(of_change(asked).entries), len(with_gpu.entries)) == (0, 2)


def test_a_change_and_a_sync_take_the_same_of_two_entries(question):
    twice = {
        "easystacks/rebuilds/1.yml": stack("A-1.eb: {options: {from-pr: 2, force: true}}"),
        "easystacks/stack.yml": stack("A-1.eb: {options: {from-pr: 1}}"),
    }
    asked = question(twice, {"easyconfigs/a.patch": "new"})

    found = *of_change(asked).entries, *entries.all_entries(asked, NEW, {}).entries

    assert [each.options for each in found] == [("--from-pr=2",)] * 2


@pytest.mark.parametrize(
    ("commit", "is_fresh", "options"),
    [("labelled", False, ()), ("labelled", True, ("--rebuild",)), ("later", False, ("--rebuild",))],
)
def test_a_rebuild_is_done_once_for_each_commit(bench, commit, is_fresh, options):
    top, pr = stack_of(bench.bot, NEW), bench.forge.ref
    entry = LogEntry(1, "install", top, top, "A/1", "A-1.eb", NEW, pr, "labelled", 1, "", "")
    bench.store.stack_log.add([replace(entry, inputs=Inputs(options=("--rebuild",)))])
    build = Build(pr, "alice", NEW, top, Source(commit, "", "main", "", ""))
    build.overrides = replace(build.overrides, is_fresh=is_fresh)
    asked = Entries((Wanted("A-1.eb", "A-1.eb", "rebuild", ("--rebuild",)),))

    (found,) = without_repeats(bench.bot, build, asked).entries

    assert (found.is_rebuild, found.options) == (bool(options), options)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"a": "1",\n}', "`A/checksums.json:2`: it is not valid JSON"),
        ("", "it is not valid JSON"),
        ('\ufeff{"a": "1"}', "without a byte order mark"),
        ('{"a": "1"}'.encode("utf-16"), "as UTF-8"),
        ('["1"]', "it should be like"),
    ],
)
def test_checksums_that_easybuild_cannot_read_stop_the_build(question, content, words):
    asked = question({"A/checksums.json": '{"a": "1"}'}, {"A/checksums.json": content})

    (problem,) = of_change(asked).problems

    assert words in problem


@pytest.mark.parametrize(
    "failure", [OSError("disk"), TemporaryError("slow"), Resolved(has_lost_answers=True)]
)
def test_only_an_estimate_that_did_not_fail_is_remembered(question, monkeypatch, tmp_path, failure):
    search = Search(tmp_path / "cache.json", False, True, (), 5)
    asked, answers = question({}, {"a.yml": stack("A-1.eb")}, search), [failure, Resolved(), None]

    def resolve(*_):
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    def call_in_child(function, question):
        if question.search and isinstance(answers[0], TemporaryError):
            raise answers.pop(0)
        return function(question)

    monkeypatch.setattr(changes, "resolve", resolve)
    monkeypatch.setattr(changes, "call_in_child", call_in_child)

    found = [changes_of(asked)["new"].easyconfigs for _ in range(3)]

    assert (found, answers) == ([("A-1.eb",)] * 3, [None])
