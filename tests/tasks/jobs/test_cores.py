"""Which jobs get fewer cores, what becomes of them, and what people are told."""

import html
import re

import pytest

from tests.support.easystacks import listing, package
from tests.support.site import hook, node_types
from tools.common.units import GIB
from tools.easybuild.software import split
from tools.sizing.measurements import Measurement
from tools.slurm.options import as_text, requested

APP = "App-1.0.eb"
SERIAL, HALF, PARALLEL = (1,), (2.4, 1.6, 1.2, 1), (8, 4, 2, 1)
NO_SLOTS = "There are not enough slots available in the system to satisfy the 4\n"


def prepare(bench, options="-c 8 --mem=16G", mode="apply", **sections):
    bench.configure(architecturetargets=node_types(zen4=options), sizing={"mode": mode}, **sections)


def remember(bench, name=APP, slowdowns=SERIAL, seconds=600, peak=GIB):
    bench.store.database.execute("PRAGMA foreign_keys = OFF")
    build = Measurement(split(name), "zen4", 8, peak, seconds, slowdowns=slowdowns)
    bench.store.measurements.add([build])


def cores_of(job):
    return requested(job.options).cpus


def run(bench, job, cores, state="COMPLETED", **fields):
    """For 100 s, with so many cores busy."""
    lines = ["eessi-bot-samples 1", "start 1", "memory cgroup", f"easyconfig 0 {APP}"]
    lines += [f"sample {n + 1} {cores} {cores} {GIB} 0 0 - - 0" for n in range(100)]
    job.files.samples.write_text("\n".join([*lines, "end 100 completed", ""]))
    usage = {"cpus": cores_of(job), "cpu_used_s": cores * 100, "memory_bytes": 2 * GIB}
    bench.end(job, state, elapsed_s=100, **usage | fields)


def build_graph(graph, cores=1):
    graph.survey({APP: []})
    job = graph.live[APP]
    graph.write_outcome(job, APP, "built")
    run(graph, job, cores)
    graph.go()
    return cores_of(job), html.unescape("".join(re.findall("💡 (.*)", graph.comments[-1])))


@pytest.fixture(autouse=True)
def without_pictures(monkeypatch):
    """They would be most of these tests' time."""
    for module in "tasks.builder.finish", "tasks.builds.scripted":
        monkeypatch.setattr(f"{module}._draw", lambda *_: "")


@pytest.fixture
def scripted(bench):
    bench.push(package("App") | listing("App"))
    remember(bench)
    return bench


def test_one_build_teaches_the_next_and_the_advice_leaves_the_cores_to_sizing(graph):
    prepare(graph, profiling={"mode": "sampler"})

    assert build_graph(graph) == (8, "")
    assert build_graph(graph) == (
        1,
        "Sizing chose fewer cores for `App-1.0` (1 of 8). "
        "Earlier builds show that this hardly delays the whole build.",
    )


@pytest.mark.parametrize("used", [1, 8])
def test_a_suggestion_stays_unless_the_job_disproves_it(graph, used):
    prepare(graph, mode="suggest", profiling={"mode": "sampler"})
    remember(graph)

    cores, advice = build_graph(graph, used)

    assert cores == 8 and "--cpus-per-task" not in advice
    assert ("Sizing suggests fewer cores for `App-1.0` (1 of 8)" in advice) == (used == 1)


def test_only_a_job_off_the_critical_path_may_take_longer(graph):
    prepare(graph)
    for name, seconds in ("Long-1.eb", 3000), ("Short-1.eb", 1000), ("Early-1.eb", 100):
        remember(graph, name, HALF, seconds)

    graph.survey({"Long-1.eb": [], "Short-1.eb": [], "Early-1.eb": [], "New-1.eb": ["Early-1.eb"]})

    cores = {name: cores_of(job) for name, job in graph.live.items()}
    assert cores == {"Long-1.eb": 8, "Short-1.eb": 2, "Early-1.eb": 8, "New-1.eb": 8}


@pytest.mark.parametrize(
    ("options", "name", "peak", "sections", "expected"),
    [
        ("-n8 --mem-per-cpu=2G", APP, None, {}, (1, 16)),
        ("-c8", APP, None, {}, (8, 0)),
        ("-n8 --mem=1G", "App-1.0-foss-2024a.eb", None, {}, (8, 1)),
        ("-c8 --mem=0", APP, GIB, {}, (8, 0)),
        ("-c8 --mem=1G", APP, None, {"submit_rules": {"App-*": "-c 4"}}, (4, 1)),
        ("-c8", APP, None, {"submit_rules": {"App-*": "--mem-per-cpu=1G"}}, (8, 8)),
    ],
)
def test_the_sites_own_needs_are_kept(graph, options, name, peak, sections, expected):
    prepare(graph, options, **sections)
    remember(graph, name, peak=peak)

    graph.survey({name: []})

    asked = requested(graph.live[name].options)
    assert (asked.cpus, (asked.memory_bytes or 0) / GIB) == expected


def test_the_one_job_of_a_graph_keeps_its_cores(graph):
    prepare(graph, easybuild={"max_jobs": 1})
    remember(graph)
    graph.push(package("App"))

    job = graph.submit()

    assert job.setup.sizing and cores_of(job) == 8


def test_a_test_that_lacks_slots_gets_all_the_cores_from_then_on(graph):
    prepare(graph)
    remember(graph)
    graph.survey({APP: [], "User-1.eb": [APP]})
    first = graph.live[APP]
    graph.write_outcome(first, APP, "failed", NO_SLOTS)
    first.files.output.write_text(NO_SLOTS)
    graph.end(first, "FAILED", "FAILURE", cpus=1)
    graph.go()
    graph.settle_cancels()

    assert (cores_of(first), cores_of(graph.live[APP])) == (1, 8)
    graph.finish(APP)
    graph.finish("User-1.eb")
    assert "failed a test on 1 core, which may be too few, and was submitted" in graph.comments[0]
    assert graph.results == ["built"]
    graph.survey({APP: []})
    assert cores_of(graph.live[APP]) == 8


@pytest.mark.parametrize(
    ("state", "cores"), [("OUT_OF_MEMORY", [1, 1, 8]), ("TIMEOUT", [1, 8, 8]), ("FAILED", [1])]
)
def test_retries(scripted, state, cores):
    prepare(scripted)
    scripted.submit()
    for _ in cores:
        result = "FAILURE" if state == "FAILED" else None
        scripted.end(scripted.jobs[-1], state, result, memory_bytes=GIB, time_limit_s=3600)
        scripted.run(scripted.reporter, scripted.submitter)

    assert list(map(cores_of, scripted.jobs)) == cores


@pytest.mark.parametrize(
    ("added", "cores"), [("--qos=long", 1), ("--ntasks=2", 16), ("--mem-per-cpu=1G", 8)]
)
def test_the_hook_and_the_command_win(scripted, added, cores):
    allowed = {"allowed_submit_args": [{"value": ".*"}], "submit_opts_sandbox": "off"}
    prepare(scripted, buildenv=allowed | {"allow_update_submit_opts": True})
    by_command = scripted.submit(f"bot: build submit_args:{added}")
    scripted.push(hook(f"job.slurm_opts + ' {added}'"))

    by_hook = scripted.submit()

    assert added in as_text(by_hook.options)
    assert cores_of(by_command) == cores_of(by_hook) == cores


def test_a_repositorys_own_tests_keep_the_cores(scripted):
    prepare(scripted)
    scripted.push({"bot/test.sh": "true\n"})

    assert cores_of(scripted.submit()) == 8


@pytest.mark.parametrize("used", [1, 8])
def test_a_scripted_builds_comment_names_one_number_of_cores(scripted, used):
    prepare(scripted, mode="suggest", profiling={"mode": "sampler"})
    job = scripted.submit()
    assert "would take no longer on 1 core instead of 8." in scripted.comments[0]

    run(scripted, job, used)
    scripted.run(scripted.reporter)

    assert "instead of 8" not in scripted.comments[0]
    assert ("`--cpus-per-task=1` is enough" in scripted.comments[0]) == (used == 1)
