"""What a live job's comment says about it, and when that is worth an edit."""

import time
from itertools import pairwise

from tasks.jobs.logs import places_of
from tools.comments.outcome import doing
from tools.config.model import Config
from tools.easybuild.logs.causes import running_command
from tools.model import Job, JobState, Progress
from tools.profile.phases import position
from tools.profile.samples_file import read_samples
from tools.scheduler.base import Observation
from tools.slurm import reasons
from tools.slurm.options import with_sources

_LONGEST_GAP_S = 1800
# Waiting is not free: EasyBuild polls its command, and the sampler runs.
_IDLE_CORES, _BUSY_CORES = 0.05, 0.3
# Slurm's estimates move with every poll, and are never more exact than this.
_ESTIMATE_STEP_S = 900


def progress_of(config: Config, job: Job, seen: Observation) -> Progress:
    now = time.time()
    if job.state is JobState.RUNNING:
        at = position(job.files.samples)
        text = doing(at.easyconfig, at.step) if at else ""
        since = _idle_since(job, config.reports.stall_after)
        if since is None:
            return Progress(text, now)
        text = (
            f"no output and no CPU use since {time.strftime('%b %d %H:%M UTC', time.gmtime(since))}"
            + (text and f", while {text}")
        )
        command = (
            running_command(job.log_file(), places_of(config, job))
            if config.reports.log_excerpts
            else ""
        )
        text += ", in the command `{}`".format(command.replace("`", "'")) if command else ""
        return Progress(text, now, is_stalled=True)
    if seen.record.state != "PENDING" or not seen.reason:
        return Progress("", now)
    text, needs_admin = (
        reasons.explain(seen.reason, seen.too_large),
        reasons.needs_admin(seen.reason),
    )
    if needs_admin or seen.too_large or reasons.can_never_start(seen.reason):
        asked = reasons.options_behind(seen.reason, job.pack.options if job.pack else job.options)
        request = f"It asked for {with_sources(asked)}." if asked and not needs_admin else ""
        return Progress(text, now, hopeless=True, needs_admin=needs_admin, request=request)
    if seen.expected_start and seen.expected_start > now:
        start = -(-seen.expected_start // _ESTIMATE_STEP_S) * _ESTIMATE_STEP_S
        text += time.strftime("; Slurm expects it to start by %b %d %H:%M UTC", time.gmtime(start))
    return Progress(text, now)


def _idle_since(job: Job, for_s: float) -> float | None:
    """Without samples it can't be told from a long compilation, which prints nothing either."""
    try:
        since = job.log_file().lstat().st_mtime
    except OSError:
        return None
    profile = read_samples(job.files.samples) if time.time() - since >= for_s else None
    if profile is None or not profile.samples:
        return None
    cpu_s, idle_from_s = 0.0, profile.samples[-1].at_s
    for earlier, sample in reversed(list(pairwise([None, *profile.samples]))):
        assert sample
        began_s = earlier.at_s if earlier else 0
        cpu_s += (sample.cores + (sample.gpu_busy or 0)) * (sample.at_s - began_s)
        if sample.cores > _BUSY_CORES or cpu_s > _IDLE_CORES * max(
            for_s, profile.duration_s - began_s
        ):
            break
        idle_from_s = began_s
    since = max(since, profile.started_at + idle_from_s)
    return since if time.time() - since >= for_s else None


def is_worth_an_edit(job: Job, present: Progress, poll_interval_s: float) -> bool:
    """Edits grow rarer as a wait or a run grows longer."""
    shown = job.progress or Progress("", 0)
    if present.text == shown.text:
        return False
    if (present.hopeless, present.is_stalled) != (shown.hopeless, shown.is_stalled):
        return True
    if present.is_stalled:
        return False
    began = job.times.latest or job.times.sbatch
    gap_s = max(2 * poll_interval_s, min((present.at - began) / 4, _LONGEST_GAP_S))
    return present.at - max(shown.at, began) >= gap_s
