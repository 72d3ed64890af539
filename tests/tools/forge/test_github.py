"""What github.com does, as far as it needs no running bot."""

import time
from types import SimpleNamespace

import pytest

from tests.support.github import GitHub
from tools.config.sections import GitHub as Settings
from tools.forge import pauses
from tools.forge.base import CredentialsError, FinalRefusalError, RateLimitError, Repository
from tools.forge.github.api import GitHubApi
from tools.forge.github.polling import GitHubPolling
from tools.model import PullRef
from tools.store.store import Store

COMMENTS = "/issues/1/comments"


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path) as github:
        for name in "centre/stack", "other/stack":
            github.create_repo(name, {"README.md": "A stack.\n"}, private=True).open_issue()
        yield github


def api_of(github, notes=None, **keys):
    keys = {"app_id": str(github.app_id), "private_key": github.private_key_path} | keys
    settings = Settings(api_url=github.api_url, **keys)
    return GitHubApi(lambda: settings, notes)


def post(api, repo="centre/stack"):
    return api.in_repo(repo, "POST", COMMENTS, {"body": "Hello."})


def test_a_new_token_is_waited_for_and_not_replaced(github):
    github.token_lag_s, api = 2, api_of(github)
    post(api)
    github.expire_tokens()
    post(api)

    assert sum(each.path.endswith("/access_tokens") for each in github.requests) == 2
    assert len(github.repos["centre/stack"].issues[1].comments) == 2
    assert {each.version for each in github.requests} == {"2022-11-28"}


@pytest.mark.parametrize("skew_s", [7200, 200, -7200])
def test_a_wrong_clock_is_corrected_once(github, skew_s):
    github.skew_s, api = skew_s, api_of(github)
    post(api), post(api)

    assert [each.status for each in github.requests] == [401, 200, 201, 201, 201]


def test_a_wrong_app_id_is_not_taken_for_a_wrong_clock(github):
    github.skew_s = 7200
    with pytest.raises(CredentialsError, match="Check `app_id`"):
        post(api_of(github, app_id="1"))
    assert len(github.requests) == 2


def test_a_pause_is_shared_grows_and_is_for_one_installation(github, tmp_path, monkeypatch):
    clock = SimpleNamespace(now=time.time())
    fake = SimpleNamespace(time=lambda: clock.now, strftime=time.strftime, gmtime=time.gmtime)
    monkeypatch.setattr(pauses, "time", fake)
    api, of_another_process = (api_of(github, Store(tmp_path).repositories) for _ in range(2))

    def wait_s(api):
        with pytest.raises(RateLimitError) as limit:
            post(api)
        return round(limit.value.retry_after_s)

    github.limits["centre"], waits = (time.time() + 1000, {}), []
    for _ in range(3):
        waits.append(wait_s(api))
        assert wait_s(of_another_process) == waits[-1]
        post(api, "other/stack")
        clock.now += waits[-1] + 1
    assert waits == [60, 120, 240]
    assert sum(each.status == 403 for each in github.requests) == 3

    github.limits.clear()
    post(api)
    github.fail_next(
        "POST", COMMENTS, errors=[{"code": "x", "message": "was submitted too quickly"}]
    )
    assert wait_s(api) == 60


@pytest.mark.parametrize("kind", ["RATE_LIMIT", "RATE_LIMITED"])
def test_the_limit_of_graphql_is_known_by_both_its_names(github, kind):
    github.graphql_error = kind
    with pytest.raises(RateLimitError):
        GitHubPolling(api_of(github)).was_edited("centre/stack", "N_1")


def test_a_label_that_was_removed_does_not_count_when_another_is_given_its_name(github):
    pr = github.repos["centre/stack"].open_pr({"a.txt": "A.\n"})
    polling, ref = GitHubPolling(api_of(github)), PullRef("centre/stack", pr.number)
    pr.label("bot:deploy", by="maintainer")
    assert polling.last_labelling(ref, "bot:deploy").actor == "maintainer"

    pr.unlabel("bot:deploy", by="maintainer")
    pr.label("urgent", by="contributor")
    pr.labels = ["bot:deploy"]  # a rename leaves the events as they are

    assert polling.last_labelling(ref, "bot:deploy") is None


def test_a_422_shows_its_reason(github):
    with pytest.raises(FinalRefusalError, match=r"Validation Failed \(Body cannot be blank\)"):
        api_of(github).in_repo("centre/stack", "POST", COMMENTS, {"body": " "})


@pytest.mark.parametrize("name", ["centre/software", "other/software"])
def test_a_write_follows_a_repository_whose_new_name_is_not_known_yet(github, name):
    api, repo = api_of(github), github.repos["centre/stack"]
    post(api)
    github.create_repo("centre/more", {"README.md": "The installation stays.\n"})
    repo.rename(name)
    post(api)

    assert len(api.in_repo("centre/stack", "GET", COMMENTS)) == 2


def test_a_new_repository_with_a_name_that_was_left_is_another(tmp_path):
    known = Store(tmp_path).repositories
    assert known.key_of(Repository(1, "a/old")) == known.key_of(Repository(1, "b/new")) == "a/old"
    assert known.key_of(Repository(2, "a/old")) == "a/old~2"
    assert list(map(known.present_name, ["a/old", "a/old~2"])) == ["b/new", "a/old"]
