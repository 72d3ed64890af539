"""Options for sbatch as values: read from text, merged, and checked when a PR supplies them."""

import re
import shlex
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from tools.common.errors import BotError
from tools.slurm import option_table as table
from tools.slurm.values import parse_memory, parse_time_limit

MAX_CHARACTERS = 16_384

_LONG_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
_SPELLINGS = {name: name for name in table.KNOWN} | table.ALIASES
_REASONS = {name: reason for reason, names in table.REFUSED.items() for name in names}


class Layer(StrEnum):
    """The sources of options that the bot treats apart. They are stored, so never reword them."""

    SCRIPT = "the batch script"
    SIZING = "sizing"
    HOOK = "det_submit_opts"
    RETRY = "the retry"
    PACKING = "packing"


@dataclass(frozen=True)
class Option:
    name: str  # the full long name, without dashes
    value: str | None
    source: str  # who asked for it
    written: str  # in its author's spelling, shell-quoted where needed: `-p genoa`

    @property
    def argument(self) -> str:
        """One word of sbatch's command line, so that no value can pass for an option."""
        return f"--{self.name}" if self.value is None else f"--{self.name}={self.value}"


@dataclass(frozen=True)
class Requested:
    """Totals for a job; None where its options leave the amount to Slurm."""

    cpus: int | None = None
    memory_bytes: int | None = None
    time_limit_s: int | None = None
    gpus: int | None = None


def parse_options(text_or_words: str | Sequence[str], source: str) -> list[Option]:
    """Read options as sbatch would. Text is split by the shell's quoting rules, never expanded."""
    options: list[Option] = []
    try:
        words = deque(_split(text_or_words))
        while words:
            word = words.popleft()
            if word == ":":
                raise BotError("`:` would start a heterogeneous job.", "Ask for a single job.")
            if word in ("-", "--") or not word.startswith("-"):
                raise BotError(
                    f"{_code(word)} is not an option; sbatch would look for a script to run.",
                    "Give options only. Attach a value with `=`, and quote it if it has spaces.",
                )
            if word.startswith("--"):
                options.append(_long_option(word, words, source))
            else:
                options.extend(_short_options(word, words, source))
    except BotError as error:
        raise BotError(f"Slurm options from {source}: {error.message}", error.hint) from None
    return options


def as_text(options: Sequence[Option]) -> str:
    return " ".join(option.written for option in options)


def with_sources(options: Sequence[Option]) -> str:
    """Plain text, in which backticks mark code."""
    sources = dict.fromkeys(each.source for each in options)
    written = {s: as_text([each for each in options if each.source == s]) for s in sources}
    return ", ".join(
        "`{}` (from {})".format(text.replace("`", "'"), source) for source, text in written.items()
    )


def merge(*layers: Sequence[Option]) -> list[Option]:
    """The options that remain in effect when each one overrules those before it."""
    merged: list[Option] = []
    for layer in layers:
        for option in layer:
            merged = [earlier for earlier in merged if not _replaces(option, earlier)]
            merged.append(option)
    return merged


def check_untrusted(options: Sequence[Option]) -> None:
    """Raise unless the options only ask for resources and say how to schedule the job."""
    for option in options:
        if reason := _refusal(option):
            raise BotError(
                f"{_code(option.written)} from {option.source} is refused: it {reason}.",
                "Leave it out, or ask the bot's admin to add it to `slurm_params`.",
            )


def adopt(given: Sequence[Option], returned: str, source: str) -> list[Option]:
    """The options that a hook returned for `as_text(given)`. Its own changes are untrusted."""
    unclaimed = list(given)
    adopted = []
    for option in parse_options(returned, source):
        same = next((old for old in unclaimed if old.argument == option.argument), None)
        if same:
            unclaimed.remove(same)
        else:
            check_untrusted([option])
        adopted.append(same or option)
    return adopted


def value_of(options: Sequence[Option], name: str) -> str | None:
    """The value in effect for a full long name, such as `partition`."""
    return next((option.value for option in reversed(merge(options)) if option.name == name), None)


def requested(options: Sequence[Option]) -> Requested:
    """What the options ask for. A value that sbatch would reject counts as not given."""
    values = {option.name: option.value or "" for option in merge(options)}
    nodes = _count(values.get("nodes", "").partition("-")[0]) or 1
    tasks = _count(values.get("ntasks")) or _count(values.get("ntasks-per-node")) * nodes
    gpus = (
        _gpu_count(values.get("gpus", ""))
        or _gpu_count(values.get("gpus-per-node", "")) * nodes
        or _gpu_count(",".join(_gpu_entries(values.get("gres", "")))) * nodes
        or _gpu_count(values.get("gpus-per-task", "")) * (tasks or nodes)
    )
    tasks = tasks or _count(values.get("ntasks-per-gpu")) * gpus
    cpus = max(
        _count(values.get("cpus-per-task")) * (tasks or nodes) or tasks,
        _count(values.get("cpus-per-gpu")) * gpus,
        _count(values.get("mincpus")) * nodes,
    )
    # Left to itself Slurm grants one CPU on each node, or all of them for --exclusive.
    default_cpus = 0 if "exclusive" in values else nodes
    memory = (
        _memory(values.get("mem", "")) * nodes
        or _memory(values.get("mem-per-cpu", "")) * (cpus or default_cpus)
        or _memory(values.get("mem-per-gpu", "")) * gpus
    )
    return Requested(cpus or None, memory or None, _time(values.get("time", "")), gpus or None)


def _split(text_or_words: str | Sequence[str]) -> Sequence[str]:
    text = text_or_words if isinstance(text_or_words, str) else " ".join(text_or_words)
    if len(text) > MAX_CHARACTERS:
        raise BotError(f"they are longer than {MAX_CHARACTERS} characters.", "Shorten them.")
    if "\0" in text:
        raise BotError("they contain a NUL character.", "Remove it.")
    if not isinstance(text_or_words, str):
        return text_or_words
    try:
        return shlex.split(text)
    except ValueError:
        raise BotError(
            f"a quote or backslash is left open in {_code(text)}.", "Close or remove it."
        ) from None


def _long_option(word: str, rest: deque[str], source: str) -> Option:
    flag, equals, value = word.partition("=")
    name = _full_name(flag[2:])
    if equals:
        if name in table.NO_VALUE:
            raise BotError(f"{_code(flag)} takes no value.", f"Write `--{name}`.")
        return Option(name, value, source, f"{flag}={shlex.quote(value)}")
    option = Option(name, None, source, flag)
    # Only its plugin knows if an unknown option takes a value, but a bare word can be nothing else.
    bare_word_follows = bool(rest) and rest[0] != ":" and not rest[0].startswith("-")
    if name in table.NEEDS_VALUE or (name not in table.KNOWN and bare_word_follows):
        return _with_next_word(option, rest)
    return option


def _full_name(spelling: str) -> str:
    if not _LONG_NAME.fullmatch(spelling):
        raise BotError(f"{_code('--' + spelling)} is not an option.", "See `sbatch --help`.")
    if spelling in _SPELLINGS:
        return _SPELLINGS[spelling]
    names = sorted({name for full, name in _SPELLINGS.items() if full.startswith(spelling)})
    if len(names) > 1:
        choices = ", ".join(f"`--{name}`" for name in names)
        raise BotError(f"`--{spelling}` is ambiguous.", f"Write one of {choices}.")
    return names[0] if names else spelling


def _short_options(word: str, rest: deque[str], source: str) -> Iterator[Option]:
    for end, letter in enumerate(word[1:], start=2):
        if letter not in table.SHORT:
            raise BotError(f"sbatch has no option {_code('-' + letter)}.", "See `sbatch --help`.")
        option = Option(table.SHORT[letter], None, source, f"-{letter}")
        if option.name not in table.NO_VALUE and (value := word[end:]):
            yield replace(option, value=value, written=f"-{letter}{shlex.quote(value)}")
            return
        yield _with_next_word(option, rest) if option.name in table.NEEDS_VALUE else option


def _with_next_word(option: Option, rest: deque[str]) -> Option:
    if not rest:
        raise BotError(f"`{option.written}` needs a value.", f"Write `--{option.name}=VALUE`.")
    value = rest.popleft()
    return replace(option, value=value, written=f"{option.written} {shlex.quote(value)}")


def _replaces(later: Option, earlier: Option) -> bool:
    names = {later.name, earlier.name}
    if len(names) == 1:
        # A plugin's option may add up too, so sbatch gets each of its values.
        adds_up = later.name in table.ACCUMULATING or later.name not in table.KNOWN
        return not adds_up or (later.value is not None and later.value == earlier.value)
    if names == {"gres", "gpus-per-node"}:
        # Two ways to say the same thing, but --gres may hold other resources, which must stay.
        if later.name == "gres":
            return bool(_gpu_entries(later.value or ""))
        return ",".join(_gpu_entries(earlier.value or "")) == earlier.value
    return any(names <= rivals for rivals in table.RIVALS)


def _refusal(option: Option) -> str | None:
    value = option.value or ""
    if option.name not in table.KNOWN:
        return "is not an option that the bot knows to be harmless"
    if option.name in _REASONS:
        return _REASONS[option.name]
    if not value.isprintable():
        return "contains a control character"
    if option.name in table.HOST_LISTS and "/" in value:
        return "names a file on the bot's host"
    return None


def _code(text: str) -> str:
    """Someone else's text as one short piece of code in a message."""
    short = text if len(text) <= 120 else text[:117] + "..."
    visible = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in short)
    return "`{}`".format(visible.replace("`", "'") or "''")


def _count(text: str | None) -> int:
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else 0


def _gpu_entries(gres: str) -> list[str]:
    return [entry for entry in gres.split(",") if re.match(r"(gres[:/])?gpu(:|$)", entry)]


def _gpu_count(entries: str) -> int:
    """The sum of `2`, `a100:2`, `gpu:a100:2` and the like; without a number, an entry is one."""
    amounts = [entry.rpartition(":")[2] for entry in entries.split(",") if entry]
    return sum(_count(amount) if amount.isdigit() else 1 for amount in amounts)


def _memory(text: str) -> int:
    try:
        return parse_memory(text)
    except BotError:
        return 0


def _time(text: str) -> int | None:
    try:
        return parse_time_limit(text)
    except BotError:
        return None
