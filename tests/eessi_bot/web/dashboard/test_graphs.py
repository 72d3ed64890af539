"""A graph is one build, with its easyconfigs and jobs inside."""

import re

import pytest

from eessi_bot.web.dashboard.access import Access
from eessi_bot.web.dashboard.app import create_app
from tests.support.graph_bench import GraphBench


@pytest.fixture
def failed(tmp_path):
    """Left has failed, and blocked App."""
    graph = GraphBench(tmp_path)
    graph.configure(deploycfg={"deploy_permission": ["alice"]})
    graph.survey()
    graph.finish("Base")
    graph.write_outcome(graph.live["Left"], "Left", "failed", "a.c:1:2: error: no luck\n")
    graph.finish("Left", "FAILED", {"cpus": 1}, Left="failed")
    graph.finish("Right")
    client = create_app(lambda: graph.config, graph.store.directory).test_client()
    client.get(f"/?token={Access(graph.store.directory).token()}")
    graph.page = lambda path: client.get(path, follow_redirects=True).text
    return graph


def test_it_counts_once_and_any_of_its_jobs_leads_to_it(failed):
    assert re.search(r"<b>1</b>\s+0 % passed; of their 4 jobs", failed.page("/efficiency"))
    for query in "", "compile+error", "job+4", "right":
        assert re.findall(r'href="/builds/(\d+)"', failed.page(f"/?q={query}")) == ["1"]
    for job in "1", "2", "5":
        assert re.search(r"<h1>Build 1 <span [^>]*>failed<", failed.page(f"/jobs/{job}"))


def test_its_page_has_what_is_blocked_and_leads_to_the_failed_log(failed):
    page = failed.page("/builds/1")

    assert "blocked by Left" in page and "Not needed, since a job that it needs" in page
    assert "Cancelled" not in page
    assert "no luck" in failed.page(re.search(r'"([^"]*easyconfig=Left)">log', page)[1])
    assert failed.page("/builds/1/log").startswith("===== The output of Left")
    assert "Not needed" in failed.page("/builds/1/jobs/4")
    failed.store.jobs.of(1)[2].files.output.write_text("the job's own words")
    assert 'easyconfig=Left">The whole log' in failed.page("/builds/1/jobs/2")


def test_events_has_what_came_to_nothing(failed):
    failed.comment("bot: build", by="mallory")
    failed.comment("bot: build for:arch=nowhere\nbot: build instance:other")
    failed.go()
    failed.label(by="mallory")
    failed.label()

    found = re.findall(r"<h3><code>(.*)</code></h3>\n.*reason\">(.*)", failed.page("/events"))

    assert [command for command, _ in found] == [
        *("bot:deploy", "bot:deploy", "bot: build for:arch=nowhere", "bot: build")
    ]
    reasons = "installed nothing", "mallory", "No node type here matches", "may not send commands"
    assert all(reason in told for reason, (_, told) in zip(reasons, found, strict=True))
