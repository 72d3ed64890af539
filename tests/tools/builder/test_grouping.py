from hypothesis import given
from hypothesis import strategies as st

from tools.builder.grouping import Work, groups, is_one_job_sooner, makespan, slack_of


@st.composite
def graphs(draw):
    needs, durations = {}, {}
    for name in map(str, range(draw(st.integers(1, 25)))):
        needs[name] = draw(st.lists(st.sampled_from(list(needs)), max_size=3)) if needs else []
        durations[name] = draw(st.sampled_from([0, 5, 60, 600, 20_000]))
    return Work(needs, durations)


@given(graphs(), st.sampled_from([0, 300, 3600]))
def test_each_is_built_once_after_its_needs_and_never_much_later_than_in_one_job(work, wait_s):
    found = groups(work, wait_s)

    order = [name for group in found for name in group]
    assert sorted(order) == sorted(work.needs)
    assert all(order.index(need) < order.index(name) for name in order for need in work.needs[name])
    one_job_s = wait_s + sum(work.durations_s.values())
    graph_s = wait_s + makespan(work, found, wait_s)
    assert is_one_job_sooner(work, wait_s) or graph_s <= 1.1 * one_job_s


def test_brief_ones_share_a_job_only_where_the_queue_is_slow():
    needs = {"m4": [], "bison": ["m4"], "flex": ["bison"], "llvm": ["flex"], "rust": ["flex"]}
    work = Work(needs, {"m4": 30, "bison": 30, "flex": 30, "llvm": 7200, "rust": 7200})

    assert groups(work, 0) == [[name] for name in needs]
    assert groups(work, 900) == [["m4", "bison", "flex"], ["llvm"], ["rust"]]
    assert not is_one_job_sooner(work, 900)
    assert is_one_job_sooner(work, 36_000)


@given(graphs(), st.sampled_from([0, 300]))
def test_all_jobs_together_can_use_their_slack(work, wait_s):
    jobs = groups(work, wait_s)

    shares = slack_of(work, jobs, wait_s, at_once=50)

    slower = {
        name: work.durations_s[name] * (1 + share)
        for job, share in zip(jobs, shares, strict=True)
        for name in job
    }
    assert makespan(Work(work.needs, slower), jobs, wait_s) <= makespan(work, jobs, wait_s) + 1e-6


def test_slack_needs_known_times_and_room_for_all_jobs():
    needs = {"llvm": [], "zlib": [], "m4": [], "new": ["m4"]}
    work, jobs = Work(needs, {"llvm": 900, "zlib": 300, "m4": 300}), [[name] for name in needs]

    assert slack_of(work, jobs, 0, at_once=4) == [0, 1, 0, 0]
    assert slack_of(work, jobs, 0, at_once=1) == [0, 0, 0, 0]
