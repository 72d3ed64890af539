"""A sync installs what it can, records each once, and always ends."""

import tarfile

import pytest

from tasks.cleanup.purge import purge
from tasks.deploy import after_install
from tasks.stack.install import install_queue
from tasks.stack.start import cancel_syncs
from tests.tasks.stack.stack_bench import Crash
from tools.builder import sources
from tools.builder.staging import read_outcome
from tools.common import trees
from tools.common.errors import TemporaryError
from tools.store.stack_log import StackLog

CHAIN = {"Lib": [], "App": ["Lib"]}


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def built(bench, needs=CHAIN):
    bench.sync(needs)
    for name in needs:
        bench.finish(name)


def test_one_that_is_refused_blocks_only_what_was_built_on_it(bench):
    built(bench, {"Lib": [], "Tool": [], "App": ["Lib"], "Top": ["App"]})
    (bench.stack / "software/.locks/Lib_1.lock").mkdir(parents=True)

    bench.settle()

    assert bench.stages == {
        "Lib": "failed",
        "Tool": "installed",
        "App": "blocked",
        "Top": "blocked",
    }
    assert (bench.results, bench.log) == (["failed"], ["install Tool/1"])
    assert "Somebody's `eb`" in bench.build.report.causes[0].story


def test_nothing_goes_in_on_top_of_what_was_rolled_back_meanwhile(bench, monkeypatch):
    bench.sync(CHAIN)
    bench.finish("Lib")
    bench.settle()
    bench.finish("App")
    monkeypatch.setattr(sources, "keep", lambda _: bench.roll_back("Lib/1"))

    bench.settle()

    assert (bench.results, bench.log) == (["failed"], ["install Lib/1", "rollback Lib/1"])


def test_the_end_of_a_job_does_not_bring_back_what_was_rolled_back(bench):
    bench.sync({"Lib": []})
    job, (lib,) = bench.live["Lib"], bench.store.installations.of(bench.build.id)
    bench.write_outcome(job, "Lib", "built")
    # As the bot notes it of a job that goes on with other easyconfigs.
    lib.stage, lib.digest = "built", read_outcome(lib, job).digest
    bench.store.installations.save([lib])
    bench.settle()
    bench.roll_back("Lib/1")

    bench.end(job)
    bench.go()
    bench.settle()

    assert (bench.results, bench.log) == (["built"], ["install Lib/1", "rollback Lib/1"])


def test_a_cancel_installs_no_more_and_clean_then_frees_its_directories(bench):
    bench.sync(CHAIN | {"Top": ["App"]})
    bench.finish("Lib")
    bench.settle()
    bench.finish("App")
    assert list(purge(bench.config, 0, dry_run=False)) == []

    cancel_syncs(bench.bot, (), "", "", "admin")
    bench.settle()
    bench.settle_cancels()

    assert (bench.results, bench.log) == (["cancelled"], ["install Lib/1"])
    assert [each.place for each in purge(bench.config, 0, dry_run=False)] == ["jobs", "staging"]


def test_a_job_that_is_cancelled_in_slurm_does_not_keep_the_rest_from_being_packed(bench):
    told = bench.directory / "told"
    bench.configure(easybuild={"install": False})
    bench.configure(easybuild={"after_install": f"sh -c 'echo {{tarball}} >>{told}'"})
    bench.sync(CHAIN | {"Gone": [], "Top": ["Gone"]})
    for name in CHAIN:
        bench.finish(name)
        bench.settle()

    bench.end(bench.live["Gone"], "CANCELLED", None)
    bench.go()
    bench.settle_cancels()
    bench.settle()

    (tarball,) = told.read_text().split()
    with tarfile.open(tarball) as archive:
        assert {"software/Lib/1/a", "software/App/1/a"} < set(archive.getnames())
    assert (bench.results, bench.log) == (["failed"], ["pack Lib/1", "pack App/1"])
    assert not bench.stack.exists()


def test_the_next_sync_retries_a_failed_after_install(bench):
    told = bench.directory / "later/told"
    bench.configure(easybuild={"after_install": f"sh -c 'echo $EESSI_BOT_MODULES >>{told}'"})
    built(bench)
    bench.settle()
    first = bench.build
    assert not first.is_open and "exit status" in first.problem_in("after_install")

    told.parent.mkdir()
    bench.sync({})
    bench.settle()

    assert told.read_text() == "Lib/1 App/1\n"
    assert not bench.store.builds.get(first.id).problem_in("after_install")


@pytest.mark.parametrize("where", [(sources, "keep"), (after_install, "_run")])
def test_a_fault_of_the_bots_own_ends_it(bench, monkeypatch, where):
    bench.configure(easybuild={"after_install": "true"})
    built(bench)
    monkeypatch.setattr(*where, raising(ValueError()))

    bench.settle()

    assert not bench.build.is_open and "internal error" in repr(bench.build)


@pytest.mark.parametrize("error", [Crash(), TemporaryError("The store is locked.")])
def test_what_is_in_the_stack_gets_its_record_even_without_its_staged_files(
    bench, monkeypatch, error
):
    built(bench)
    with monkeypatch.context() as patch:
        patch.setattr(StackLog, "add", raising(error))
        patch.setattr("time.sleep", raising(Crash()))
        with pytest.raises(Crash):
            install_queue(bench.bot)()
    trees.remove(bench.build.staging.directory / "App")

    bench.settle()

    assert (bench.results, bench.log) == (["built"], ["install Lib/1", "install App/1"])
    bench.roll_back("App/1")
    assert not (bench.stack / "software/App").exists()


def test_staged_files_that_are_installed_already_get_no_second_entry(bench):
    bench.install("Lib/1")
    assert bench.install("Lib/1").stage == "installed"

    bench.roll_back("Lib/1")

    assert bench.log == ["install Lib/1", "rollback Lib/1"]
