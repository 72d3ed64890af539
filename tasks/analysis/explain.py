"""Explain any Slurm job, for `report`, `follow` and the Python API."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from tasks.analysis.advice import advise, doubled
from tasks.analysis.find_profile import profile_of
from tasks.analysis.usage import analyse
from tools.comments.outcome import Headline, exit_note, ran_for, stopped, stuck
from tools.easybuild.logs.causes import causes
from tools.easybuild.logs.locate import Places
from tools.model import Advice
from tools.profile.model import Profile
from tools.runs.directory import Run
from tools.runs.results import Result, tries_of_job
from tools.slurm import reasons
from tools.slurm.client import Client
from tools.slurm.ending import Ending, had_memory_kill
from tools.slurm.gathering import UNKNOWN, Gathering
from tools.slurm.job_status import Part, Status
from tools.slurm.log_path import error_path, log_path
from tools.slurm.outcome import ending_and_outcome, got_through
from tools.slurm.record import JobRecord
from tools.slurm.states import is_final


@dataclass(frozen=True)
class JobReport:
    usage: JobRecord
    headline: Headline
    ending: Ending | None
    advice: tuple[Advice, ...]
    note: str
    part: Part
    profile: Profile | None

    @cached_property
    def log(self) -> Path | None:
        return log_path(self.part)

    @cached_property
    def error_log(self) -> Path | None:
        return error_path(self.part)

    @cached_property
    def failed_task(self) -> tuple[Result, Path] | None:
        """The first failed task of a failed run, with its directory."""
        tries = tries_of_job(self.usage) if self.usage.state == "FAILED" else []
        failed = (each for each in tries if each[0].state == "failed" and each[1].name.isdecimal())
        return min(failed, key=lambda each: each[0].task.number, default=None)

    @cached_property
    def excerpts(self) -> dict[Path, str]:
        """Of a job that failed: from its error file, and its output unless that has the cause."""
        found: dict[Path, str] = {}
        is_fine = not is_final(self.usage.state) or self.usage.outcome in ("completed", "cancelled")
        logs = self.error_log, self.log
        if self.failed_task:
            logs = self.failed_task[1] / "stderr", self.failed_task[1] / "stdout"
        for path in [] if is_fine else dict.fromkeys(filter(None, logs)):
            places = Places(path.parent, is_unconfined=True)
            for cause in causes(path, places, was_killed=bool(self.ending))[:1]:
                if cause.excerpts and (cause.line or not found):
                    found[path] = cause.excerpts[0].text
                if cause.line:
                    return found
        return found


def explain(
    status: Status, cluster: str, *, asks_slurm: bool = True, merges: bool = True
) -> list[JobReport]:
    """A report for each task or component. Slurm's own profile is used only if both `asks_slurm`
    and `merges` are true."""
    # A profile costs two processes, which is too much for each task of an array.
    find = partial(profile_of, cluster=cluster, asks_slurm=asks_slurm and merges)
    profiles = [None if status.is_array else find(part.record) for part in status.parts]
    gathering = Client().gathering(cluster) if asks_slurm or any(profiles) else UNKNOWN
    pairs = zip(status.parts, profiles, strict=True)
    return [_explain(part, profile, gathering, cluster) for part, profile in pairs]


def _explain(part: Part, profile: Profile | None, gathering: Gathering, cluster: str) -> JobReport:
    ending, outcome = ending_and_outcome(part)
    record = replace(part.record, found_outcome=outcome)
    if outcome == Ending.OUT_OF_MEMORY:  # the history may know it from a log that is gone
        ending = Ending.OUT_OF_MEMORY
    measured = analyse(record, ending, profile, gathering)
    usage, advice = measured.usage, []
    if option := doubled(usage, ending):
        advice = [Advice(f"It needs more. Ask for that with `{option}`.", option)]
    elif got_through(record):
        asked = record.extra.get("ReqCPUS", "")
        found = advise(
            measured,
            asked_cpus=int(asked) if asked.isdecimal() else None,
            # With several tasks, no one option sets the number of cores.
            cores_option="cpus-per-task" if record.extra.get("NTasks", "") in ("", "1") else "",
            survived_kill=had_memory_kill(record, None),
        )
        # Slurm may have put nearly all of a run's slots on one node.
        is_uneven = (usage.nodes or 1) > 1 and Run.of_job(record.work_dir)
        advice = [each for each in found if not (is_uneven and each.option.startswith("--mem="))]
    headline = stopped(ending, usage) if ending else _headline(usage, part.reason, cluster)
    return JobReport(usage, headline, ending, tuple(advice), measured.note, part, profile)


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
