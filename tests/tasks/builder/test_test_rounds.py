"""When a graph is tested, and what follows. What the jobs would find is written here."""

import json

import pytest

from tasks.builds.cancel import cancel_builds
from tests.support.graph_bench import GraphBench
from tests.tasks.stack.stack_bench import StackBench
from tools.model import LIVE, Cancel


class WithTests:
    def write_survey(self, needs, build=None):
        super().write_survey(needs, build)
        file = self.build.staging.directory / "plan.json"
        plan = json.loads(file.read_text())
        for each in plan["builds"]:
            each["needs_tests"] = True
        file.write_text(json.dumps(plan))

    @property
    def testing(self):
        jobs = [each for each in self.store.jobs.in_states(*LIVE) if each.work.tests]
        assert len(jobs) <= 1
        return jobs[0] if jobs else None

    def end_tests(self, *failed, blocked=(), **more):
        job, run = self.testing, {"script": "bot/test.sh", "logs": "test-0"}
        runs = [run | {"status": 3, "passed": False, "blames": [name]} for name in failed]
        passed = [name for name in job.work.tests if name not in (*failed, *blocked)]
        runs = runs or [run | {"status": 0, "passed": True, "blames": []}]
        results = {"runs": runs, "passed": passed, **more}
        (job.directory / "_bot_tests.json").write_text(json.dumps(results))
        self.end(job, *(["FAILED", "FAILURE"] if failed else []))
        self.go()


def broken_by(name):
    return {"Old/1": {"state": "broken", "easyconfig": "Old-1.eb", "logs": "old", "blames": [name]}}


class Pull(WithTests, GraphBench):
    pass


class Syncing(WithTests, StackBench):
    pass


@pytest.fixture
def pull(tmp_path):
    bench = Pull(tmp_path)
    bench.survey({"Lib": [], "App": ["Lib"]})
    bench.finish("Lib")
    assert bench.testing is None
    return bench


@pytest.fixture
def sync(tmp_path):
    return Syncing(tmp_path)


def test_a_pull_request_is_tested_once_after_its_last_easyconfig(pull):
    pull.finish("App")

    assert pull.testing.work.tests == ("Lib", "App")
    assert "2 built; the tests are under way" in pull.comments[0]
    pull.end_tests()
    assert pull.results == ["built"]
    assert "The repository's own tests have passed." in pull.comments[0]


def test_a_failed_build_is_not_tested(pull):
    pull.finish("App", "FAILED", App="failed")

    assert (pull.testing, pull.results) == (None, ["failed"])


@pytest.mark.parametrize(("is_required", "result"), [(True, "failed"), (False, "built")])
def test_failed_tests_fail_it_if_they_are_required(pull, is_required, result):
    pull.configure(deploycfg={"require_tests": is_required})
    pull.finish("App")
    pull.end_tests("Lib")

    assert pull.results == [result]
    assert "Built, but the tests failed" in pull.comments[0]
    assert "bot/test.sh ended with exit status 3" in pull.comments[0].replace("`", "")
    pull.comment("bot: retry")
    pull.go()
    assert len(pull.builds) == 2


def test_the_log_of_their_job_has_the_failed_sanity_checks(pull):
    pull.finish("App")
    job = pull.testing
    (job.directory / "_bot_logs/old").mkdir(parents=True)
    (job.directory / "_bot_logs/old/output.txt").write_text("undefined symbol\n")
    pull.end_tests("Lib", dependents=broken_by("Lib"))
    pull.submit(f"bot: log jobid:{job.name}")

    assert "The sanity check of Old/1" in "".join(pull.comments)


def test_their_job_gets_no_advice_that_nobody_could_follow(pull):
    pull.finish("App")
    job = pull.testing
    (job.directory / "_bot_tests.json").write_text("{}")
    pull.end(job, cpus=64, elapsed_s=3600, cpu_used_s=3600)
    pull.go()

    assert pull.store.jobs.get(job.id).report.advice
    assert not any("cores" in each for each in pull.build.report.advice)


def test_a_cancel_during_the_tests_leaves_nothing_to_install(pull):
    pull.finish("App")
    pull.comment("bot: cancel")
    pull.go()
    pull.settle_cancels()

    assert pull.results == ["cancelled"]


@pytest.mark.parametrize("state", ["OUT_OF_MEMORY", "TIMEOUT", "NODE_FAIL", "CANCELLED", "FAILED"])
def test_tests_that_do_not_come_to_their_end_have_not_passed(pull, state):
    pull.finish("App")
    pull.end(pull.testing, state, None, memory_bytes=2**30)
    pull.go()

    assert pull.results == ["failed"]
    assert "The tests did not finish" in pull.comments[0]


def test_with_sizing_they_get_more_memory_and_another_try(pull):
    pull.configure(sizing={"mode": "apply"})
    pull.finish("App")
    pull.end(pull.testing, "OUT_OF_MEMORY", None, memory_bytes=2**30)
    pull.go()

    assert pull.testing.attempt.number == 2
    pull.end_tests()
    assert pull.results == ["built"]


def test_a_sync_installs_what_has_passed_as_it_goes(sync):
    sync.sync({"Lib": [], "App": ["Lib"]})
    sync.finish("Lib")
    sync.settle()
    assert sync.log == []

    sync.end_tests()
    sync.settle()
    assert (sync.log, sync.results) == (["install Lib/1"], ["running"])
    sync.finish("App")
    sync.end_tests()
    sync.settle()
    assert (sync.log[1:], sync.results) == (["install App/1"], ["built"])


def test_what_fails_a_round_may_pass_with_the_rest_of_the_sync(sync):
    sync.sync({"Lib": [], "App": ["Lib"], "Slow": []})
    sync.finish("Lib")
    sync.end_tests("Lib", dependents=broken_by("Lib"))
    sync.finish("App")
    sync.settle()
    assert (sync.testing, sync.log) == (None, [])

    sync.finish("Slow")
    assert sync.testing.work.tests == ("Lib", "App", "Slow")
    sync.end_tests()
    sync.settle()
    assert (len(sync.log), sync.results) == (3, ["built"])
    assert not (sync.build.report.have_tests_failed or sync.build.report.tested.dependents)


def test_a_sync_that_is_cancelled_after_a_failed_round_has_not_passed_its_tests(sync):
    sync.sync({"Lib": [], "Slow": []})
    sync.finish("Lib")
    sync.end_tests("Lib")
    cancel_builds(sync.bot, [sync.build], Cancel("alice"))
    sync.go()
    sync.settle_cancels()

    assert sync.results == ["cancelled"]
    assert not sync.build.report.tested.has_script_passed


def test_what_fails_the_last_round_is_not_installed_nor_what_needs_it(sync):
    sync.sync({"Lib": [], "App": ["Lib"], "Other": []})
    sync.finish("Lib")
    sync.finish("App")
    sync.finish("Other")
    sync.end_tests("Lib")
    sync.end_tests("Lib", blocked=["App"])
    sync.settle()

    assert sync.stages == {"Lib": "failed", "App": "blocked", "Other": "installed"}
    assert [each.story for each in sync.build.report.causes] == [
        "`bot/test.sh` ended with exit status 3 for `Lib`."
    ]


def test_a_stack_that_is_only_read_gets_one_tarball_after_all_tests(sync):
    sync.configure(easybuild={"install": False})
    sync.sync({"Lib": [], "Other": []})
    sync.finish("Lib")
    sync.end_tests()
    sync.finish("Other")
    sync.settle()
    assert sync.log == []

    sync.end_tests()
    sync.settle()
    assert [each.step for each in sync.build.deploys] == ["pack"]


def test_without_required_tests_a_sync_installs_and_tells(sync):
    sync.configure(deploycfg={"require_tests": False})
    sync.sync({"Lib": []})
    sync.finish("Lib")
    sync.end_tests("Lib")
    sync.settle()

    assert (sync.log, sync.results) == (["install Lib/1"], ["built"])
    assert sync.build.report.have_tests_failed
