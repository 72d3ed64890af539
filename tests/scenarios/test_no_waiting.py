"""No pull request waits for another. Each obstacle here lasts until the test has ended."""

from tests.support.site import hook, visible_text

HANGS = "[[ $* != *refs/pull/1/* || ! -e $here/hang ]] || { touch $here/hangs; HANG; }"
# It keeps talking, so that the bot does not give up on it.
HANG = "while echo -n . >&2; do sleep 0.5; done"


def test_a_hanging_fetch_holds_up_neither_another_pull_request_nor_a_cancel(site):
    site.keep_jobs_queued()
    site.wrap("git", f'{HANGS.replace("HANG", HANG)}; exec $real "$@"')
    stuck, other = site.open_pr(), site.open_pr()
    site.say(stuck, "bot: build")
    (site.directory / "hang").touch()
    stuck.comment("bot: build", by="maintainer")
    site.wait_until((site.directory / "hangs").exists, "the fetch to hang")

    other.comment("bot: build", by="maintainer")
    stuck.comment("bot: cancel", by="maintainer")

    site.wait_until(lambda: site.job_comments(other), "the other pull request's job")
    site.wait_for(stuck.bot_comments[0], "**Cancelled**")
    site.wait_until(lambda: stuck.bot_comments[1:], "the cancel's answer")
    assert "It will start no job." in visible_text(stuck.bot_comments[1])
    assert [job["id"] for job in site.queue()] == [site.job_id(other.bot_comments[0])]


def test_a_hanging_hook_holds_up_no_other_pull_request(site):
    site.keep_jobs_queued()
    site.configure(buildenv={"allow_update_submit_opts": "true", "submit_opts_timeout": 3000})
    hanging = hook("open('hangs', 'w') and __import__('time').sleep(3000)")
    stuck = [site.open_pr(hanging) for _ in range(5)]
    for pr in stuck:
        pr.comment("bot: build", by="maintainer")
    site.wait_until(lambda: len([*site.jobs_dir.rglob("hangs")]) == 5, "the hooks to hang")

    other = site.open_pr()
    other.comment("bot: build", by="maintainer")

    site.wait_until(lambda: site.job_comments(other), "the other pull request's job")
    assert len(site.queue()) == 1
