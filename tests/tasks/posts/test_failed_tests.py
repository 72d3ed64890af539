"""What the status, the comments and the commands make of a job's tests."""

import pytest

from tasks.jobs import report


def states_after(bench, test=None, ending="COMPLETED", command="bot: build"):
    """The commit statuses, once a successful build has been reported."""
    job = bench.submit(command)
    if test:
        job.files.test.write_text(f"[TEST]\nstatus = {test}\n")
    bench.end(job, ending)
    bench.run(bench.reporter)
    assert set(bench.statuses) == {"zen4/default", "all"}
    return list({state for state, _ in bench.statuses.values()})


@pytest.mark.parametrize(
    ("is_required", "state", "headline", "summary", "builds"),
    [
        (True, "failure", "❌ **Built, but the tests", "❌ 0 of 1 target built, 1 failed", 2),
        (False, "success", "⚠️ **Built** in 1 min, but", "⚠️ 1 of 1 target built, 1 with", 1),
    ],
)
@pytest.mark.parametrize("again", ["bot: retry", "bot: build only:missing"])
def test_all_views_agree(bench, is_required, state, headline, summary, builds, again):
    bench.configure(deploycfg={"require_tests": is_required}, reports={"summary": "always"})

    assert states_after(bench, "FAILURE") == [state]

    bench.submit("bot: status")
    text = "\n".join(bench.comments)
    assert headline in text and text.count(summary) == 2
    assert ("`bot: retry for:arch=zen4`" in text) == is_required
    bench.submit(again)
    assert len(bench.builds) == builds


@pytest.mark.parametrize(
    ("test", "ending"), [(None, "COMPLETED"), ("UNKNOWN", "COMPLETED"), (None, "TIMEOUT")]
)
def test_a_repository_without_tests_is_green(bench, test, ending):
    assert states_after(bench, test, ending) == ["success"]


def test_tests_that_hang_have_not_passed(bench):
    bench.push({"bot/test.sh": "sleep inf\n"})

    assert states_after(bench, ending="TIMEOUT") == ["failure"]
    assert "**Built, but the tests did not pass**: time limit." in bench.comments[0]
    assert "|test result|FAILURE: the job was stopped" in bench.comments[0]


def test_tests_that_the_site_lets_people_skip_have_not_failed(bench):
    bench.configure(buildenv={"allowed_exportvars": ["SKIP_TESTS=yes"]})
    command = "bot: build exportvariable:SKIP_TESTS=yes"

    assert states_after(bench, "FAILURE", command=command) == ["success"]


def test_a_report_that_could_not_be_made_still_knows_of_them(bench, monkeypatch):
    monkeypatch.setattr(report, "measure", lambda *_: 1 / 0)

    assert states_after(bench, "FAILURE") == ["failure"]
