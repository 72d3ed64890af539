import threading
import time
from urllib.parse import quote

import pytest
from werkzeug.serving import make_server

from tests.support.browser import browser
from tools.forge.events import Commented
from tools.model import (
    BranchRef,
    Cause,
    EasyconfigUsage,
    Excerpt,
    FinalReport,
    JobState,
    Posted,
    PullRef,
    StoppedAt,
)
from tools.slurm.options import Option
from tools.slurm.record import JobRecord

# With a word that is wider than a phone.
MARKUP = "\"'></pre><img class=injected src=x onerror=alert(1)><script>alert(2)</script>" + "W" * 70


@pytest.fixture(scope="module")
def chromium():
    with browser() as chromium:
        yield chromium


@pytest.fixture
def url(dashboard):
    usage = JobRecord("1", end=int(time.time()), elapsed_s=60, cpus=4, cpu_used_s=90)
    job = dashboard.add(
        branch=MARKUP,
        node=MARKUP,
        easyconfigs=[MARKUP],
        warnings=[f"`{MARKUP}` {MARKUP}"],
        options=[Option("comment", MARKUP, "the hook", MARKUP)],
        comment=Posted(1, "javascript:alert(3)"),
        report=FinalReport(
            "FAILURE",
            usage=usage,
            stopped_at=StoppedAt(MARKUP, MARKUP),
            causes=(Cause("", None, "", (Excerpt("Output", MARKUP),)),),
            description=f"{MARKUP} &lt;img class=injected&gt;",
            easyconfigs=(EasyconfigUsage(MARKUP, 60, 1, None, "failed", MARKUP),),
        ),
    )
    job.files.output.write_text(MARKUP)
    dashboard.add(state=JobState.QUEUED, report=None, easyconfigs=["zlib-1.3.eb"])
    dashboard.store.inbox.add("a", Commented(PullRef("centre/stack", 7), "alice", 1, MARKUP, 0))
    dashboard.store.inbox.set_aside(dashboard.store.inbox.find("a"), MARKUP)
    nodes = [f"a-node-type-{number}" for number in range(14)]
    dashboard.has_node_types(*nodes)
    branch = BranchRef("centre/stack", MARKUP)
    for node in nodes:
        zlib = "missing" if node == nodes[3] else "installed"
        dashboard.compare(node, {MARKUP: ("outdated", MARKUP, True), "zlib": zlib}, branch)
    dashboard.compare(nodes[0], {})
    dashboard.log(nodes[0], MARKUP, origin=branch, by=MARKUP)
    dashboard.log(nodes[0], "zlib/1")
    server = make_server("127.0.0.1", 0, dashboard.app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    yield f"http://127.0.0.1:{server.port}"
    server.shutdown()


def test_markup_stays_text_and_every_page_fits_a_phone(chromium, dashboard, url):
    page, complaints = chromium.page(f"{url}/?token={dashboard.token}", width=320), []
    page.on("console", lambda message: complaints.append(message.text))
    for path in (
        *("/", "/stack", "/stack/log", f"/stack/log?module={quote(MARKUP)}"),
        *("/efficiency", "/events", "/builds/1/jobs/0", "/builds/1"),
    ):
        page.goto(url + path)
        assert MARKUP in page.inner_text("main")
        assert page.locator(".injected, script, [href^=javascript]").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, path
    for place in (".facts", "#log", "#easyconfigs"):
        assert MARKUP[:99] in page.inner_text(place)
    page.set_viewport_size({"width": 920, "height": 600})
    for path in ("/efficiency", "/stack", "/stack/log"):
        page.goto(url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 920, path
    assert chromium.dialogs == chromium.outside_requests == []
    assert [each for each in complaints if "Content Security Policy" in each] == []


def test_a_build_is_found_and_opened_by_keyboard_without_scripts(chromium, dashboard, url):
    page = chromium.page(url, java_script_enabled=False)
    assert "This dashboard is private" in page.inner_text("h1")
    page.keyboard.type(f"{dashboard.token}\n")
    page.wait_for_selector(".builds")
    assert page.url == f"{url}/"

    def tab_to(selector):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus-visible").count():
                return
        pytest.fail(f"The keyboard does not reach {selector}")

    tab_to(".skip")
    page.keyboard.press("Enter")
    tab_to("[name=q]")
    page.keyboard.type("zlib\n")
    page.wait_for_url("**/?q=zlib*")
    tab_to(".builds th a")
    page.keyboard.press("Enter")
    page.wait_for_url("**/builds/2")
    assert "Waiting for a node" in page.inner_text("main")


def test_a_phone_names_the_targets_with_a_gap_and_leads_to_the_history(chromium, dashboard, url):
    page = chromium.page(f"{url}/?token={dashboard.token}", width=320, java_script_enabled=False)
    page.click("nav >> text=Stack")
    page.fill("[name=q]", "zlib")
    page.keyboard.press("Enter")
    page.wait_for_url("**/stack?q=zlib*")

    shown = " ".join(page.inner_text(".matrix tbody").split())
    assert shown == "zlib-1 ✕ missing on a-node-type-3 ✓ installed on 13 of 14"
    page.set_viewport_size({"width": 1280, "height": 600})
    assert page.locator(".matrix td:visible b").all_inner_texts() == [*"✓✓✓✕", *"✓" * 10]
    page.click(".matrix tbody th a")
    assert "centre/stack#7" in page.inner_text("#history")
