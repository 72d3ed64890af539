"""`bot: build`: from a command to new builds in the store, each with its first job."""

import re
import shutil
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from tasks.bot import Bot
from tasks.builds.standing import goal_of, standing_of
from tasks.commands.cancel import is_cancelled_already
from tasks.commands.choosing import refuse_node_names
from tasks.commands.pinning import pinned_source
from tasks.commands.request import Commit, Request, command
from tasks.site.changes import changes_by_repository, robot_paths_for, with_what_was_built
from tasks.site.installed import without_installed
from tasks.site.overrides import check_overrides, overrides_in
from tasks.site.targets import native_command, passes_filters, requested_targets
from tools.comments.commands import refuse_stray_values
from tools.comments.markdown import code
from tools.comments.standing import needs_building
from tools.common import units
from tools.common.errors import BotError
from tools.common.text import clipped
from tools.config.model import Config
from tools.config.repos import read_repositories
from tools.graph.changes import Changes
from tools.model import Build, Change, Job, Overrides, Setup, Source, Target, Work
from tools.store.inbox import Outcome
from tools.store.outbox import Urgency

Wanted = Sequence[tuple[Target, Overrides]]
NOTHING_MISSING = (
    "Nothing is missing: each of these targets is built, is under way, or is not affected."
)
_LIKE_A_TARGET = re.compile(r"(?=.*[A-Za-z]).*[\d/=].*")


@command("build", example="bot: build for:arch=x86_64/amd/zen4", needs_build_permission=True)
def build(bot: Bot, request: Request) -> Outcome | Commit:
    """Build this pull request: once for each matching node type and repository."""
    wanted = wanted_builds(bot, request)
    return wanted if isinstance(wanted, Outcome) else start_builds(bot, request, wanted)


def wanted_builds(bot: Bot, request: Request) -> Wanted | Outcome:
    """What the command asks for, or else the answer that says why that is nothing."""
    config, arguments = bot.config(), request.arguments
    if not arguments.build_for:
        refuse_node_names(config, arguments, request.line)
        unknown = [each for each in arguments.plain_words if _LIKE_A_TARGET.fullmatch(each)]
        if unknown and not arguments.build_on:
            lead = f"No node type here is called {code(clipped(unknown[0], 100))}."
            return Outcome("refused", _choices(lead, config))
        refuse_stray_values(arguments)
    if arguments.only_missing and not (arguments.build_for or config.default_targets):
        # With no default, the targets are those that the pull request was built for.
        known = dict.fromkeys(each.target for each in bot.store.builds.of(request.pr))
        again = [
            t for t in known if t.node_type in config.node_types and passes_filters(t, arguments)
        ]
        if again:
            return [(target, overrides_in(arguments)) for target in again]
    if not arguments.build_for and (arguments.build_on or not config.default_targets):
        return Outcome("refused", _choices("Name the target with `for:`.", config))
    targets = requested_targets(config, arguments)
    if not targets:
        return Outcome("no match", _choices("No node type here matches.", config))
    return [(target, overrides_in(arguments)) for target in targets]


def start_builds(bot: Bot, request: Request, wanted: Wanted) -> Commit:
    wanted = [each for each in wanted if not is_cancelled_already(bot, request, each[0])]
    new = new_builds(bot, request, wanted) if wanted else []

    def store() -> Outcome:
        if wanted:
            source, changes = _pinned(bot, request, wanted[0][0])
            bot.show_totals(request.pr, source, _unconcerned(changes))
        if wanted and not new:
            return Outcome("answered", NOTHING_MISSING)
        earlier, added, repeated = bot.store.builds.of(request.pr), 0, []
        # A cancel may have come during the fetch.
        for build, job in (e for e in new if not is_cancelled_already(bot, request, e[0].target)):
            if twin := next((each for each in earlier if _does_the_same(each, build)), None):
                repeated.append(twin)
            else:
                _add(bot, build, job, earlier)
                added += 1
        if repeated and not added:
            return Outcome("answered", _under_way_already(bot, repeated))
        if repeated:
            topic = f"repeat in {request.comment.comment_id}.{request.line.number}"
            bot.reply(request.pr, topic, _under_way_already(bot, repeated))
        return Outcome("accepted", f"{units.count(added, 'job')} to be submitted.", added)

    return store


def _add(bot: Bot, build: Build, job: Job, earlier: Sequence[Build]) -> None:
    bot.store.builds.add(build, job)
    # The comment of the target's last build may offer the label, which now goes by this one.
    for last in [each for each in earlier if each.target == build.target][-1:]:
        if last.staging and last.comment.id and not last.is_open:
            bot.show(last, Urgency.PROGRESS)


def _does_the_same(earlier: Build, build: Build) -> bool:
    asked = [(each.target, each.source, each.overrides) for each in (earlier, build)]
    return earlier.is_open and not earlier.cancel and asked[0] == asked[1]


def _under_way_already(bot: Bot, builds: Sequence[Build]) -> str:
    named = []
    for each in builds:
        name = bot.store.jobs.first_of(each.id).name
        named.append(code(str(each.target)) + (name and f" (job {code(name)})"))
    return (
        f"The same build is under way already for {', '.join(named)}, so no second one was "
        "started. To start again, send `bot: cancel` and then `bot: retry`."
    )


def new_builds(bot: Bot, request: Request, wanted: Wanted) -> list[tuple[Build, Job]]:
    """Checked and pinned to a commit, but not stored."""
    config = bot.config()
    age_s = request.received.age_of(request.comment.at)
    if age_s > config.event_handler.max_command_age:
        raise BotError(
            f"This command was {units.duration(age_s)} old when the bot could handle it.",
            f"If it is still wanted, send `{request.line}` again.",
        )
    for overrides in dict.fromkeys(overrides for _, overrides in wanted):
        check_overrides(config.buildenv, overrides)
    if not request.arguments.only_missing:
        _check_limits(bot, request, len(wanted))
    bot.react(request.pr, request.comment.comment_id, "eyes")

    source, changes = _pinned(bot, request, wanted[0][0])
    earlier, unconcerned = bot.store.builds.of(request.pr), _unconcerned(changes)
    if request.arguments.only_missing:
        found = standing_of(config, earlier, source.head_sha, source.base_branch, unconcerned).found
        wanted = [
            (target, overrides)
            for target, overrides in wanted
            if needs_building(found, goal_of(target)) and target.repo_id.lower() not in unconcerned
        ]
        _check_limits(bot, request, len(wanted))
    directories = _job_directories(config, request, [target for target, _ in wanted])
    new = []
    for (target, overrides), directory in zip(wanted, directories, strict=True):
        changes = _pinned(bot, request, target)[1]
        own = changes.get(target.repo_id, Changes())
        change = Change(own.easyconfigs, own.more, own.warnings, unconcerned)
        build = Build(
            request.pr, request.comment.sender, target, directory, source, overrides, change
        )
        build.asked_at = request.comment.at
        estimate = request.once(
            ("estimate", source, target.repo_id, robot_paths_for(config, target)),
            partial(with_what_was_built, bot, changes, target.repo_id, source, earlier),
        )
        estimate = without_installed(bot, target, estimate)
        setup = Setup(
            pack_event=request.received.id if _is_packed(bot, target, overrides) else None
        )
        new.append(
            (build, Job(directory, Work(own.easyconfigs, own.more > 0, estimate), setup=setup))
        )
    return new


def _pinned(bot: Bot, request: Request, target: Target) -> tuple[Source, Mapping[str, Changes]]:
    """Only the first call for a comment and a target's robot paths does any work."""
    source = pinned_source(bot, request)
    find = partial(changes_by_repository, bot, request.pr.repo, source, target)
    return source, request.once((source, robot_paths_for(bot.config(), target)), find)


def _unconcerned(changes: Mapping[str, Changes]) -> tuple[str, ...]:
    return tuple(repo_id.lower() for repo_id, each in changes.items() if not each.is_concerned)


def _is_packed(bot: Bot, target: Target, overrides: Overrides) -> bool:
    by_default = bot.config().node_types[target.node_type].pack
    return bot.scheduler.has_steps and (by_default if overrides.pack is None else overrides.pack)


def _choices(lead: str, config: Config) -> str:
    in_use = filter(read_repositories(config).built_on, config.node_types.values())
    commands = "\n".join(dict.fromkeys(f"- {code(native_command(node))}" for node in in_use))
    return f"{lead} This instance builds:\n\n{commands}" if commands else lead


def _check_limits(bot: Bot, request: Request, jobs: int) -> None:
    """For the first jobs of new builds. A graph adds its further jobs within the same limits."""
    config = bot.config()
    limits = config.bot_control
    if request.earlier_jobs + jobs > limits.max_jobs_per_comment:
        raise BotError(
            f"That would make {request.earlier_jobs + jobs} jobs from one comment; "
            f"the limit is {limits.max_jobs_per_comment}.",
            "Choose fewer targets with `on:` or `repository:`, or use several comments.",
        )
    unfinished = bot.store.builds.load_of(request.pr)[1]
    if unfinished + jobs > limits.max_jobs_per_pr:
        raise BotError(
            f"That would give this pull request {unfinished + jobs} unfinished jobs; "
            f"the limit is {limits.max_jobs_per_pr}.",
            "Wait for some to end, or stop them with `bot: cancel`.",
        )
    base = config.buildenv.jobs_base_dir
    free = shutil.disk_usage(next(path for path in (base, *base.parents) if path.exists())).free
    if free < config.buildenv.min_free_space:
        raise BotError(
            f"The disk for jobs is nearly full: {units.size(free)} is free, and a build needs "
            f"{units.size(config.buildenv.min_free_space)}.",
            "Ask an admin to make room with `eessi-bot clean`.",
        )


def _job_directories(config: Config, request: Request, targets: list[Target]) -> list[Path]:
    event = Path(
        config.buildenv.jobs_base_dir,
        time.strftime("%Y.%m", time.localtime(request.received.received_at)),
        request.pr.directory_name,
        f"event_{request.received.delivery}",
    )
    run = f"run_{request.earlier_runs:03d}"
    directories: list[Path] = []
    for target in targets:
        inside = Path(str(target))
        if config.is_legacy:
            inside = Path(target.node_type.replace("/", "_"), target.repo_id)
        # Several node types may build the same target.
        runs = (run, *(f"{run}_{number}" for number in range(1, len(targets))))
        candidates = (event / each / inside for each in runs)
        directories.append(next(path for path in candidates if path not in directories))
    return directories
