from tests.support.bench import targets
from tools.common.errors import TemporaryError
from tools.slurm.client import BusyError

FULL = BusyError("The quota is full.", detail="QOSMaxSubmitJobPerUserLimit")


def test_builds_wait_in_line_and_only_the_first_asks_slurm(bench):
    errors = bench.scheduler.errors["submit"] = [FULL] * 30
    bench.submit(targets(4))
    (bench.jobs[0].directory / "untouched").touch()

    bench.run(bench.submitter, rounds=25)

    assert bench.states == 4 * ["waiting"] and len(errors) == 4
    (notice,) = bench.comments
    assert "**Waiting** to submit the job for 4 targets" in notice and "QOSMaxSubmit" in notice

    errors.clear()
    bench.run(bench.submitter)

    assert [job.name for job in bench.jobs] == ["1", "2", "3", "4"]
    assert (bench.jobs[0].directory / "untouched").exists()
    assert "no longer waiting" in bench.comments[0] and len(bench.comments) == 5


def test_a_waiting_build_keeps_what_sizing_chose(bench):
    bench.push({"easystacks/all.yml": "easyconfigs: [zlib-1.3.eb]"})
    bench.configure(sizing={"mode": "apply"})
    bench.end(bench.submit(), peak_memory_bytes=2**30)
    bench.run(bench.reporter)
    bench.scheduler.errors["submit"] = [FULL]

    bench.submit()
    bench.run(bench.submitter)

    assert [options.get("mem") for options in bench.scheduler.jobs.values()] == [None, "1280M"]


def test_another_partition_has_a_line_of_its_own(bench):
    bench.configure(buildenv={"allowed_submit_args": [{"value": ".*"}]})
    bench.scheduler.errors["submit"] = [FULL]

    bench.submit("bot: build\nbot: build submit_args:--partition=other\nbot: build profile:on")

    assert bench.states == ["waiting", "queued", "waiting"]


def test_a_cancel_ends_the_wait_at_once_and_the_next_moves_up(bench):
    bench.scheduler.errors["submit"] = [FULL]
    bench.submit(targets(2))

    bench.comment("bot: cancel for:arch=t0")
    while bench.inbox() or bench.submitter():
        pass

    assert bench.states == ["not submitted", "queued"]


def test_the_end_of_a_job_brings_the_next_try_forward(bench):
    first = bench.submit()
    bench.scheduler.errors["submit"] = [FULL]
    before = bench.submit(targets(1)).not_before

    bench.end(first)

    assert bench.jobs[1].not_before < before - 5


def test_a_pack_waits_as_a_whole(bench):
    bench.scheduler.errors["submit"] = [FULL] * 3
    bench.submit(targets(3, "pack:on"))
    bench.run(bench.submitter)
    bench.comment("bot: cancel for:arch=t0")

    bench.run(bench.inbox, bench.submitter, rounds=4)

    assert [job.name for job in bench.jobs] == ["", "1.0", "1.1"]


def test_connection_errors_are_waited_out_but_not_for_ever(bench):
    down = TemporaryError("sbatch gave no job id.", detail="Protocol authentication error")
    bench.scheduler.errors["submit"] = [down] * 99
    bench.submit()

    bench.run(bench.submitter, rounds=50)
    (notice,) = bench.comments
    assert "**Waiting**" in notice and "Protocol authentication error" in notice

    bench.backdate("wait.since")
    bench.run(bench.submitter, rounds=2)
    assert bench.states == ["not submitted"] and "has waited for a week" in bench.comments[1]
