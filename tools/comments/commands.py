"""The `bot:` commands in a comment, and their arguments."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from markdown_it import MarkdownIt

from tools.common.errors import BotError
from tools.common.text import did_you_mean
from tools.config.repos import DEFAULT_ID
from tools.config.sections import PATH_OF_NAMES
from tools.model import BranchRef, Build, Target

ARGUMENT_HELP = {
    "for:arch=A[,accel=G]": "what to build for, literally",
    "on:arch=P[,accel=Q]": "which nodes to build on; without it, those that match `for:`",
    "architecture:P": "only on nodes with such a CPU",
    "accelerator:Q": "only on nodes with such an accelerator",
    "repository:P": "only for such repositories",
    "instance:P": "only this bot instance is meant",
    "commit:SHA": "build this commit of the pull request",
    "exportvariable:NAME=value": "set a variable in the job, if the site allows it",
    "submit_args:OPTION": "add an sbatch option, if the site allows it",
    "profile:on": "profile the job, or with `off` don't",
    "pack:on": "put this comment's builds on one node type in one allocation, or with `off` don't",
    "fresh:on": "reuse nothing from this pull request's earlier builds",
    "jobid:N": "only this job",
    "only:missing": "only the targets that the change concerns, and that are not built or running",
    "find:TEXT": 'for `bot: log`: the lines with this text; write `find:"two words"`',
    "page:N": "for `bot: log`: this page, counted from the start",
}
MAX_LINE_LENGTH = 2000
_MAX_TARGET_LENGTH = 100
_SHORTEST_NAME = 3
_ABBREVIABLE = (
    *("architecture", "accelerator", "repository", "instance", "exportvariable"),
    *("submit_args", "jobid", "commit", "profile", "pack", "only", "find", "page", "fresh"),
)
_IN_FULL = {"on": "on", "for": "for", "job_env_vars": "exportvariable"}
# Any other value with a colon is more likely two arguments without a space.
_MAY_HOLD_A_COLON = {"exportvariable", "submit_args", "find"}


@dataclass(frozen=True)
class CommandLine:
    number: int
    name: str
    words: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join(("bot:", self.name, *self.words)).strip()


@dataclass(frozen=True)
class Platform:
    """The value of `for:` or `on:`."""

    arch: str = ""
    accel: str = ""


@dataclass
class Arguments:
    build_for: Platform | None = None
    build_on: Platform | None = None
    # These four are patterns, all of which must match.
    architecture: list[str] = field(default_factory=list)
    accelerator: list[str] = field(default_factory=list)
    repository: list[str] = field(default_factory=list)
    instance: list[str] = field(default_factory=list)
    exportvariable: list[str] = field(default_factory=list)
    submit_args: list[str] = field(default_factory=list)
    jobid: list[str] = field(default_factory=list)
    commit: str | None = None
    profile: bool | None = None
    pack: bool | None = None
    fresh: bool = False
    only_missing: bool = False
    find: str = ""
    page: int | None = None
    plain_words: list[str] = field(default_factory=list)

    @property
    def has_filters(self) -> bool:
        lists = self.architecture, self.accelerator, self.repository, self.jobid
        return any((self.build_for, self.build_on, *lists))


def find_commands(body: str) -> list[CommandLine]:
    """Lines that start with `bot:`, apart from those in a code fence or an HTML comment."""
    lines = re.split(r"\r\n|\r|\n", body)
    not_commands = set(_fenced_or_hidden(body))
    commands = []
    for number, line in enumerate(lines):
        text = line.lstrip("\ufeff").strip()
        if text.startswith("bot:") and number not in not_commands:
            name, *words = text.removeprefix("bot:").split() or [""]
            commands.append(CommandLine(number + 1, name, tuple(words)))
    return commands


def instance_patterns(line: CommandLine) -> list[str]:
    """Whom the line is meant for, which matters even if the rest of it can't be read."""
    pairs = (word.partition(":") for word in line.words)
    return [value for name, _, value in pairs if value and _full_name(name) == "instance"]


def parse_arguments(line: CommandLine) -> Arguments:
    if len(str(line)) > MAX_LINE_LENGTH:
        raise BotError(f"The line is longer than {MAX_LINE_LENGTH} characters.", "Shorten it.")
    arguments = Arguments()
    for word in re.findall(r'find?:"[^"]*"|\S+', " ".join(line.words)):
        written, colon, value = word.partition(":")
        if not colon:
            arguments.plain_words.append(word)
            continue
        name = _full_name(written)
        if name is None:
            hint = did_you_mean(written.lower(), (*_ABBREVIABLE, *_IN_FULL, "arch", "repo")) or "."
            raise BotError(f"`{written}:` is not an argument{hint}", "`bot: help` lists them.")
        if not value:
            raise BotError(f"`{word}` has no value.", "Write it right after the colon.")
        if ":" in value and name not in _MAY_HOLD_A_COLON:
            raise BotError(f"`{word}` has a second colon.", "Put a space between arguments.")
        _set(arguments, name, value)
    return arguments


def refuse_stray_values(arguments: Arguments) -> None:
    """For commands that would act on more than was meant if such a word were ignored."""
    for word in arguments.plain_words:
        if word.replace(".", "").isdecimal():
            raise BotError(f"`{word}` needs a name.", f"Did you mean `jobid:{word}`?")
        if re.search(r"[\d/=]", word):
            meant = f"for:arch={word.rpartition('arch=')[2]}"
            raise BotError(f"`{word}` needs a name.", f"Did you mean `{meant}`?")


def check_target(name: str, value: str) -> str:
    """A literal target becomes a path and a value in job.cfg."""
    if len(value) > _MAX_TARGET_LENGTH or not re.fullmatch(PATH_OF_NAMES, value, re.ASCII):
        raise BotError(
            f"`{value}` can't be the target's `{name}`.",
            "A target is a literal name such as `x86_64/amd/zen4` or `nvidia/cc90`, of at most "
            f"{_MAX_TARGET_LENGTH} characters.",
        )
    return value


def command_for(target: Target, name: str = "build") -> str:
    """The command that builds this target again, and no other."""

    def platform(arch: str, accelerator: str) -> str:
        return f"arch={arch}" + (accelerator and f",accel={accelerator}")

    node = platform(target.node_arch, target.node_accelerator or target.accelerator_pattern or "")
    wanted = platform(target.arch, target.accelerator)
    on = "" if node == wanted else f" on:{node}"
    repository = "" if target.repo_id == DEFAULT_ID else f" repo:{target.repo_id}"
    return f"bot: {name}{on} for:{wanted}{repository}"


def command_to_repeat(build: Build, name: str = "retry") -> str:
    """A sync has no pull request to comment on."""
    if not isinstance(build.origin, BranchRef):
        return command_for(build.target, name)
    where = "--repo", build.origin.repo, "--branch", build.origin.branch
    verb = "status" if build.only_compares else "sync"
    return shlex.join(["eessi-bot", "stack", verb, *where, "--target", build.target.node_type])


def _fenced_or_hidden(body: str) -> Iterator[int]:
    if not any(mark in body for mark in ("```", "~~~", "<!--")):
        return
    for token in MarkdownIt().disable("inline").parse(body):
        is_hidden = token.type == "html_block" and token.content.lstrip().startswith("<!--")
        if token.map and (token.type == "fence" or is_hidden):
            yield from range(*token.map)


def _full_name(written: str) -> str | None:
    if len(written) >= _SHORTEST_NAME:
        for name in _ABBREVIABLE:
            if name.startswith(written):
                return name
    return _IN_FULL.get(written)


def _set(arguments: Arguments, name: str, value: str) -> None:
    if name in ("for", "on"):
        if getattr(arguments, f"build_{name}"):
            raise BotError(f"`{name}:` is there twice.", "Use one line for each target.")
        setattr(arguments, f"build_{name}", _platform(name, value))
    elif name == "commit":
        if not re.fullmatch(r"[0-9a-fA-F]{7,64}", value):
            raise BotError(f"`{value}` is not a commit id.", "Give at least 7 of its digits.")
        arguments.commit = value.lower()
    elif name == "only":
        if value != "missing":
            raise BotError(f"`only:{value}` is not valid.", "Write `only:missing`.")
        arguments.only_missing = True
    elif name == "find":
        arguments.find = re.sub(r'^"(.+)"$', r"\1", value)
    elif name == "page":
        if not re.fullmatch(r"[1-9][0-9]{0,11}", value):
            raise BotError(f"`{value}` is not a page.", "The first is `page:1`.")
        arguments.page = int(value)
    elif name in ("profile", "pack", "fresh"):
        if value not in ("on", "off"):
            raise BotError(f"`{name}:{value}` is not valid.", f"Write `{name}:on` or `{name}:off`.")
        setattr(arguments, name, value == "on")
    else:
        getattr(arguments, name).append(value)


def _platform(name: str, value: str) -> Platform:
    form = f"Write `{name}:arch=A` or `{name}:arch=A,accel=G`."
    parts: dict[str, str] = {}
    # A comma that no name follows belongs to a pattern, such as `zen{2,4}`.
    for part in re.split(r",(?=[A-Za-z])", value):
        written, _, its_value = part.partition("=")
        key = _full_name(written)
        if key not in ("architecture", "accelerator") or key in parts or not its_value:
            raise BotError(f"`{part}` is not valid in `{name}:{value}`.", form)
        parts[key] = its_value
    platform = Platform(parts.get("architecture", ""), parts.get("accelerator", ""))
    if name == "for":
        if not platform.arch:
            raise BotError(f"`for:{value}` names no architecture.", form)
        check_target("arch", platform.arch)
        if platform.accel:
            check_target("accel", platform.accel)
    return platform
