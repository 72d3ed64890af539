"""Which builds a labelling uploads, and what it records."""

import re

import pytest

from tools.model import PullRef
from tools.upload import uploaded_list


@pytest.mark.parametrize(
    ("policy", "first", "second"),
    [
        ("all", ["a-10.tar.zst", "a-9.tar.gz", "b-5.tar"], 3),
        ("latest", ["a-10.tar.zst", "b-5.tar"], 2),
        ("once", ["a-10.tar.zst", "b-5.tar"], 0),
        ("none", [], 0),
    ],
)
def test_the_policies(deployment, policy, first, second):
    deployment.settings["upload_policy"] = policy
    deployment.build("a-11.tar.gz", verdict="FAILURE")
    for name in ("a-10.tar.zst", "a-9.tar.gz", "b-5.tar", ""):
        deployment.build(name)
    deployment.build("a-12.tar.gz", pr=PullRef("centre/other", 7))

    assert deployment.label() == first
    assert len(deployment.label()) == second
    assert len(deployment.replies) == (not first) + (not second)
    assert all(f"`upload_policy` is `{policy}`" in reply for reply in deployment.replies)


def test_once_remembers_other_months_but_not_other_repositories(deployment):
    deployment.settings["upload_policy"] = "once"
    deployment.build("a-1.tar")
    deployment.build("b-1.tar", pr=PullRef("centre/other", 7))
    uploaded_list.record(deployment.directory / "jobs/2025.08/pr_7", "2", "b-1.tar")
    assert deployment.label() == ["a-1.tar"]

    deployment.build("a-2.tar", month="2025.09")
    deployment.build("b-2.tar", month="2025.09")
    deployment.build("a-3.tar", month="2025.09", repo_id="another-bucket")

    assert deployment.label() == ["b-2.tar", "a-3.tar"]


def test_a_push_after_the_label_stops_the_upload(deployment):
    seen = deployment.head
    deployment.commit({"notes.txt": "Unseen.\n"})
    deployment.build("a-1.tar")

    assert deployment.label(head=seen) == []
    assert f"The head moved from `{seen[:12]}`" in deployment.replies[0]


def test_a_target_that_has_only_an_outdated_build_is_named_beside_the_uploads(deployment):
    deployment.build("a-1.tar")
    deployment.build("b-1.tar", repo_id="other")
    old = deployment.head
    deployment.commit({"notes.txt": "More.\n"})
    deployment.build("a-0.tar")

    assert deployment.label() == ["a-0.tar"]
    assert deployment.replies == [
        f"`eessi-bot` uploaded 1 artefact.\n\n"
        "These targets were left out:\n\n"
        f"- `zen4/other` has only the outdated job `2` of `{old[:12]}` on `main`: "
        "`bot: build for:arch=zen4 repo:other`\n\n"
        "Once they are built, remove the label and add it again."
    ]


@pytest.mark.parametrize("policy", ["latest", "once"])
def test_a_repeat_after_a_crash_doubles_nothing(deployment, monkeypatch, policy):
    deployment.settings["upload_policy"] = policy
    builds = [deployment.build("a-1.tar"), deployment.build("b-1.tar")]
    with monkeypatch.context() as patch:
        patch.setattr(uploaded_list, "record", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            deployment.label()

    assert deployment.repeat() == ["b-1.tar"]
    assert deployment.repeat() == []
    assert [deployment.statuses(build) for build in builds] == [["uploaded"], ["uploaded"]]
    listed = deployment.directory / "jobs/2025.08/pr_7/uploaded.txt"
    assert listed.read_text() == "1/a-1.tar\n2/b-1.tar\n"
    assert deployment.replies == []


def test_a_build_of_the_original_bot_counts_only_if_its_diff_is_the_present_change(deployment):
    def diff(*options):
        return deployment.git("diff", *options, "main...change")

    stack = (deployment.repo / "stack.yml").read_text()
    deployment.git("mv", "old.txt", "new.txt")
    deployment.commit({"stack.yml": stack.replace("line 9", "nine"), "logo.png": "\0one"})
    other_picture = diff()
    deployment.commit({"logo.png": "\0two"})
    as_github = re.sub(r"(?m)^(@@ .* @@).*", r"\1 a heading", diff("--abbrev=10"))
    assert "Binary files" in as_github
    diffs = {
        "github": as_github,
        "git": diff("--binary", "--no-renames", "--unified=6"),
        "picture": other_picture,
        "word": as_github.replace("+nine", "+nine "),
        "mode": as_github.replace("new file mode 100644", "new file mode 100755"),
        "part": deployment.git("diff", "main...change", "--", "notes.txt"),
        "empty": "",
        "junk": '{"message": "Not Found"}',
    }
    for name, text in diffs.items():
        deployment.build(f"{name}-1.tar", diff=text)
    deployment.git("checkout", "-q", "main")
    deployment.commit({"elsewhere.txt": "The base has moved on.\n"})

    assert deployment.label() == ["github-1.tar", "git-1.tar"]

    deployment.git("merge", "-q", "--no-ff", "--no-edit", "change")
    assert deployment.label() == ["github-1.tar", "git-1.tar"]


def test_once_remembers_a_job_that_is_gone_and_one_in_the_trash_bin(deployment):
    deployment.settings["upload_policy"] = "once"
    deployment.build("a-2.tar")
    uploaded_list.record(deployment.directory / "jobs/2025.08/pr_7", "99", "a-1.tar")
    deployment.build("b-1.tar", month="trash/centre/stack/2025.08.25/2025.08")

    assert deployment.label() == ["b-1.tar"]
    assert deployment.label() == []


@pytest.mark.parametrize("policy", ["all", "latest", "once"])
def test_failed_tests_hold_back_their_target_with_its_earlier_builds(deployment, policy):
    deployment.settings["upload_policy"] = policy
    deployment.tested("a-1.tar", "SUCCESS")
    deployment.tested("a-2.tar", "FAILURE")
    deployment.tested("b-1.tar", "UNKNOWN", repo_id="other")

    assert deployment.label() == ["b-1.tar"]
    assert deployment.replies == [
        "`eessi-bot` uploaded 1 artefact.\n\n"
        "These targets were left out:\n\n"
        "- `zen4/default` failed its tests in job `2`: `bot: retry for:arch=zen4`\n\n"
        "Once they are built, remove the label and add it again.\n\nTo deploy in spite of failed "
        "tests, an admin can set `[deploycfg] require_tests = false`."
    ]

    deployment.tested("a-4.tar", "SUCCESS")
    uploaded = deployment.label()
    assert "a-4.tar" in uploaded and "a-2.tar" not in uploaded


def test_tests_that_pass_on_another_node_type_do_not_make_up_for_it(deployment):
    deployment.tested("a-1.tar", "FAILURE", node_type="gpu")
    deployment.tested("a-2.tar", "SUCCESS")
    assert deployment.label() == []

    deployment.settings["require_tests"] = "false"
    assert deployment.label() == ["a-2.tar"]


def test_failed_tests_of_the_original_bots_job_count_also_for_all_targets(deployment):
    deployment.build("b-1.tar", repo_id="other")
    deployment.tested("a-1.tar", "FAILURE", diff=deployment.git("diff", "main...change"))
    assert deployment.label() == ["b-1.tar"]

    deployment.settings["require_all_targets"] = "true"
    assert deployment.label() == []
    assert "- `zen4/default` failed its tests" in deployment.replies[-1]


def test_an_earlier_success_is_not_deployed_while_the_status_is_red(deployment):
    deployment.build("a-1.tar")
    deployment.build("a-2.tar", verdict="FAILURE")

    assert deployment.label() == []
    assert "- `zen4/default` failed in job `2`: `bot: retry for:arch=zen4`" in deployment.replies[0]
