"""Change the number of a job's cores, in the way that its options already ask for them."""

from collections.abc import Sequence

from tools.slurm.options import Option, merge, parse_options, requested

_TASK_OPTIONS = ("ntasks", "ntasks-per-node")
CORE_OPTIONS = ("cpus-per-task", *_TASK_OPTIONS)
# With one of these, a job gets a whole node anyway, or its cores follow from something else.
FIXING_OPTIONS = (
    *("exclusive", "mincpus", "cpus-per-gpu", "ntasks-per-gpu", "gpus-per-task"),
    *("ntasks-per-socket", "cores-per-socket", "sockets-per-node", "extra-node-info"),
)


def gives_cores_as_tasks(options: Sequence[Option]) -> bool:
    return (requested(options).cpus or 1) > 1 and _tasks(options) == requested(options).cpus


def options_for_cores(options: Sequence[Option], cores: int, source: str) -> list[Option]:
    """Those that give the job exactly so many cores and change nothing else; or none."""
    values = {each.name: each.value for each in merge(options)}
    if values.keys() & FIXING_OPTIONS or values.get("nodes", "1") not in ("1", "1-1"):
        return []
    if "cpus-per-task" in values and not gives_cores_as_tasks(options):
        words = [f"--cpus-per-task={max(1, cores // _tasks(options))}"]
    else:
        words = [f"--{name}={cores}" for name in _TASK_OPTIONS if name in values]
    changed = parse_options(words, source)
    return changed if requested(merge(options, changed)).cpus == cores else []


def _tasks(options: Sequence[Option]) -> int:
    return requested([each for each in options if each.name in _TASK_OPTIONS]).cpus or 1
