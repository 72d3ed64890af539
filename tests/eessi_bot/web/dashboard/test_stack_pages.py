"""The stack's pages and metrics, and how the other pages show what has changed a stack."""

import html
import re
import time
from dataclasses import replace
from pathlib import Path

import pytest
from markupsafe import Markup
from prometheus_client.parser import text_string_to_metric_families

from eessi_bot.web import metrics
from eessi_bot.web.dashboard.access import Access
from eessi_bot.web.dashboard.app import create_app
from tests.support.graph_bench import GraphBench
from tools.model import BranchRef, Deploy, FollowUp, PullRef, Result, Sync, Target

MAIN = BranchRef("centre/stack", "main")
SYNC = "eessi-bot stack sync --repo centre/stack --branch main"


def words(page):
    return Markup(page).striptags()


def table(page):
    """By software: the class of each target's cell."""
    body = page.partition('class="matrix')[2].partition("<tbody>")[2].partition("</tbody>")[0]
    return {
        words(row).split()[0]: re.findall(r'<td class="(\w+)"', row)
        for row in body.split("<tr>")[1:]
    }


def following(page):
    return html.unescape(re.search(r'href="([^"]*)" rel="next"', page)[1])


@pytest.fixture
def stack(dashboard):
    dashboard.has_node_types("zen3", "zen4", "zen5")
    rolled_back, dependency = ("outdated", "it was rolled back", True), ("missing", "", False)
    dashboard.compare("zen4", {"App": "installed", "Lib": rolled_back, "Try": "extra"})
    dashboard.compare(
        "zen3", {"App": "installed", "zlib": "missing", "Lib": dependency, "Low": dependency}
    )
    return dashboard


def test_gaps_come_first_with_their_notes_and_the_command(stack):
    page = stack.text("/stack")

    assert list(table(page).items()) == [
        ("Lib-1", ["missing", "outdated"]),
        ("zlib-1", ["missing", "none"]),
        ("App-1", ["installed", "installed"]),
        ("Try-1", ["none", "extra"]),
    ]
    assert "zen4: it was rolled back" in page and "Not compared yet: zen5" in words(page)
    assert f"{SYNC} --target zen3 --target zen4<" in page
    assert f"{SYNC} --target zen4<" in stack.text("/stack?node=zen4")
    assert 'name="origin"' not in page and "c" * 12 in page


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("q=LIB", ["Lib-1", "zlib-1"]),
        ("q=app/1", ["App-1"]),
        ("q=lib+rolled", ["Lib-1"]),
        ("q=%25", []),
        ("state=any+gap", ["Lib-1", "zlib-1"]),
        ("state=extra", ["Try-1"]),
        ("node=zen3", ["zlib-1", "App-1"]),
        ("node=zen5", []),
    ],
)
def test_filters(stack, query, found):
    assert list(table(stack.text(f"/stack?{query}"))) == found


def test_mistakes_in_the_address_are_refused(stack):
    for query, status in {"state=x": 400, "page=x": 400, "node=x": 404, "origin=x": 404}.items():
        assert stack.client.get(f"/stack?{query}").status_code == status


def test_pages_keep_the_filter_and_lose_no_row(dashboard):
    names = [f"n{number:03d}" for number in range(150)]
    dashboard.compare("zen4", dict.fromkeys(names, "missing") | {"z": "installed"})

    first = dashboard.text("/stack?state=missing")
    second = dashboard.text(following(first))

    assert [*table(first), *table(second)] == [f"{name}-1" for name in names]
    assert 'rel="next"' not in second
    assert table(dashboard.text("/stack?state=missing&page=99")) == table(second)


def test_another_branch_is_a_choice(stack):
    stack.compare("zen3", {"New": "missing"}, BranchRef("centre/stack", "a b"))

    assert 'name="origin"' in stack.text("/stack") and "New-1" not in stack.text("/stack")
    page = stack.text("/stack?origin=centre/stack@a+b")
    assert list(table(page)) == ["New-1"] and "--branch 'a b' --target zen3" in words(page)


def test_it_says_what_the_bot_has_changed_since(dashboard):
    dashboard.log("zen4", "Old/1")
    dashboard.compare("zen4", {"App": "installed"})
    assert "No change by the bot" in dashboard.text("/stack")

    dashboard.log("zen4", "App/1", origin=MAIN)
    assert "installed App/1 just now. The table shows that" in words(dashboard.text("/stack"))

    dashboard.log("zen4", "New/1")
    dashboard.log("zen4", "Lib/1", origin=MAIN)
    said = words(dashboard.text("/stack"))
    assert "installed New/1 just now. The table does not show that" in said
    assert "The bot has changed zen4 since the comparison" in said

    dashboard.compare("zen4", {"App": "missing"})
    dashboard.log("zen4", "App/1", "pack", MAIN)
    assert "packed App/1 just now. The table does not show" in words(dashboard.text("/stack"))


def test_before_any_comparison_it_says_what_to_run_and_shows_the_log(dashboard):
    assert "eessi-bot stack status" in dashboard.text("/stack")
    assert "has installed nothing yet" in dashboard.text("/stack/log")
    dashboard.log("zen4", "App/1")
    assert 'href="/stack/log?module=App/1"' in dashboard.text("/stack")


def test_a_modules_history_covers_every_target(stack):
    stack.log("zen4", "App/1")
    stack.log("zen4", "App/1.1")
    stack.log("zen3", "App/1", "pack", MAIN, merged_pull=PullRef("centre/stack", 8))
    bad = stack.log("zen4", "App/1", by="carol", replaces=True)
    stack.store.stack_log.add_rollback(replace(bad, action="rollback", requested_by="root"), bad)

    page = stack.text(re.search(r'href="([^"]*)">App-1', stack.text("/stack"))[1])

    undone, second, packed, first = map(words, page.partition("<tbody>")[2].split("<tr>")[1:])
    assert "rolled back brought back the one before" in undone and "root" in undone
    assert "undone since" in second and second.endswith("carol bob")
    assert packed.startswith("zen3") and "centre/stack@main, after #8 was merged" in packed
    assert f"build 1, at {'d' * 12} centre/stack#7" in first and "since" not in first
    assert 'href="/builds/1"' in page


def test_the_log_is_searched_and_paged_across_targets(stack):
    for number in range(60):
        stack.log(("zen3", "zen4")[number % 2], f"Lib/{number}")
        stack.log("zen4", f"App/{number}")

    first = stack.text("/stack/log?q=lib")

    found = re.findall(r'module=([^"]*)"', first + stack.text(following(first)))
    assert found == [f"Lib/{number}" for number in reversed(range(60))]


def test_metrics_count_listed_rows_and_a_node_type_that_is_gone_counts_nowhere(stack):
    stack.compare("zen5", {"App": "missing"}, at=1000)
    stack.has_node_types("zen3", "zen5")
    follow_ups = stack.store.follow_ups
    for build_id in 1, 2:
        follow_ups.add(FollowUp(build_id, Target("zen3", "default", "x"), Path(), Path(), ()))
    follow_ups.end(follow_ups.next()[0], "It failed.")
    app = create_app(stack.config, stack.store.directory)
    app.register_blueprint(metrics.blueprint(stack.config, stack.store))

    seen = {
        (e.name.removeprefix("eessi_bot_"), e.labels.get("target"), e.labels.get("state")): e.value
        for family in text_string_to_metric_families(app.test_client().get("/metrics").text)
        for e in family.samples
    }

    counts = [seen["stack_modules", "zen3", each] for each in ("installed", "missing", "outdated")]
    assert counts == [1, 1, 0]
    assert seen["stack_compared_timestamp_seconds", "zen5", None] == 1000
    assert seen["after_install_failed", None, None] == 1
    assert {target for _, target, _ in seen} == {None, "zen3", "zen5"}
    assert "zen4" not in stack.text("/stack")


def undone(*modules):
    return [Deploy("install", 1), *(Deploy("rollback", 2, module=each) for each in modules)]


@pytest.mark.parametrize(
    ("purpose", "result", "deploys", "badge"),
    [
        (Sync(installs=True), None, [Deploy("install", 1)], "running"),
        (Sync(installs=True), Result.FAILED, [Deploy("install", 1)], "failed"),
        (Sync(installs=True), Result.BUILT, [Deploy("install", 1)], "installed"),
        (None, Result.BUILT, [Deploy("pack", 1)], "packed"),
        (None, Result.BUILT, undone("App"), "partly rolled back"),
        (None, Result.BUILT, undone("App", "Lib"), "rolled back"),
        (
            None,
            Result.BUILT,
            [Deploy("install", 1, problem="Changed.", is_stale=True, is_rebuilt=True)],
            "superseded",
        ),
    ],
)
def test_a_badge_says_installed_only_if_all_is(tmp_path, purpose, result, deploys, badge):
    graph = GraphBench(tmp_path)
    graph.survey({"Lib": [], "App": ["Lib"]})
    graph.finish("Lib")
    graph.finish("App")
    with graph.store.builds.edit(graph.build.id) as build:
        build.purpose, build.deploys, build.is_running = purpose, deploys, True
        build.report = result and replace(build.report, ended_as=result, ended_at=time.time())
    client = create_app(lambda: graph.config, graph.store.directory).test_client()
    client.get(f"/?token={Access(graph.store.directory).token()}")

    for path in "/", "/builds/1":
        page = client.get(path).text
        assert re.findall(r'class="badge [^"]*">([^<]*)', page) == [badge]
        assert ("Build 1 (sync)" in page) == bool(purpose)
