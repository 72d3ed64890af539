"""Outages that last. A test skips the bot's waits, or moves its times back, in the store."""

from tests.support.site import FINISHED, WAITS_FOR_GO, visible_text

UNLESS_DOWN = '[[ -e $here/down && $* == {when} ]] && {{ echo "{words}" >&2; exit 1; }}; $real "$@"'


def hurry(site, table, until):
    def is_done():
        site.query(f"UPDATE {table} SET not_before = 0")
        return until()

    site.wait_until(is_done, f"the {table} to be tried again")


def test_a_build_waits_out_slurm_and_says_so(site):
    site.keep_jobs_queued()
    site.configure(profiling={"mode": "off"})
    for program in ("sbatch", "squeue"):
        site.wrap(program, UNLESS_DOWN.format(when="*", words="Unable to contact slurm controller"))
    (site.directory / "down").touch()
    pr = site.open_pr()
    pr.comment("bot: build", by="maintainer")
    site.wait_until(lambda: "gave no job id" in site.log, "sbatch to fail")

    site.query("UPDATE jobs SET data = json_set(data, '$.times.sbatch', 1)")
    hurry(site, "jobs", lambda: site.log.count("did not answer `squeue`") > 21)
    (site.directory / "down").unlink()
    hurry(site, "jobs", lambda: len(pr.bot_comments) == 2)

    notice, comment = pr.bot_comments
    assert visible_text(notice).startswith("⏳ Slurm does not answer.")
    assert [job["id"] for job in site.queue()] == [site.job_id(comment)]


def test_the_result_and_the_status_outlast_an_outage_and_a_refusal(site):
    site.github.permissions["statuses"] = "write"
    pr = site.open_pr({"work.sh": WAITS_FOR_GO})
    comment = site.running_build(pr, "bot: build profile:off")
    site.settle()
    site.github.fail_next("GET", r"/issues/comments/\d+$", status=503, times=8)
    site.github.fail_next("PATCH", "/comments/", status=403)
    site.github.fail_next("POST", "/statuses/", status=401, times=2)

    (site.job_dir(comment) / "go").touch()
    tries = set()

    def is_published():
        waiting = site.query("SELECT failed_tries FROM posts WHERE wanted > published")
        tries.update(count for (count,) in waiting)
        return FINISHED in comment.body and not waiting

    hurry(site, "posts", is_published)

    assert max(tries) < 9, "the outage used up tries that are meant for refusals"
    assert "success" in str(site.repo.statuses(pr.head_sha))


def test_a_report_waits_for_its_file_system(site):
    comment = site.running_build(site.open_pr({"work.sh": WAITS_FOR_GO}), "bot: build profile:off")
    site.settle()
    site.stop()
    (site.job_dir(comment) / "go").touch()
    site.wait_until(lambda: not site.queue(), "the job to end")
    (month,) = site.jobs_dir.glob("2*")
    away = month.rename(site.directory / "unmounted")

    site.start()
    site.wait_until(lambda: "can't be reached" in site.log, "the reporter to look")
    away.rename(month)
    hurry(site, "jobs", lambda: FINISHED in comment.body)

    assert "✅ **Built**" in comment.body


def test_a_report_waits_until_accounting_has_heard_of_the_start(site):
    forgets_node = r"""echo >>"$here/calls"
    (($(wc -l <"$here/calls") > 3)) && exec $real "$@"
    $real "$@" | sed 's/~n[12]^/~None assigned^/' """
    site.wrap("sacct", forgets_node)

    comment = site.build(site.open_pr(), "bot: build profile:off")

    assert "✅ **Built**" in comment.body


def test_a_command_waits_for_the_git_server(site):
    site.keep_jobs_queued()
    site.wrap("git", UNLESS_DOWN.format(when="*fetch*http*", words="returned error: 503"))
    (site.directory / "down").touch()
    pr = site.open_pr()

    pr.comment("bot: build", by="maintainer")
    hurry(site, "events", lambda: site.log.count("`git fetch` failed") > 3 or pr.bot_comments)
    (site.directory / "down").unlink()
    hurry(site, "events", lambda: pr.bot_comments)

    assert [job["id"] for job in site.queue()] == [site.job_id(pr.bot_comments[0])]


def test_a_bot_stops_when_another_host_has_taken_its_store(site):
    bot = site.spawn("job-manager")
    lease = site.jobs_dir / ".state" / "host"
    site.wait_until(lambda: "following jobs" in site.log, "the bot to start")

    def has_stopped():
        lease.write_text("login2\n")
        return bot.poll() is not None

    site._processes.clear()
    try:
        site.wait_until(has_stopped, "the bot to stop")
    finally:
        bot.kill()

    assert bot.wait() == 1
    assert "is in use on the host `login2`" in site.log
