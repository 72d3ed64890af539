"""Which of a pull request's earlier builds, and which of their easyconfigs, a command means."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tasks.bot import Bot
from tasks.commands.request import Request
from tasks.site.targets import native_command, passes_filters
from tools.comments.commands import Arguments, CommandLine, refuse_stray_values
from tools.comments.easyconfigs import names
from tools.common.errors import BotError
from tools.common.text import clipped, did_you_mean
from tools.config.model import Config
from tools.config.repos import read_repositories
from tools.config.sections import NodeType
from tools.easybuild.software import split
from tools.model import PASSED, Build, Result

_MAX_NAMED = 10
_MAX_SUGGESTED = 6


def refuse_node_names(
    config: Config, arguments: Arguments, line: CommandLine | None = None
) -> None:
    """`zen4` is not a target, and nor is `for:arch=zen4`. With a `line`, the hint is all of it."""
    for word in arguments.plain_words:
        others = [each for each in line.words if each != word] if line else []
        lead = ["bot:", line.name] if line else []
        hints = dict.fromkeys(
            " ".join([*lead, native_command(node).removeprefix("bot: build "), *others])
            for node in _nodes_called(config, word)
        )
        if hints and not arguments.build_on:
            meant = " or ".join(f"`{each}`" for each in list(hints)[:_MAX_SUGGESTED])
            raise BotError(
                f"Write `for:` to choose a target, not only `{word}`.", f"Did you mean {meant}?"
            )


def _nodes_called(config: Config, word: str) -> list[NodeType]:
    """By its name in app.cfg, or else by a part of its CPU's or accelerator's name."""
    name = word.casefold().rpartition("=")[2].strip("/,")
    is_used = read_repositories(config).built_on
    nodes = {key: node for key, node in config.node_types.items() if is_used(node)}
    if named := [node for key, node in nodes.items() if key.casefold() == name]:
        return named
    return [
        node
        for node in nodes.values()
        if any(
            f"/{name}/" in f"/{each}/".casefold() for each in (node.cpu_subdir, node.accel) if each
        )
    ]


def chosen_builds(bot: Bot, builds: Iterable[Build], arguments: Arguments) -> list[Build]:
    """The id of any one job stands for its build."""
    refuse_node_names(bot.config(), arguments)
    refuse_stray_values(arguments)
    named = {job.build_id for name in arguments.jobid for job in bot.store.jobs.named(name)}
    return [
        build
        for build in builds
        if passes_filters(build.target, arguments) and (build.id in named or not arguments.jobid)
    ]


def builds_with_jobs(bot: Bot, request: Request) -> list[Build]:
    """The one that people most likely ask about comes first. Plain words are left to the caller."""

    def interest(build: Build) -> tuple[bool, bool, bool, int]:
        has_failed = build.result(require_tests=True) is Result.FAILED
        return (
            not build.is_outdated,
            has_failed or _has_failure(bot, build),
            build.is_open,
            build.id,
        )

    arguments = replace(request.arguments, plain_words=[])
    builds = chosen_builds(bot, bot.store.builds.of(request.pr), arguments)
    begun = (each for each in builds if bot.store.jobs.first_of(each.id).ref)
    return sorted(begun, key=interest, reverse=True)


def named_easyconfig(bot: Bot, request: Request, builds: Sequence[Build]) -> tuple[Build, str]:
    """The first of these builds that has worked on the easyconfig which the command names."""
    word, *more = request.arguments.plain_words
    known = [(build, name) for build in builds for name in _begun_by(bot, build)]
    for is_meant in (_is_file_name, _is_software):
        if found := [(build, name) for build, name in known if is_meant(word.casefold(), name)]:
            fitting = [name for build, name in found if build is found[0][0]]
            if fitting[1:]:
                raise BotError(
                    f"`{word}` fits {names(fitting, _MAX_NAMED)}.", "Write the whole name."
                )
            if more:
                raise BotError(
                    f"`{clipped(more[0], 100)}` is one word too many.", "Name one easyconfig."
                )
            return found[0]
    if word.replace(".", "").isdecimal() or "=" in word:
        refuse_stray_values(request.arguments)
    files = list(dict.fromkeys(name for _, name in known))
    hint = did_you_mean(word, [*(split(name).name for name in files), *files]) or "."
    raise BotError(
        f"No job of this pull request has worked on `{clipped(word, 100)}`{hint}",
        f"There are {names(files, _MAX_NAMED)}." if files else "",
    )


def _has_failure(bot: Bot, build: Build) -> bool:
    if build.report:
        return build.report.ended_as not in (*PASSED, Result.CANCELLED)
    return bool(bot.store.installations.counts(build.id).get("failed"))


def _begun_by(bot: Bot, build: Build) -> list[str]:
    if build.staging:
        begun = bot.store.installations.of(build.id, "failed", "building", "built", "cancelled")
        return [each.easyconfig for each in begun if each.job_id]
    job = bot.store.jobs.first_of(build.id)
    used = [each.easyconfig for each in job.report.easyconfigs] if job.report else []
    failed = [each.easyconfig for each in job.report.causes] if job.report else []
    return list(filter(None, dict.fromkeys([*used, *failed] or job.work.easyconfigs)))


def _is_file_name(word: str, easyconfig: str) -> bool:
    """Also as a module is usually called."""
    return word.replace("/", "-").removesuffix(".eb") == easyconfig.casefold().removesuffix(".eb")


def _is_software(word: str, easyconfig: str) -> bool:
    software = split(easyconfig)
    return word.replace("/", "-") in (software.name.casefold(), software.label.casefold())
