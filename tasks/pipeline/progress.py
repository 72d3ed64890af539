"""What a live job's comment says about it, and when that is worth an edit."""

import time

from tools.comments.outcome import doing
from tools.model import Build, Progress, State
from tools.profile.phases import position
from tools.scheduler.base import Observation
from tools.slurm import reasons

_LONGEST_GAP_S = 1800
# Slurm's estimates move with every poll, and are never more exact than this.
_ESTIMATE_STEP_S = 900


def progress_of(build: Build, seen: Observation) -> Progress:
    now = time.time()
    if build.state is State.RUNNING:
        at = position(build.files.samples)
        return Progress(doing(at.easyconfig, at.step) if at else "", now)
    if seen.record.state != "PENDING" or not seen.reason:
        return Progress("", now)
    text, needs_admin = (
        reasons.explain(seen.reason, seen.too_large),
        reasons.needs_admin(seen.reason),
    )
    if needs_admin or seen.too_large or reasons.can_never_start(seen.reason):
        return Progress(text, now, hopeless=True, needs_admin=needs_admin)
    if seen.expected_start and seen.expected_start > now:
        start = -(-seen.expected_start // _ESTIMATE_STEP_S) * _ESTIMATE_STEP_S
        text += time.strftime("; Slurm expects it to start by %b %d %H:%M UTC", time.gmtime(start))
    return Progress(text, now)


def is_worth_an_edit(build: Build, present: Progress, poll_interval_s: float) -> bool:
    """Edits grow rarer as a wait or a run grows longer."""
    shown = build.progress or Progress("", 0)
    if present.text == shown.text:
        return False
    if present.hopeless != shown.hopeless:
        return True
    began = build.rows[-1].at if build.rows else build.created_at
    gap_s = max(2 * poll_interval_s, min((present.at - began) / 4, _LONGEST_GAP_S))
    return present.at - max(shown.at, began) >= gap_s
