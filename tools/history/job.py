"""A job in the history, and the names of its fields."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path

from tools.common.errors import BotError
from tools.common.text import did_you_mean
from tools.slurm.record import MAY_HIDE_MEMORY_KILL, OUTCOMES, JobRecord


@dataclass(frozen=True, slots=True)
class HistoryJob:
    """One attempt at a job. All but `record` is known only for the bot's builds."""

    record: JobRecord
    repository: str | None = None
    pr: int | None = None
    node_type: str | None = None
    easyconfigs: tuple[str, ...] = ()
    directory: Path | None = None


# These have no column, and are stored among the `extra` ones.
CACHE_FIELD, _FOUND = "memory_includes_cache", "found_outcome"
NOTED_FIELDS = CACHE_FIELD, _FOUND
RECORD_FIELDS = tuple(f.name for f in fields(JobRecord) if f.name not in ("extra", *NOTED_FIELDS))
CACHE_SQL = f"json_extract(nullif(extra, ''), '$.{CACHE_FIELD}')"
OUTCOME_SQL = f"""coalesce(json_extract(nullif(extra, ''), '$.{_FOUND}'), CASE
    WHEN step_out_of_memory AND state IN {MAY_HIDE_MEMORY_KILL} THEN '{OUTCOMES["OUT_OF_MEMORY"]}'
    {" ".join(f"WHEN state = '{state}' THEN '{word}'" for state, word in OUTCOMES.items())}
    ELSE replace(lower(state), '_', ' ') END)"""
# Properties of the record. They are stored as well, so that SQL needs no formulas of its own.
DERIVED_FIELDS = (
    *("cpu_efficiency", "mem_efficiency", "gpu_efficiency", "time_efficiency", "wait_s"),
    *("kind", "parent_id", "array_task", "het_offset", "job_count"),
)
BUILD_FIELDS = ("repository", "pr", "node_type", "easyconfigs", "directory")
FIELDS = (*RECORD_FIELDS, *DERIVED_FIELDS, *BUILD_FIELDS, CACHE_FIELD, "outcome")
TIME_FIELDS = ("submit", "start", "end")


def column_of(name: str) -> str:
    """The SQL for one of `FIELDS`."""
    return {CACHE_FIELD: CACHE_SQL, "outcome": OUTCOME_SQL}.get(name) or f'"{name}"'


def flat_record(job: HistoryJob) -> dict[str, object]:
    """The job as `history jobs --format json` prints it. Times are Unix time."""
    return {name: getattr(job.record, name) for name in (*RECORD_FIELDS, *DERIVED_FIELDS)} | {
        "repository": job.repository,
        "pr": job.pr,
        "node_type": job.node_type,
        "easyconfigs": " ".join(job.easyconfigs) or None,
        "directory": str(job.directory) if job.directory else None,
        CACHE_FIELD: job.record.memory_includes_cache,
        "outcome": job.record.outcome,
    }


def not_one_of(name: str, what: str, choices: Iterable[str]) -> BotError:
    choices = list(choices)
    guess = did_you_mean(name, choices) or "."
    return BotError(f"`{name}` is not {what}{guess}", f"Choose from: {', '.join(choices)}.")
