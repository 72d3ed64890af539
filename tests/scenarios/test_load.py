"""Many jobs at once. How fast it goes is for benchmarks/bot_speed.py to say."""

import time
from types import SimpleNamespace

from tasks.bot import Bot
from tasks.jobs.watch import Watcher
from tasks.posts.publish import Publisher
from tests.support.records import add_build, finish
from tools.config.load import ConfigFile
from tools.forge import pace
from tools.forge.local import LocalBranch
from tools.model import FinalReport, JobRef, JobState, PullRef, Times
from tools.scheduler.slurm import Slurm
from tools.store.outbox import Urgency
from tools.store.store import Store


def bot_with_jobs(site, count, forge=None):
    config = ConfigFile(site.config_path)
    bot = Bot(
        config, Store(site.directory / f"store-{count}"), forge, Slurm(lambda: config().slurm)
    )
    with bot.store.transaction():
        for number in range(count):
            add_build(
                *(bot.store, site.directory, PullRef("o/r", 1 + number // 14)),
                ref=JobRef(str(10**6 + number), site.directory / str(number)),
                times=Times(sbatch=time.time(), queued=time.time()),
            )
    return bot


def test_a_poll_of_2000_jobs_makes_no_more_calls_than_one_of_10(site, monkeypatch):
    for program in ("squeue", "sacct", "scontrol", "sinfo"):
        site.wrap(program, f'echo {program} >>"$here/calls"; exec $real "$@"')
    monkeypatch.setenv("PATH", site.env["PATH"])

    for count in (10, 2000):
        (site.directory / "calls").write_text("")
        Watcher(bot_with_jobs(site, count)).poll()
        assert (site.directory / "calls").read_text().split() == ["squeue", "sacct"]


def test_comments_stay_within_githubs_limits_and_results_go_first(site, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(pace, "time", SimpleNamespace(time=lambda: clock.now))
    repository = site.github.create_repo("centre/stack", {"a": "b"})
    site.slurm.run("git", "clone", "-q", repository.clone_url, site.directory / "clone")
    forge = LocalBranch(site.directory / "clone", None, site.directory)
    bot = bot_with_jobs(site, 700, forge)
    with bot.store.transaction():
        for job in bot.store.jobs.in_states(JobState.QUEUED)[-100:]:
            with bot.store.jobs.edit(job.id) as job:
                job.state = JobState.ENDED
            finish(bot.store, job, FinalReport("SUCCESS"))
        for build in map(bot.store.builds.get, range(1, 701)):
            bot.show(build, Urgency.NEWS if build.is_open else Urgency.RESULT)
    publisher, written_at = Publisher(bot, pace.Pace()), []

    while bot.store.outbox.waiting():
        if publisher.step():
            written_at.append(clock.now)
        else:
            # Larger steps while it waits for the next hour.
            clock.now += max(0.7, (clock.now - written_at[-1]) / 10)

    def most_within(seconds):
        return max(sum(at <= other < at + seconds for other in written_at) for at in written_at)

    assert len(written_at) == 700
    assert most_within(60) <= 80
    assert most_within(3600) <= 500
    assert all("**Built**" in each.body for each in forge.comments(forge.ref)[:100])
