"""Which jobs are wanted: the same values on the command line and in Python."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from tools.common import units
from tools.common.errors import BotError
from tools.history import values
from tools.history.job import column_of, not_one_of
from tools.history.values import Duration, Moment, Names
from tools.slurm.record import OUTCOMES, JobRecord
from tools.slurm.sacct.rows import JOB_ID

_STATES = {
    **{"CD": "COMPLETED", "F": "FAILED", "CA": "CANCELLED", "TO": "TIMEOUT", "DL": "DEADLINE"},
    **{"OOM": "OUT_OF_MEMORY", "BF": "BOOT_FAIL", "RV": "REVOKED", "NF": "NODE_FAIL"},
    **{"PR": "PREEMPTED", "RQ": "REQUEUED", "RS": "RESIZING", "PD": "PENDING", "R": "RUNNING"},
    "S": "SUSPENDED",
}
# A packed build is `JOBID.N`.
_JOB = re.compile(JOB_ID.pattern + r"(?:\.[0-9]+)?")
_KINDS = ("regular", "array", "het")
# For each `min_` and `max_` filter: its column, and how its value is read and shown.
_BOUNDS: dict[str, tuple[str, Callable[[Any], float], Callable[[float], str]]] = {
    "runtime": ("elapsed_s", values.duration, units.duration),
    "cores": ("cpus", values.count, str),
    "memory": ("memory_bytes", values.size, units.size),
    "gpus": ("coalesce(gpus, 0)", values.count, str),
    **{
        name: (name, values.share, lambda share: f"{share * 100:g} %")
        for name in ("cpu_efficiency", "mem_efficiency", "gpu_efficiency", "time_efficiency")
    },
}
# One parameter for any number of values: SQLite limits how many a statement may have.
_LIST = "(SELECT value FROM json_each(?))"


class Condition(NamedTuple):
    words: str
    sql: str
    parameters: tuple[object, ...]


@dataclass(frozen=True, kw_only=True)
class Filters:
    """A job must pass every filter that is given; of several names, one is enough.

    Names are a list, or text with commas. `since` and `until` bound the time of submission, and
    include their ends; a `timedelta` counts back from now. Numbers are Unix time, seconds, bytes
    and fractions; text is like `7d`, `2026-01-31`, `1h30m`, `4G` and `50%`. A wrong value raises
    `BotError` at once.
    """

    since: Moment | None = None
    until: Moment | None = None
    cluster: Names | None = None
    user: Names | None = None
    account: Names | None = None
    state: Names | None = None
    outcome: Names | None = None
    partition: Names | None = None
    node: Names | None = None  # hostlists
    job: Names | None = None  # an id, a raw id, or that of a whole array or heterogeneous job
    name: Names | None = None  # globs
    kind: Names | None = None  # regular, array, het
    gpu_type: Names | None = None
    min_gpus: int | None = None
    max_gpus: int | None = None
    min_runtime: Duration | None = None
    max_runtime: Duration | None = None
    min_cores: int | None = None
    max_cores: int | None = None
    min_memory: str | float | None = None
    max_memory: str | float | None = None
    min_cpu_efficiency: str | float | None = None
    max_cpu_efficiency: str | float | None = None
    min_mem_efficiency: str | float | None = None
    max_mem_efficiency: str | float | None = None
    min_gpu_efficiency: str | float | None = None
    max_gpu_efficiency: str | float | None = None
    min_time_efficiency: str | float | None = None
    max_time_efficiency: str | float | None = None
    builds: bool | None = None  # only the bot's builds, or none of them
    repository: Names | None = None
    pr: Names | None = None
    node_type: Names | None = None
    easyconfig: Names | None = None  # globs, file names, or their start up to a dash
    conditions: tuple[Condition, ...] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "conditions", tuple(self._conditions()))
        by_sql = {each.sql: each for each in self.conditions}
        for least in self.conditions:
            most = by_sql.get(least.sql.replace(" >= ", " <= "), least)
            if least.parameters > most.parameters:
                raise BotError(f"No job matches {least.words} and {most.words}.", "Swap the two.")

    def describe(self) -> list[str]:
        """Each filter as it was understood."""
        return [condition.words for condition in self.conditions]

    def _conditions(self) -> Iterator[Condition]:
        for name in (each.name for each in fields(self) if each.init):
            value = getattr(self, name)
            try:
                if value is not None:
                    yield _condition(name, value)
            except (ValueError, TypeError) as error:
                raise BotError(
                    f"The filter `{name.replace('_', '-')}` can't be `{value}`.",
                    f"Give {error}." if isinstance(error, ValueError) else "",
                ) from None


def _condition(name: str, value: Any) -> Condition:
    if name in ("since", "until"):
        at = values.moment(value, end_of_day=name == "until")
        words = f"submitted {name} {datetime.fromtimestamp(at).astimezone().isoformat(' ')}"
        return Condition(words, "at >= ?" if name == "since" else "at <= ?", (at,))
    if name[4:] in _BOUNDS:
        column, read, show = _BOUNDS[name[4:]]
        limit, sign = read(value), ">=" if name.startswith("min_") else "<="
        return Condition(f"{name[4:]} {sign} {show(limit)}", f"{column} {sign} ?", (limit,))
    if name == "builds":
        if value:
            return Condition("the bot's builds", "repository IS NOT NULL", ())
        return Condition("not the bot's builds", "repository IS NULL", ())
    return _one_of(name, [_checked(name, each) for each in values.names(value)])


def _checked(name: str, value: str) -> str:
    if name == "state":
        value = _STATES.get(value.upper(), value.upper())
        if value not in _STATES.values():
            raise not_one_of(value, "a job state", _STATES.values())
    elif name == "outcome":
        value = re.sub("[_-]", " ", value.lower())
        state = value.upper().replace(" ", "_")
        value = OUTCOMES.get(_STATES.get(state, state), value)
        if value not in OUTCOMES.values():
            raise not_one_of(value, "an outcome", dict.fromkeys(OUTCOMES.values()))
    elif name == "kind" and value not in _KINDS:
        raise not_one_of(value, "a type of job", _KINDS)
    elif name == "job" and not _JOB.fullmatch(value):
        raise ValueError("a job id such as `12`, `12_3` or `12+1`")
    elif name == "pr":
        return str(values.count(value.removeprefix("#")))
    elif name == "node" and hosts(value) is None:
        raise ValueError("a hostlist such as `c[01-03,07],gpu-2`")
    return value


def _one_of(name: str, wanted: list[str]) -> Condition:
    words, listed = f"{name} is {' or '.join(wanted) or 'nothing'}", json.dumps(wanted)
    if name == "job":
        parents = json.dumps([JobRecord(each).parent_id for each in wanted])
        sql = f"""id IN (
            SELECT id FROM jobs
            WHERE parent_id IN {_LIST} AND (parent_id IN {_LIST} OR job_id IN {_LIST})
            UNION SELECT id FROM jobs WHERE job_id_raw != job_id AND job_id_raw IN {_LIST})"""
        return Condition(words, sql, (parents, listed, listed, listed))
    if name == "node":
        return Condition(words, "shares_a_node(node_list, ?)", (",".join(wanted),))
    if name == "name":
        return Condition(words, f"EXISTS (SELECT 1 FROM {_LIST} WHERE name GLOB value)", (listed,))
    if name == "gpu_type":
        test = "instr(lower(',' || gpu_type || ','), lower(',' || value || ','))"
        sql = f"gpu_type IS NOT NULL AND EXISTS (SELECT 1 FROM {_LIST} WHERE {test})"
        return Condition(words, sql, (listed,))
    if name == "easyconfig":
        globs = [f"* {each.lower()}{end}*" for each in wanted for end in (" ", "-", ".eb ")]
        test = "lower(' ' || easyconfigs || ' ') GLOB value"
        sql = f"repository IS NOT NULL AND EXISTS (SELECT 1 FROM {_LIST} WHERE {test})"
        return Condition(words, sql, (json.dumps(globs),))
    if len(wanted) == 1:
        return Condition(words, f"{column_of(name)} = ?", (wanted[0],))
    if name == "pr":
        listed = json.dumps([int(each) for each in wanted])
    return Condition(words, f"{column_of(name)} IN {_LIST}", (listed,))


@lru_cache(maxsize=2**16)
def shares_a_node(node_list: str | None, wanted: str) -> bool:
    if not node_list or not (ours := hosts(wanted)):
        return False
    theirs = hosts(node_list)
    return bool(theirs and ours.intersection(theirs))


@lru_cache(maxsize=16)
def hosts(hostlist: str) -> Any:
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        # With a resolver, `@name` would run the commands of the site's ClusterShell groups.
        return NodeSet(hostlist, resolver=RESOLVER_NOGROUP)
    except (NodeSetException, ValueError):
        return None
