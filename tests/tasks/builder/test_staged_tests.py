"""The site's tests, the checks of dependents, and the shell, with real EasyBuild and bubblewrap."""

import grp
import os
import subprocess
from dataclasses import replace

import pytest

from tasks.admin import shell
from tasks.site.branches import pinned_branch
from tasks.stack.install import install_queue
from tasks.stack.start import add_builds, targets_named
from tests.support.builder_bench import BuilderBench
from tests.support.easystacks import listing, package
from tests.support.paths import PROJECT
from tests.support.services import LMOD, require
from tools.model import Sync

pytestmark = pytest.mark.slow_start


@pytest.fixture
def bench(tmp_path):
    require(LMOD, "lmod")
    require("bwrap", "bubblewrap")
    return BuilderBench(tmp_path)


def in_shell(bench, script, easyconfig=""):
    plan = shell.plan_visit(bench.config, bench.store, bench.jobs[-1], easyconfig, on_slurm=False)
    words = [*plan.words, "bash", "-c", script]
    return subprocess.run(words, env=bench.env, capture_output=True, text=True)


def sync(bench):
    origin, source = pinned_branch(bench.bot, bench.forge.ref.repo, "change")
    targets = targets_named(bench.config, ())
    with bench.store.transaction():
        (build,) = add_builds(bench.bot, origin, source, targets, "alice", Sync(installs=True))
    while bench.run_jobs():
        bench.run(install_queue(bench.bot))
    found = bench.store.installations.of(build.id)
    return {each.module.partition("/")[0]: (each.stage, bool(each.job_id)) for each in found}


def test_the_script_sees_the_staged_modules_and_cannot_change_them(bench):
    script = f"""\ufeff#!/bin/bash
    set -e
    module load $EESSI_BOT_MODULES
    [ "$(which Lib)" = {bench.live}/software/Lib/1.0/bin/Lib ]
    touch own-file
    echo bad 2>/dev/null >>$EBROOTLIB/bin/Lib && exit 1
    echo "error: $(Lib) gives a wrong result"; exit 7
    """.replace("\n", "\r\n")
    bench.push(package("Lib") | {"bot/test.sh": script})

    assert bench.build() == {"Lib": "built"}
    assert "ended with exit status 7" in bench.comments[-1]
    assert "error: Lib gives a wrong result" in bench.comments[-1]
    bench.label()
    assert not bench.live.exists()
    bench.comment("bot: log")
    bench.run(bench.inbox)
    assert "gives a wrong result" in bench.comments[-1]

    changing = f"echo 'exit 1' >{bench.live}/modules/all/Lib/1.0.lua; Lib; touch $EBROOTLIB/x"
    done = in_shell(bench, changing)
    assert (done.stdout, done.returncode) == ("Lib\n", 1), done.stderr

    check = "grep -q wrong slurm-$SLURM_JOB_ID.out && printf '[TEST]\\nstatus = SUCCESS\\n"
    check += "comment_description = Known flaw' >_bot_job$SLURM_JOB_ID.test"
    # The directory that the sandbox shows as the home lies where the script can write.
    (outside := bench.live.with_name("outside")).mkdir()
    script = f"cd $TMPDIR/.. && mv home old && ln -s {outside} home; echo wrong; exit 7"
    bench.push({"bot/test.sh": script, "bot/check-test.sh": f"touch ~/file && {check}"})
    assert bench.build("bot: retry") == {"Lib": "reused"}
    assert "Known flaw" in bench.comments[-1]
    assert not any(outside.iterdir())
    bench.label()
    assert "prepend_path" in (bench.live / "modules/all/Lib/1.0.lua").read_text()


@pytest.mark.parametrize("sandbox", ["required", "off"])
def test_in_a_hierarchy_each_new_module_can_be_loaded(bench, sandbox):
    options = "--module-naming-scheme=HierarchicalMNS --disable-rpath"
    bench.configure(
        easybuild={"options": options, "max_jobs": 1}, buildenv={"job_sandbox": sandbox}
    )
    (lib,) = package("Lib", more="toolchain = {'name': 'GCCcore', 'version': '1.0'}").values()
    files = package("GCCcore", more="moduleclass = 'compiler'")
    files["easyconfigs/Lib-1.0-GCCcore-1.0.eb"] = lib
    files["bot/test.sh"] = "module load $(tail -n 1 $EESSI_BOT_LOADS_FILE) && Lib"
    bench.push(files)
    bench.build()

    assert bench.builds[-1].report.tested.has_script_passed, bench.comments[-1]


def test_only_a_dependent_that_the_rebuild_breaks_counts_and_a_sync_installs_the_rest(bench):
    def lib(name):
        return package("Lib", run=f"touch %(installdir)s/{name}")

    def needs(path):
        return f"sanity_check_commands = ['cat $EBROOTLIB/{path}']"

    files = lib("old") | package("Mid", ["Lib"]) | package("App", ["Mid"], more=needs("old"))
    files |= package("Rotten", ["Lib"]) | listing("App", "Rotten")
    bench.configure(easybuild={"max_jobs": 1})
    bench.push(files)
    bench.build()
    bench.label()
    (bench.live / "software/Rotten/1.0/bin/Rotten").unlink()

    bench.change({"notes.txt": "Merged."}, lib("new"))
    assert bench.build() == {"Lib": "built"}
    assert list(bench.builds[-1].report.tested.dependents.items()) == [
        ("Mid/1.0", "works"),
        ("Rotten/1.0", "broken before"),
        ("App/1.0", "broken"),
    ]
    assert bench.results[-1] == "failed"
    assert "old: No such file" in bench.comments[-1]
    assert "- App-1.0.eb: {options: {rebuild: true}}" in bench.comments[-1]

    merged = replace(bench.forge.pull_request(bench.forge.ref), is_open=False, merged_by="alice")
    bench.store.stack_log.note_pull(merged)
    script = {"bot/test.sh": "[[ $EESSI_BOT_MODULES != *Bad* ]]"}
    bench.push(package("Bad") | package("Good") | listing("App", "Bad", "Good") | script)
    stages = {name: stage for name, (stage, _) in sync(bench).items()}
    assert stages == {"Lib": "failed", "Bad": "failed", "Good": "installed"}
    assert (bench.live / "software/Lib/1.0/old").exists()

    bench.push({"bot/test.sh": "true"} | package("App", ["Mid"], more=needs("new")))
    # The second value tells whether it had to be built.
    assert sync(bench) == {
        "Lib": ("installed", False),
        "Bad": ("installed", False),
        "App": ("installed", True),
    }


def test_easybuild_4_checks_a_licensed_dependent_in_a_hierarchy(bench):
    eb = require(str(PROJECT / ".cache/easybuild-4/bin/eb"), "that .ci/run installs")
    del bench.env["EB_PYTHON"]
    options = "--module-naming-scheme=HierarchicalMNS --robot"
    bench.configure(easybuild={"command": eb, "options": options, "max_jobs": 1})
    group = grp.getgrgid(max(os.getegid(), *os.getgroups(), 1 - bool(os.geteuid()))).gr_name
    more = f"group = {group!r}\nsanity_check_commands = ['cat $EBROOTLIB/old']"
    files = package("Lib", run="touch %(installdir)s/old") | package("App", ["Lib"], more=more)
    bench.push(files | listing("App"))
    bench.build()
    bench.label()

    bench.change({"notes.txt": "Merged."}, package("Lib"))
    bench.build()
    assert bench.builds[-1].report.tested.dependents == {"Core/App/1.0": "broken"}
    assert "No such file" not in bench.comments[-1]


def test_the_shell_offers_the_failed_command_of_a_sanity_check_with_many(bench):
    commands = ["test -e fixed", "App", *(f"echo {number}" for number in range(20))]
    more = f"sanity_check_commands = {commands}\nsanity_check_paths['files'] += ['lib/App']"
    bench.configure(easybuild={"max_jobs": 1})
    bench.push(package("App", more=more))
    bench.build()

    assert in_shell(bench, "echo $EESSI_BOT_FAILED_COMMAND; App").stdout == "test -e fixed\nApp\n"
    (record,) = bench.builds[-1].staging.directory.glob("*.failed")
    assert record.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("sandbox", ["required", "off"])
def test_after_a_failure_the_shell_has_the_directory_and_the_environment(bench, sandbox):
    bench.configure(easybuild={"max_jobs": 1}, buildenv={"job_sandbox": sandbox})
    run = "cd %(builddir)s && pwd >where && touch %(installdir)s/half && Lib && test -e fixed"
    bench.push(package("Lib") | package("App", ["Lib"], run))
    assert bench.build() == {"Lib": "built", "App": "failed"}

    again = '[ $(<where) = $PWD ] && touch fixed && eval "$EESSI_BOT_FAILED_COMMAND"'
    assert in_shell(bench, again).stdout == "Lib\n"
    assert in_shell(bench, 'eval "$EESSI_BOT_FAILED_COMMAND"').returncode == 1
    assert in_shell(bench, "Lib", easyconfig="lib").stdout == "Lib\n"

    (kept,) = bench.config.failed_builds_dir.iterdir()
    kept.unlink()
    done = in_shell(bench, "Lib")
    assert (done.stdout, "no longer kept" in done.stderr) == ("Lib\n", True)
