import html
import re
from dataclasses import replace
from urllib.parse import urlencode

import pytest

from eessi_bot.web.dashboard.app import create_app
from tests.support.records import finish
from tools.common.errors import BotError
from tools.forge.events import Closed, Commented
from tools.model import (
    Cause,
    EasyconfigUsage,
    Estimate,
    Excerpt,
    Expected,
    FinalReport,
    JobState,
    Problem,
    PullRef,
    Times,
    Work,
)
from tools.slurm.ending import Ending
from tools.slurm.record import JobRecord
from tools.store import overview
from tools.store.inbox import Outcome
from tools.store.locks import RoleLock
from tools.store.outbox import Reply
from tools.store.overview import Overview

PNG = b"\x89PNG\r\n\x1a\n and a picture"
TOKEN = "ghp_" + "x1" * 18


def listed(page):
    return [int(each) for each in re.findall(r'href="/builds/(\d+)"', page)]


def older(page):
    link = re.search(r'href="([^"]+)" rel="next"', page)
    return link and html.unescape(link[1])


def test_a_build_moves_from_the_queue_to_the_recent_ones(dashboard):
    dashboard.add(state=JobState.QUEUED, report=None)
    dashboard.add()
    queue, recent = dashboard.text("/").split('id="recent"')
    assert (listed(queue), listed(recent)) == ([1], [2])
    assert "1 waiting" in queue

    with dashboard.store.jobs.edit(1) as job:
        job.state = JobState.ENDED
    finish(dashboard.store, job, FinalReport("FAILURE", Ending.OUT_OF_MEMORY))

    queue, recent = dashboard.text("/").split('id="recent"')
    assert (listed(queue), listed(recent)) == ([], [2, 1])
    assert "Out of memory" in recent


def test_a_pause_is_shown(dashboard):
    assert "paused" not in dashboard.text("/")
    dashboard.store.pause.begin("new disks")
    assert "UTC: new disks." in dashboard.text("/")


def test_filters_narrow_the_list(dashboard):
    dashboard.add(easyconfigs=["GROMACS-2024.eb"], branch="2025.06")
    dashboard.add(easyconfigs=["GROMACS-2023.eb"], report=FinalReport("FAILURE"), node="grace")
    dashboard.add(repo="centre/other", pr=8, report=FinalReport("FAILURE", Ending.CANCELLED))
    dashboard.add(
        state=JobState.NOT_SUBMITTED, report=None, ref=None, problem=Problem("No such partition.")
    )
    expected = {
        "q=gromacs": [2, 1],
        "q=gromacs+2025.06": [1],
        "q=1003": [3],
        "q=%25": [],
        "q='--": [],
        "state=failed": [2],
        "state=cancelled": [3],
        "state=not+submitted": [4],
        "node=grace&state=built": [],
        "repo=centre/other": [3],
        "pr=%237&node=zen4": [4, 1],
    }
    assert {query: listed(dashboard.text(f"/?{query}")) for query in expected} == expected
    assert "No such partition." in dashboard.text("/builds/4")


def test_pages_keep_the_filter_and_do_not_shift_when_builds_arrive(dashboard, monkeypatch):
    monkeypatch.setattr(overview, "_SEARCHED_AT_ONCE", 7)
    with dashboard.store.transaction():
        for number in range(220):
            dashboard.add(pr=1 + number % 2)
    seen, link = [], "/?pr=1"
    while link:
        page = dashboard.text(link)
        seen.append(listed(page))
        link = older(page)
        dashboard.add(pr=1)
    assert [len(page) for page in seen] == [50, 50, 10]
    assert [each for page in seen for each in page] == list(range(219, 0, -2))


def test_a_long_queue_leads_to_the_whole_of_it(dashboard):
    for _ in range(20):
        dashboard.add(state=JobState.RUNNING, report=None)
    page = dashboard.text("/")
    assert len(listed(page)) == 15
    assert len(listed(dashboard.text(re.search(r'"([^"]+)">The whole queue', page)[1]))) == 20


def test_mistaken_addresses_are_explained(dashboard):
    for path in ("/?pr=x", "/?before=" + "9" * 30, "/?state=x", "/efficiency?period=x"):
        response = dashboard.client.get(path)
        assert (response.status_code, "should be" in response.text) == (400, True)
    for path in ("/builds/1", "/builds/1/plot.png", "/builds/" + "9" * 30):
        assert dashboard.client.get(path).status_code == 404


def test_it_only_reads_and_only_as_localhost(dashboard):
    def status(host, client=dashboard.client):
        link = f"/events?token={dashboard.token}"
        return client.get(link, base_url=f"http://{host}", follow_redirects=True).status_code

    assert {status(host) for host in ("localhost:8080", "127.0.0.1", "[::1]:1")} == {200}
    assert {status(host) for host in ("example.org", "127.0.0.1.example.org")} == {421}
    opened = create_app(dashboard.config, dashboard.store.directory, None).test_client()
    assert status("example.org", opened) == 200
    for method in ("POST", "PUT", "DELETE", "OPTIONS"):
        response = dashboard.client.open("/", method=method)
        assert response.status_code == 405
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    with Overview(dashboard.store.directory) as store, pytest.raises(BotError, match="readonly"):
        store.query("DELETE FROM builds")


def test_it_answers_while_the_bot_is_in_a_transaction(dashboard):
    dashboard.add()
    with dashboard.store.transaction():
        dashboard.add()
        assert listed(dashboard.text("/")) == [1]


def test_a_store_of_another_format_is_named(dashboard):
    dashboard.store.database.execute("PRAGMA user_version = 99")
    response = dashboard.client.get("/")
    assert (response.status_code, "(format 99)" in response.text) == (503, True)


def test_the_plot_is_only_ever_the_builds_own_picture(dashboard):
    own, linked, other = dashboard.add(), dashboard.add(), dashboard.add()
    for job in own, linked, other:
        with dashboard.store.builds.edit(job.build_id) as build:
            build.report = replace(build.report, charts="some")
    own.files.plot.write_bytes(PNG)
    linked.files.plot.symlink_to(own.files.plot)
    other.files.plot.write_text("<svg></svg>")

    response = dashboard.client.get("/builds/1/plot.png")
    assert (response.data, response.mimetype) == (PNG, "image/png")
    assert "plot.png" in dashboard.text("/builds/1")
    for number in (2, 3):
        assert dashboard.client.get(f"/builds/{number}/plot.png").status_code == 404
        assert "plot.png" not in dashboard.text(f"/builds/{number}")


def test_the_log_is_bounded_scrubbed_and_can_be_kept_private(dashboard):
    job = dashboard.add(
        report=FinalReport(
            "FAILURE", causes=(Cause("", None, "", (Excerpt("Output", "no rule"),)),)
        )
    )
    lines = "".join(f"line {number}\n" for number in range(50_000))
    job.files.output.write_text(f"{lines}{'y' * 9000}\n1 %\r\x1b[1mdone\x1b[0m {TOKEN}\n")
    page = dashboard.text("/builds/1")
    shown = re.search(r'id="log">(.*?)</pre>', page, re.DOTALL)[1].split("\n")
    assert (len(shown), max(map(len, shown)), shown[-1]) == (100, 400, "done [hidden]")
    assert "no rule" in page

    dashboard.add().files.output.symlink_to(dashboard.config_path)
    assert "private_key" not in dashboard.text("/builds/2")

    with dashboard.config_path.open("a") as file:
        file.write("[reports]\nlog_excerpts = no\n")
    page = dashboard.text("/builds/1")
    assert "line 49999" not in page
    assert "no rule" not in page


def test_the_time_line_has_the_words_of_a_description(dashboard):
    description = "<details><summary><b>SUCCESS</b></summary>one<br/>&lt;two&gt;</details>"
    dashboard.add(
        created_at=100,
        times=Times(ended=190),
        report=FinalReport("SUCCESS", description=description),
    )
    page = dashboard.text("/builds/1")
    assert "1 min 30 s later" in page
    assert "<summary>SUCCESS</summary>" in page
    assert "<div>&lt;two&gt;</div>" in page


def test_events_that_failed_are_listed_with_the_reason(dashboard):
    inbox, pr = dashboard.store.inbox, PullRef("centre/stack", 7)
    inbox.add("a", Commented(pr, "alice", 1, "bot: build", 0))
    for name in "bcd":
        inbox.add(name, Closed(pr, "bob"))
    inbox.set_aside(inbox.find("a"), f"The fetch with {TOKEN} failed.")
    inbox.postpone(inbox.find("b"), 60, "The forge is down.")
    inbox.postpone(inbox.find("c"), 60, "A passing trouble.")
    inbox.mark_done(inbox.find("c"))

    page = dashboard.text("/events")
    reasons = re.findall(r'class="reason">(.*)</p>', page)
    assert reasons == ["The forge is down.", "The fetch with [hidden] failed."]
    assert "try 2 is due" in page
    assert "1 failed event<" in dashboard.text("/")

    dashboard.store.database.execute("UPDATE events SET data = '{}'")
    assert "The fetch with" in dashboard.text("/events")


def test_a_search_takes_what_people_paste(dashboard):
    graph = Estimate((Expected("zlib-1.3.eb"),))
    dashboard.add(pr=2, work=Work(estimate=graph))
    dashboard.add(pr=21, report=FinalReport("FAILURE", Ending.OUT_OF_MEMORY))
    expected = {"#2": [1], "Job 1002": [2], "job 100": [], "zlib": [1], "Out of memory": [2]}
    expected |= {"a" * 40: [2, 1], "x86_64-generic": [2, 1], "centre/stack#21": [2]}

    assert {q: listed(dashboard.text(f"/?{urlencode({'q': q})}")) for q in expected} == expected
    assert dashboard.client.get("/jobs/1002").location == "/builds/2"
    assert dashboard.client.get("/jobs/100").status_code == 404


def test_a_bot_that_is_down_is_shown_with_the_jobs_that_ended_meanwhile(dashboard):
    job = dashboard.add(state=JobState.RUNNING, report=None)
    job.files.done.write_text("0")
    job.files.output.write_text(f"first {TOKEN}\n" + "more\n" * 500)
    assert "The bot is not running" in dashboard.text("/efficiency")
    assert ">ended</span>" in dashboard.text("/")
    assert "first [hidden]\nmore" in dashboard.text("/builds/1/log")

    dashboard.store.lease.renew()
    for role in "event-handler", "job-manager":
        RoleLock(dashboard.store.directory, role).take()
    assert "not running" not in dashboard.text("/")


def test_refused_commands_and_posts_that_fail_are_listed(dashboard):
    store, pr = dashboard.store, PullRef("centre/stack", 7)
    store.inbox.add("d", Commented(pr, "bob", 55, "Hello\nbot: biuld", 1))
    store.inbox.record_outcome(
        store.inbox.find("d"), 2, Outcome("refused", "No &#96;such&#96; one")
    )
    store.outbox.once("key", Reply(pr, "An answer"))
    store.outbox.postpone(store.outbox.next_due(), 60, "The conversation is locked.")

    page = dashboard.text("/events")

    assert "<code>bot: biuld</code>" in page
    assert "No <code>such</code> one" in page
    assert "https://github.com/centre/stack/pull/7#issuecomment-55" in page
    assert "The conversation is locked." in page


def test_software_is_ranked_by_what_it_wastes(dashboard):
    used = [
        EasyconfigUsage(f"{name}-1.eb", 3600, cores, 2**30, "completed", "")
        for name, cores in [("Busy", 7.5), ("Idle", 1)]
    ]
    usage = JobRecord("1", elapsed_s=7200, cpus=8, cpu_used_s=8.5 * 3600)
    dashboard.add(report=FinalReport("SUCCESS", usage=usage, easyconfigs=tuple(used)))

    page = dashboard.text("/efficiency").partition("wastes the most")[2]

    assert re.findall(r'"row">(\w+)|Idle core-h">([\d.]+)', page)[:4] == [
        *(("Idle", ""), ("", "7"), ("Busy", ""), ("", "0.5"))
    ]
