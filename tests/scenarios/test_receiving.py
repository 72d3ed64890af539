import hashlib
import hmac
import http.client
import json
from urllib.parse import urlsplit

import requests


def post(site, body, secret=None, event="issue_comment", delivery="a-1"):
    key = (secret or site.github.webhook_secret).encode()
    headers = {
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": delivery,
        "X-Hub-Signature-256": "sha256=" + hmac.new(key, body, hashlib.sha256).hexdigest(),
    }
    return requests.post(site.url, data=body, headers=headers, timeout=30)


def test_only_signed_and_well_formed_webhooks_are_stored(site):
    site.start()
    site.github.webhook_url = None
    site.open_pr().comment("bot: help", by="maintainer")
    body = site.github.deliveries[-1].body
    sha1 = "sha1=" + hmac.new(site.github.webhook_secret.encode(), body, hashlib.sha1).hexdigest()
    escaping = json.loads(body)
    escaping["repository"]["full_name"] = "centre/.."

    assert post(site, body, secret="guessed").status_code == 401
    assert requests.post(site.url, body, headers={"X-Hub-Signature": sha1}).status_code == 401
    for malformed in (
        b"{",
        b"[]",
        b"\xff",
        b'{"action": "created"}',
        json.dumps(escaping).encode(),
    ):
        assert post(site, malformed).status_code == 400
    assert post(site, body, delivery="../../x").status_code == 400
    assert post(site, b'{"zen": "Hello"}', event="ping").status_code == 200
    assert site.query("SELECT * FROM events") == []

    assert post(site, body).status_code == 200
    assert site.query("SELECT kind FROM events") == [("commented",)]
    assert requests.get(site.url + "healthz").text == "ok\n"


def test_a_body_above_25_mb_is_refused_before_it_is_read(site):
    connection = http.client.HTTPConnection(urlsplit(site.start().url).netloc, timeout=30)
    connection.putrequest("POST", "/")
    connection.putheader("Content-Length", str(25 * 2**20 + 1))
    connection.endheaders()

    assert connection.getresponse().status == 413
    connection.close()


def test_the_bot_does_not_start_without_a_secret_or_beside_another(site):
    site.start()
    second = site.run("serve", "--port", "0", "--host", "127.0.0.1")
    del site.env["GITHUB_APP_SECRET_TOKEN"]
    without = site.run("serve", "--port", "0", "--host", "127.0.0.1")

    assert (second.returncode, without.returncode) == (1, 1)
    assert "Another event-handler" in second.stderr
    assert without.stderr.startswith("eessi-bot: `GITHUB_APP_SECRET_TOKEN` is not set")


def test_a_command_is_answered_first_and_survives_github_being_down_and_a_crash(site):
    site.keep_jobs_queued()
    pr = site.open_pr()
    site.github.fail_next("GET", "/pulls/1$", status=503, times=2)

    pr.comment("bot: build", by="maintainer")
    delivery = site.github.deliveries[-1]
    assert delivery.status == 200
    assert site.queue() == []
    site.restart()
    site.github.redeliver(delivery)
    site.settle()

    assert len(site.queue()) == len(pr.bot_comments) == 1


def test_a_comment_whose_answer_was_lost_is_not_posted_twice(site):
    site.keep_jobs_queued()
    pr = site.open_pr()
    site.github.fail_next("POST", "/issues/1/comments$", status=502, times=2, after_effect=True)

    site.say(pr, "bot: build\nbot: help")

    assert len(pr.bot_comments) == 2


def test_a_submission_whose_answer_was_lost_is_found_not_repeated(site):
    site.keep_jobs_queued()
    site.wrap("sbatch", '$real "$@" >/dev/null; echo "Socket timed out on send/recv" >&2; exit 1')
    pr = site.open_pr()

    site.say(pr, "bot: build")

    (job,) = site.queue()
    assert job["id"] == site.job_id(pr.bot_comments[0])
    assert job["reason"] != "JobHeldUser"


def test_an_expired_token_is_renewed(site):
    pr = site.open_pr()
    site.say(pr, "bot: help")
    site.github.expire_tokens()

    assert "`bot: help`" in site.reply_to(pr, "bot: help")


def test_a_job_inherits_no_secret(site):
    site.env |= {"GITHUB_TOKEN": "secret-1", "AWS_SECRET_ACCESS_KEY": "secret-2", "KEPT": "yes"}

    comment = site.build(site.open_pr({"work.sh": "env >environment"}))

    environment = (site.job_dir(comment) / "environment").read_text()
    assert "KEPT=yes" in environment
    assert not any(each in environment for each in ("=secret-", site.github.webhook_secret))


def test_only_permitted_people_build(site):
    site.configure(
        bot_control={"command_permission": "maintainer guest"},
        buildenv={"build_permission": "maintainer"},
    )
    pr = site.open_pr()

    assert site.reply_to(pr, "bot: build", by="guest") == (
        "`guest` may not start or stop builds here. Ask a maintainer to send the command."
    )
    assert site.reply_to(pr, "bot: build", by="maintainer2") == (
        "`maintainer2` may not send commands to `eessi-bot`. Ask a maintainer to send it."
    )
    site.say(pr, "bot: build", by="maintainer2")
    pr.comment("bot: build", by="other[bot]", is_bot=True)
    pr.comment("Looks good.", by="maintainer").edit("bot: build", by="maintainer")
    site.say(site.repo.open_issue(), "bot: build")

    assert len(pr.bot_comments) == 2
    assert site.query("SELECT * FROM builds") == []
