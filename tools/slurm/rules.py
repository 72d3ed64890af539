"""`[submit_rules]`: Slurm options by easyconfig pattern, without any pull request's code."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from tools.slurm.options import Option, merge, parse_options, requested

MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")


def split_rule(key: str) -> tuple[str, str]:
    """The pattern and the node type, if any, of a key like `pytorch-* on zen4`."""
    pattern, _, node_type = " ".join(key.split()).partition(" on ")
    return pattern, node_type


def matches(key: str, easyconfig: str) -> bool:
    pattern, name = split_rule(key.lower())[0], easyconfig.lower()
    return fnmatchcase(name, pattern) or fnmatchcase(name.removesuffix(".eb"), pattern)


def matching_options(
    rules: Mapping[str, str], easyconfigs: Sequence[str], node_type: str
) -> list[Option]:
    """Those of every rule that matches, in the file's order. Letter case doesn't matter."""
    options = []
    for key, written in rules.items():
        applies = split_rule(key.lower())[1] in ("", node_type.lower())
        if applies and any(matches(key, name) for name in easyconfigs):
            options += parse_options(written, f"the rule {key}")
    return options


def largest_win(options: Sequence[Option], context: Sequence[Option]) -> list[Option]:
    """Later options win, except for memory and time. `context` tells what a per-CPU amount is."""
    merged = merge([each for each in options if each.name not in (*MEMORY_OPTIONS, "time")])

    def amount(option: Option) -> float:
        asked = requested(merge(context, merged, [option]))
        # No amount is `--mem=0` or `--time=UNLIMITED`: all there is.
        return (asked.time_limit_s if option.name == "time" else asked.memory_bytes) or float("inf")

    for names in (MEMORY_OPTIONS, ("time",)):
        if rivals := [each for each in options if each.name in names]:
            merged.append(max(rivals, key=amount))
    return merged
