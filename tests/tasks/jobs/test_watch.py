import re
import time

import pytest

UNLISTED = {"unlisted": True}


def test_a_job_that_only_accounting_lists_goes_on_and_can_be_cancelled(bench):
    job = bench.submit()
    bench.scheduler.show(job.ref, "RUNNING", UNLISTED)
    bench.poll()
    assert bench.states == ["running"] and bench.jobs[0].times.seen_over == 0

    bench.submit("bot: cancel")
    bench.poll()

    assert (bench.states, bench.scheduler.cancelled) == (["running"], ["1"])
    assert bench.jobs[0].times.seen_over == 0


@pytest.mark.parametrize("sign", ["marker", "time limit", "scancel", "squeue"])
def test_a_job_that_accounting_never_closes_ends_when_something_else_says_so(bench, sign):
    job, limit = bench.submit(), {}
    if sign == "marker":
        job.files.done.write_text("0\n")
    elif sign == "time limit":
        limit = {"start": int(time.time()) - 9000, "time_limit_s": 60}
    elif sign == "scancel":
        bench.scheduler.knows_its_jobs = False
        bench.submit("bot: cancel")
    else:
        bench.scheduler.show(job.ref, "COMPLETED", {"settled": False})
        bench.poll()
    bench.scheduler.show(job.ref, "RUNNING", UNLISTED, **limit)

    bench.poll()
    assert bench.jobs[0].times.seen_over and bench.states != ["ended"]
    bench.backdate("times.seen_over")
    bench.poll()

    assert bench.states == ["ended"]


def test_a_job_about_which_a_poll_says_nothing_stays_as_it_is(bench):
    before = bench.submit()

    bench.poll()

    assert bench.jobs == [before]


def test_a_requeued_job_goes_back_to_the_queue(bench):
    job = bench.submit()
    for state, requeues in ("RUNNING", 0), ("PENDING", 1), ("RUNNING", 1):
        bench.scheduler.show(job.ref, state, {"requeues": requeues})
        bench.poll()

    assert re.findall(r"\|(running|requeued)\|", bench.comments[0]) == [
        "running",
        "requeued",
        "running",
    ]


@pytest.mark.parametrize(
    ("seen", "said"),
    [
        ({"reason": "launch failed requeued held"}, "This job needs an admin"),
        ({"reason": "user_env_retrieval_failed_requeued_held"}, "This job needs an admin"),
        ({"reason": "JobHoldMaxRequeue"}, "This job needs an admin"),
        ({"reason": "ReservationDeleted"}, "This job needs an admin"),
        ({"reason": "BadConstraints"}, "This job can never start"),
        ({"reason": "QOSMaxMemoryPerUser", "too_large": True}, "This job can never start"),
        ({"reason": "QOSMaxMemoryPerUser"}, "Waiting for a node"),
    ],
)
def test_a_job_that_will_not_start_by_itself_says_so(bench, seen, said):
    bench.scheduler.show(bench.submit().ref, "PENDING", seen)

    bench.poll()

    assert f"**{said}**" in bench.comments[0]
