"""Explain any Slurm job, for `report`, `follow` and the Python API."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tasks.analysis.advice import advise, doubled
from tasks.analysis.find_profile import profile_of
from tasks.analysis.usage import analyse
from tools.comments.outcome import Headline, exit_note, ran_for, stopped
from tools.profile.model import Profile
from tools.slurm import reasons
from tools.slurm.client import Client
from tools.slurm.ending import Ending, ending_of
from tools.slurm.job_status import Part, Status
from tools.slurm.log_path import log_path
from tools.slurm.record import JobRecord
from tools.slurm.states import is_final


@dataclass(frozen=True)
class JobReport:
    usage: JobRecord
    headline: Headline
    ending: Ending | None
    advice: tuple[str, ...]
    note: str
    requeues: int
    log: Path | None
    profile: Profile | None


def explain(status: Status, cluster: str, *, asks_slurm: bool = True) -> list[JobReport]:
    """One for each part. Without `asks_slurm`, only a profile in the job's directory is used."""
    # A profile costs two processes, which is too much for each task of an array.
    find = None if status.is_array else partial(profile_of, cluster=cluster, asks_slurm=asks_slurm)
    profiles = [find(part.record) if find else None for part in status.parts]
    counts_cache = (asks_slurm or any(profiles)) and Client().counts_page_cache(cluster)
    return [_explain(*each, counts_cache) for each in zip(status.parts, profiles, strict=True)]


def _explain(part: Part, profile: Profile | None, slurm_counts_cache: bool) -> JobReport:
    record, log = part.record, log_path(part)
    ending = ending_of(record, log, succeeded=True) if is_final(record.state) else None
    measured = analyse(record, ending, profile, slurm_counts_cache)
    usage, advice = measured.usage, []
    if option := doubled(usage, ending):
        advice = [f"It needs more. Ask for that with `{option}`."]
    elif record.state == "COMPLETED":
        found = advise(
            usage,
            peak_cores=measured.peak_cores,
            # With several tasks, no one option sets the number of cores.
            cores_option="cpus-per-task" if record.extra.get("NTasks", "") in ("", "1") else "",
            memory_includes_cache=measured.includes_page_cache,
        )
        advice = [each.text for each in found]
    headline = _headline(usage, ending, part.reason)
    return JobReport(
        usage, headline, ending, tuple(advice), measured.note, part.requeues, log, profile
    )


def _headline(usage: JobRecord, ending: Ending | None, reason: str) -> Headline:
    if ending:
        return stopped(ending, usage)
    match usage.state:
        case "COMPLETED":
            return Headline("✅", "Completed", ran_for(usage))
        case "FAILED":
            return Headline("❌", "Failed", ran_for(usage) + exit_note(usage))
        case "RUNNING":
            return Headline("🔨", "Running", f" on `{usage.node_list}`" if usage.node_list else "")
        case "PENDING" if reason and reasons.can_never_start(reason):
            return Headline("⚠️", "This job can never start", f": {reasons.explain(reason)}")
        case "PENDING":
            return Headline("⏳", "Waiting", f": {reasons.explain(reason)}" if reason else "")
    return Headline("❔", f"Its state is `{usage.state or 'UNKNOWN'}`")
