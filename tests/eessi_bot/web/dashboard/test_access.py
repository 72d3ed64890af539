"""Only those who have had the link see anything."""

import os
import time

import pytest

from eessi_bot.commands.dashboard import _prints_to_journal
from eessi_bot.web.dashboard.access import Access


@pytest.fixture
def stranger(dashboard):
    return dashboard.app.test_client()


def test_no_page_or_error_tells_a_stranger_anything(dashboard, stranger):
    dashboard.add(repo="centre/secret").files.output.write_text("secret\n")
    dashboard.store.pause.begin("A secret reason")
    rules = [rule for rule in dashboard.app.url_map.iter_rules() if rule.endpoint != "static"]
    paths = [rule.build({"build_id": 1, "number": 0, "job_id": "1001"}, False)[1] for rule in rules]

    for path in (*paths, "/nothing", "/static/nothing", "/?token=", "/?token=wrong", "/?token=é"):
        answer = stranger.get(path)
        assert (answer.status_code, "secret" in answer.text) == (403, False), path
        assert "eessi-bot dashboard" in answer.text
    error = stranger.get("/static/style.css", headers={"Range": "bytes=999999-"})
    assert (error.status_code, "secret" in error.text) == (416, False)
    with stranger.get("/static/style.css") as style:
        assert style.status_code == 200


def test_the_token_becomes_a_cookie_and_leaves_the_address(dashboard, stranger):
    answer = stranger.get(f"/efficiency?node=zen4&token={dashboard.token}")

    assert (answer.status_code, answer.location) == (303, "/efficiency?node=zen4")
    assert dashboard.token not in f"{answer.headers}{answer.text}"
    assert "HttpOnly; Path=/; SameSite=Lax" in answer.headers["Set-Cookie"]
    assert stranger.get("/").status_code == 200


def test_a_cookie_ends_after_a_day_and_is_no_token(dashboard, stranger, monkeypatch):
    cookie = stranger.get(f"/?token={dashboard.token}").headers["Set-Cookie"].partition(";")[0]
    assert stranger.get(f"/?token={cookie.partition('=')[2]}").status_code == 403
    keeper, later = dashboard.app.test_client(use_cookies=False), time.time() + 86500
    assert keeper.get("/", headers={"Cookie": cookie}).status_code == 200

    monkeypatch.setattr(time, "time", lambda: later)

    assert keeper.get("/", headers={"Cookie": cookie}).status_code == 403


@pytest.mark.parametrize(
    "spoil",
    [lambda path: path.unlink(), lambda path: path.chmod(0o640), lambda path: path.write_text("")],
)
def test_a_secret_that_is_deleted_readable_or_empty_is_replaced(dashboard, spoil):
    path = dashboard.store.directory / "dashboard-token"

    spoil(path)

    for old in ("/?token=", f"/?token={dashboard.token}", "/"):
        assert dashboard.client.get(old).status_code == 403
    assert path.stat().st_mode & 0o777 == 0o600
    assert dashboard.client.get(f"/?token={path.read_text().strip()}").status_code == 303


def test_two_bots_on_one_host_keep_their_cookies_apart(dashboard, stranger, tmp_path):
    (tmp_path / "other").mkdir()
    other = type(dashboard)(tmp_path / "other")
    answers = (each.client.get(f"/?token={each.token}") for each in (dashboard, other))

    assert len({each.headers["Set-Cookie"].partition("=")[0] for each in answers}) == 2
    assert stranger.get(f"/?token={other.token}").status_code == 403


def test_behind_a_proxy_the_links_and_the_cookie_stay_under_its_path(dashboard):
    proxied = {"X-Forwarded-Prefix": "/bot", "X-Forwarded-Proto": "https"}

    answer = dashboard.client.get(f"/?token={dashboard.token}", headers=proxied)

    assert answer.location == "/bot/"
    assert "Secure; HttpOnly; Path=/bot;" in answer.headers["Set-Cookie"]
    assert 'href="/bot/efficiency"' in dashboard.client.get("/", headers=proxied).text


def test_a_site_with_its_own_login_needs_no_secret(dashboard, stranger):
    (dashboard.store.directory / "dashboard-token").unlink()
    with dashboard.config_path.open("a") as file:
        file.write("[dashboard]\nrequire_token = false\n")

    assert stranger.get("/").status_code == 200
    assert not (dashboard.store.directory / "dashboard-token").exists()


def test_without_a_place_for_the_secret_nobody_gets_in(dashboard, monkeypatch):
    (dashboard.store.directory / "dashboard-token").unlink()
    monkeypatch.setattr(Access, "_make", lambda _: os.close(-1))

    answer = dashboard.client.get("/")

    assert (answer.status_code, answer.text) == (503, "Nothing to show")


def test_the_link_is_kept_out_of_the_journal_but_not_out_of_a_terminal(monkeypatch, tmp_path):
    with (tmp_path / "out").open("w") as output:
        status = os.fstat(output.fileno())
        monkeypatch.setattr("sys.stdout", output)
        monkeypatch.setenv("JOURNAL_STREAM", f"{status.st_dev}:{status.st_ino}")
        assert _prints_to_journal()
        monkeypatch.setenv("JOURNAL_STREAM", "0:0")
        assert not _prints_to_journal()
