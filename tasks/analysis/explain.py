"""Explain any Slurm job, for `report`, `follow` and the Python API."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tasks.analysis.advice import advise, doubled
from tasks.analysis.find_profile import profile_of
from tasks.analysis.usage import analyse
from tools.comments.outcome import Headline, exit_note, ran_for, stopped, stuck
from tools.common import safe_files
from tools.model import JobFiles
from tools.profile.model import Profile
from tools.slurm import reasons
from tools.slurm.client import Client
from tools.slurm.ending import Ending, ending_of, had_memory_kill
from tools.slurm.gathering import UNKNOWN, Gathering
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
    gathering = Client().gathering(cluster) if asks_slurm or any(profiles) else UNKNOWN
    pairs = zip(status.parts, profiles, strict=True)
    return [_explain(part, profile, gathering, cluster) for part, profile in pairs]


def _explain(part: Part, profile: Profile | None, gathering: Gathering, cluster: str) -> JobReport:
    record, log = part.record, log_path(part)
    got_through = record.state == "COMPLETED"
    if record.state == "OUT_OF_MEMORY" and record.work_dir:  # only a build says how it ended
        files = JobFiles(Path(record.work_dir), record.job_id)
        got_through = safe_files.read_number(files.done) == 0
    ending = ending_of(record, log, got_through=got_through) if is_final(record.state) else None
    measured = analyse(record, ending, profile, gathering)
    usage, advice = measured.usage, []
    if option := doubled(usage, ending):
        advice = [f"It needs more. Ask for that with `{option}`."]
    elif got_through:
        asked = record.extra.get("ReqCPUS", "")
        found = advise(
            measured,
            asked_cpus=int(asked) if asked.isdecimal() else None,
            # With several tasks, no one option sets the number of cores.
            cores_option="cpus-per-task" if record.extra.get("NTasks", "") in ("", "1") else "",
            survived_kill=had_memory_kill(record, None),
        )
        advice = [each.text for each in found]
    headline = stopped(ending, usage) if ending else _headline(usage, part.reason, cluster)
    return JobReport(
        usage, headline, ending, tuple(advice), measured.note, part.requeues, log, profile
    )


def _headline(usage: JobRecord, reason: str, cluster: str) -> Headline:
    too_large = reasons.is_too_large(Client(), cluster, usage, reason)
    match usage.state:
        case "COMPLETED" | "OUT_OF_MEMORY" if had_memory_kill(usage, None):
            killed = ", but a process or step was killed for lack of memory"
            return Headline("⚠️", "Completed", ran_for(usage) + killed)
        case "COMPLETED":
            return Headline("✅", "Completed", ran_for(usage))
        case "FAILED":
            return Headline("❌", "Failed", ran_for(usage) + exit_note(usage))
        case "RUNNING":
            return Headline("🔨", "Running", f" on `{usage.node_list}`" if usage.node_list else "")
        case "PENDING" if (
            too_large or reasons.can_never_start(reason) or reasons.needs_admin(reason)
        ):
            return stuck(reasons.explain(reason, too_large), reasons.needs_admin(reason))
        case "PENDING":
            return Headline("⏳", "Waiting", f": {reasons.explain(reason)}" if reason else "")
    return Headline("❔", f"Its state is `{usage.state or 'UNKNOWN'}`")
