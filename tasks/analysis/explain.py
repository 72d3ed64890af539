"""Explain one attempt at any job, be it a build or not."""

from dataclasses import dataclass, replace
from pathlib import Path

from tasks.analysis.advice import advise, doubled
from tasks.analysis.correction import corrected, source_note
from tools.comments.outcome import Headline, exit_note, ran_for, stopped
from tools.profile.model import Profile
from tools.slurm import reasons
from tools.slurm.ending import Ending, ending_of
from tools.slurm.record import JobRecord
from tools.slurm.states import is_final


@dataclass(frozen=True)
class JobReport:
    usage: JobRecord
    headline: Headline
    ending: Ending | None
    advice: tuple[str, ...]
    note: str


def explain(
    record: JobRecord,
    reason: str | None,
    log: Path | None,
    profile: Profile | None,
    slurm_counts_cache: bool,
) -> JobReport:
    over = is_final(record.state)
    ending = ending_of(record, log, succeeded=True) if over else None
    usage, note, peak_cores, has_cache = record, "", None, slurm_counts_cache
    if profile and not profile.too_short:
        usage = corrected(record, profile, ending, slurm_counts_cache)
        note, peak_cores = source_note(profile, slurm_counts_cache), profile.peak_cores
        has_cache = slurm_counts_cache and profile.source == "slurm"
    elif over and record.node_list:
        note = "There is no profile, so a peak may have been missed."
        if profile:
            note = "The job was too short to be sampled."
        if (ending or record.exit_signal) and record.cpu_efficiency is not None:
            usage = replace(record, cpu_used_s=None)
            note += " Its CPU time is left out, since accounting loses that of a killed job."
    elif record.state == "RUNNING":
        note = "Slurm adds up a job's usage when it ends."

    advice = []
    if option := doubled(usage, ending):
        advice = [f"It needs more. Ask for that with `{option}`."]
    elif record.state == "COMPLETED":
        tasks = record.extra.get("NTasks", "")
        found = advise(
            usage,
            peak_cores=peak_cores,
            # With several tasks, no one option sets the number of cores.
            cores_option="cpus-per-task" if tasks in ("", "1") else "",
            memory_includes_cache=has_cache,
        )
        advice = [each.text for each in found]
    return JobReport(usage, _headline(usage, ending, reason), ending, tuple(advice), note)


def _headline(usage: JobRecord, ending: Ending | None, reason: str | None) -> Headline:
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
            return Headline("⚠️", "This job can never start", f": {_why(reason)}")
        case "PENDING":
            return Headline("⏳", "Waiting", f": {_why(reason)}" if reason else "")
    return Headline("❔", f"Its state is `{usage.state or 'UNKNOWN'}`")


def _why(reason: str) -> str:
    return reasons.explain(reason).replace("the bot's", "its")
