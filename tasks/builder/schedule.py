"""Which jobs a graph has with Slurm: add the next ones, and withdraw those that can't succeed."""

from tasks.bot import Bot
from tasks.builder import testing
from tasks.builder.jobs import add_job_for, max_jobs
from tasks.jobs.cancel import cancel_jobs
from tools.jobdir.job_links import event_directory
from tools.model import BEFORE_QUEUE, Build, Cancel, Job, JobState

_SHARE_AHEAD, _LEAST_AHEAD = 5, 3


def add_jobs(bot: Bot, build: Build) -> None:
    """Each comes after the jobs that it needs."""
    store = bot.store
    _add_tests(bot, build)
    if not store.installations.free_batches(build.id, 1):
        return
    with store.transaction():
        room = room_for_jobs(bot, build)
        if room <= 0 or store.builds.get(build.id).cancel:
            return
        if max_jobs(bot) == 1:
            add_job_for(bot, build, store.installations.of(build.id, "waiting"))
            return
        for batch in _next_batches(bot, build, room):
            members = store.installations.free_in(build.id, batch)
            names = {name for each in members for name in each.needs}
            needed = store.installations.named(build.id, names - {e.easyconfig for e in members})
            after = {each.job_id for each in needed if not each.is_staged}
            if 0 in after or any(store.jobs.get(each).cancel for each in after):
                continue
            add_job_for(bot, build, members, sorted(after))
            if not (room := room - 1):
                return


def _add_tests(bot: Bot, build: Build) -> None:
    """They go first, since a sync installs nothing until they have passed."""
    if bot.store.installations.has_tests(build.id, "due", "held"):
        with bot.store.transaction():
            if room_for_jobs(bot, build) > 0 and not bot.store.builds.get(build.id).cancel:
                testing.add_job_if_due(bot, build)


def _next_batches(bot: Bot, build: Build, room: int) -> list[int]:
    """A job that waits for another takes the place of one that could run. So in a graph that is
    too large for Slurm's queue, only a few are submitted ahead."""
    # Some may have to wait for the end of a job that is being withdrawn.
    free = bot.store.installations.free_batches(build.id, room + max_jobs(bot))
    if len(free) <= room:
        return free
    ready = bot.store.installations.ready_batches(build.id, room)
    most = max(max_jobs(bot) // _SHARE_AHEAD, _LEAST_AHEAD)
    ahead = most - len(bot.store.jobs.open_ids(build.id)) - len(ready)
    return ready + [each for each in free if each not in ready][: max(0, ahead)]


def room_for_jobs(bot: Bot, build: Build) -> int:
    """The builds of a comment, and of a pull request, share its limit evenly. Each gets one job."""
    limits, own = bot.config().bot_control, len(bot.store.jobs.open_ids(build.id))
    room = max_jobs(bot) - own
    of_comment = limits.max_jobs_per_comment, event_directory(build).name
    for most, command in [of_comment] * (not build.sync) + [(limits.max_jobs_per_pr, None)]:
        builds, jobs = bot.store.builds.load_of(build.origin, command)
        room = min(room, most // max(builds, 1) - own, most - jobs)
    return room if own else max(room, 1)


def withdraw_hopeless(bot: Bot, build: Build) -> None:
    """Slurm would keep them in the queue for ever, and all that comes after them."""
    for job in bot.store.jobs.hopeless(build.id):
        assert job.progress
        if not (job.progress.needs_admin or job.pending_reason.startswith("Dependency")):
            with bot.store.transaction():
                cancel_jobs(bot, [job], Cancel(bot.config().instance_name, "never_starts"))
                withdraw_after(bot, build, job)


def withdraw_after(bot: Bot, build: Build, failed: Job) -> None:
    """Slurm would cancel some of these too, but only in its own time."""
    doomed, jobs = {failed.id}, []
    for job in bot.store.jobs.open_of(build.id, (*BEFORE_QUEUE, JobState.QUEUED)):
        if doomed & set(job.work.after):
            doomed.add(job.id)
            jobs.append(job)
    cancel_jobs(bot, jobs, Cancel(bot.config().instance_name, "not_needed"))
