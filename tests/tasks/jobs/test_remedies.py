"""Whose fault a comment says that it is."""

import html
import re
import shutil

import pytest

from tasks.jobs.remedies import remedy_for
from tests.support.paths import SHARED_DATA
from tools.common.errors import BotError
from tools.model import Kind

PUSH = "After you have pushed a fix"
IN_EXTENSION = """== processing EasyBuild easyconfig /e/App.eb
== installing extension two 2 (2/2)...
== FAILED: Installation ended unsuccessfully: cmd "make" exited with exit code 2 and output:
{}
"""
OUTPUTS = [
    ("a.c:1:1: error: no", "compile error in the extension `two`", PUSH),
    ("curl: (6) Could not resolve host: a", "no network connection in the", "an admin can set"),
    ("something odd", " in the extension `two`", "The bot can't tell whether"),
]


def plain(comment):
    return html.unescape(re.sub("</?code>", "`", comment))


def scripted(bench, output):
    job = bench.submit()
    job.log_file().write_text(output)
    bench.end(job, "FAILED", "FAILURE")
    bench.run(bench.reporter)
    return plain(bench.comments[0])


def built_by_the_bot(graph, output):
    graph.survey({"App": []})
    graph.write_outcome(graph.live["App"], "App", "failed", output)
    graph.finish("App", "FAILED", App="failed")
    return plain(graph.comments[0])


@pytest.mark.parametrize(("output", "cause", "advice"), OUTPUTS)
@pytest.mark.parametrize(("fixture", "fail"), [("bench", scripted), ("graph", built_by_the_bot)])
def test_only_a_fault_of_the_change_asks_for_a_push(request, fixture, fail, output, cause, advice):
    comment = fail(request.getfixturevalue(fixture), IN_EXTENSION.format(output))

    assert cause in comment and advice in comment
    assert (PUSH in comment) == (advice == PUSH)


def test_a_package_that_the_first_job_misses_is_left_to_an_admin(graph):
    graph.comment("bot: build")
    graph.go()
    graph.live[""].log_file().write_text(
        "== Temporary log file in case of crash /a.log\n"
        "ERROR: Failed to process easyconfig A.eb: One or more OS dependencies were not found: []\n"
    )

    graph.end(graph.live[""], "FAILED", "FAILURE")
    graph.go()

    assert "An admin has to install this package" in graph.comments[0]
    assert PUSH not in graph.comments[0]


@pytest.mark.parametrize("case", sorted(SHARED_DATA.glob("advice/*/expect.txt")), ids=str)
def test_real_easybuilds_failures_get_advice_that_fits(bench, case):
    job = bench.submit()
    shutil.copytree(case.parent, job.directory, dirs_exist_ok=True)
    shutil.copyfile(case.with_name("job.out"), job.log_file())
    bench.end(job, "FAILED", "FAILURE")

    bench.run(bench.reporter)

    comment = html.unescape(bench.comments[0])
    for rule, text in re.findall("^(contains|avoids): (.*)", case.read_text(), re.M):
        assert (text in comment) == (rule == "contains"), text


def test_no_remedy_speaks_of_a_pull_request_or_its_commands():
    texts = [remedy_for(kind).text for kind in (None, *Kind)]

    assert not re.search("pull request|bot:|push", " ".join(texts))


def test_a_job_that_can_never_start_shows_its_request_and_who_made_it(bench):
    node = {"cpu_subdir": "zen4", "slurm_params": "--time=9-0 --mem=1G"}
    bench.configure(
        architecturetargets={"node_type_map": {"zen4": node}}, buildenv={"slurm_params": "-p short"}
    )
    bench.scheduler.show(bench.submit().ref, "PENDING", {"reason": "PartitionTimeLimit"})

    bench.poll()

    asked = "It asked for `--time=9-0` (from node type zen4), `-p short` (from the site)."
    assert asked in plain(bench.comments[0])


def test_a_job_of_a_graph_that_can_never_start_shows_its_request(graph):
    graph.survey({"App": []})
    graph.scheduler.show(graph.live["App"].ref, "PENDING", {"reason": "PartitionTimeLimit"})
    graph.poll()
    graph.go()
    graph.settle_cancels()
    graph.settle_cancels()

    assert "It asked for `--time=24:00:00` (from the bot)." in plain(graph.comments[0])


def test_a_rejected_job_shows_where_its_options_came_from(bench):
    bench.configure(buildenv={"slurm_params": "--mem=9T"})
    bench.scheduler.errors["submit"] = [BotError("Slurm rejected the job.", detail="Too large")]

    bench.submit()

    assert "`--mem=9T` (from the site)" in plain(bench.comments[0])
