"""`bot: build`: from a command to new builds in the store. `submit` takes them from there."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from tasks.bot import Bot
from tasks.commands.cancel import is_cancelled_already
from tasks.commands.pinning import pinned_source
from tasks.commands.request import Commit, Request, command
from tasks.pipeline.graph import changes_by_repository, with_what_was_built
from tasks.pipeline.overrides import check_overrides, overrides_in
from tasks.pipeline.summary import goal_of, listed
from tasks.pipeline.targets import native_command, passes_filters, requested_targets
from tools.comments.commands import refuse_stray_values
from tools.comments.markdown import code
from tools.comments.standing import covered_goals
from tools.common import units
from tools.common.errors import BotError
from tools.config.model import Config
from tools.config.repos import read_repositories
from tools.graph.summary import Changes
from tools.model import UNFINISHED, Build, Overrides, Target
from tools.store.inbox import Outcome

Wanted = Sequence[tuple[Target, Overrides]]
NOTHING_MISSING = "Nothing is missing: each of these targets is built, under way or not concerned."


@command("build", example="bot: build for:arch=x86_64/amd/zen4", needs_build_permission=True)
def build(bot: Bot, request: Request) -> Outcome | Commit:
    """Build this pull request: one job for each matching node type and repository."""
    wanted = wanted_builds(bot, request)
    return wanted if isinstance(wanted, Outcome) else start_builds(bot, request, wanted)


def wanted_builds(bot: Bot, request: Request) -> Wanted | Outcome:
    """What the command asks for, or else the answer that says why that is nothing."""
    config, arguments = bot.config(), request.arguments
    if not arguments.build_for:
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
        return Outcome("not for us", _choices("No node type here matches.", config))
    return [(target, overrides_in(arguments)) for target in targets]


def start_builds(bot: Bot, request: Request, wanted: Wanted) -> Commit:
    wanted = [each for each in wanted if not is_cancelled_already(bot, request, each[0])]
    builds = new_builds(bot, request, wanted) if wanted else []

    def store() -> Outcome:
        if wanted and not builds:
            return Outcome("answered", NOTHING_MISSING)
        # A cancel may have come during the fetch.
        left = [each for each in builds if not is_cancelled_already(bot, request, each.target)]
        for each in left:
            bot.store.builds.add(each)
            bot.show_summary(each.pr)
        return Outcome("accepted", f"{units.count(len(left), 'job')} to be submitted.", len(left))

    return store


def new_builds(bot: Bot, request: Request, wanted: Wanted) -> list[Build]:
    """Checked and pinned to a commit, but not stored."""
    config = bot.config()
    age_s = request.received.age_of(request.comment.at)
    if age_s > config.event_handler.max_command_age:
        raise BotError(
            f"This command was {units.duration(age_s)} old when the bot could start on it.",
            f"If it is still wanted, send `{request.line}` again.",
        )
    for overrides in dict.fromkeys(overrides for _, overrides in wanted):
        check_overrides(config.buildenv, overrides)
    if not request.arguments.only_missing:
        _check_limits(bot, request, len(wanted))
    bot.react(request.pr, request.comment.comment_id, "eyes")

    source = pinned_source(bot, request)
    changes = request.once(source, lambda: changes_by_repository(bot, request.pr, source))
    earlier = bot.store.builds.of(request.pr)
    unconcerned = [repo_id.lower() for repo_id, each in changes.items() if not each.is_concerned]
    if request.arguments.only_missing:
        jobs = (listed(config, each) for each in earlier)
        covered = covered_goals(jobs, source.head_sha, source.base_branch)
        wanted = [
            (target, overrides)
            for target, overrides in wanted
            if goal_of(target) not in covered and target.repo_id.lower() not in unconcerned
        ]
        _check_limits(bot, request, len(wanted))
    directories = _job_directories(config, request, [target for target, _ in wanted])
    builds = []
    for (target, overrides), directory in zip(wanted, directories, strict=True):
        own = changes.get(target.repo_id, Changes())
        builds.append(
            Build(
                request.pr,
                request.comment.sender,
                target,
                directory,
                source,
                overrides,
                asked_at=request.comment.at,
                warnings=list(own.warnings),
                easyconfigs=list(own.easyconfigs),
                more_easyconfigs=own.more,
                graph=with_what_was_built(changes, target.repo_id, source, earlier),
                unconcerned=unconcerned,
                pack_event=request.received.id if _is_packed(bot, target, overrides) else None,
            )
        )
    return builds


def _is_packed(bot: Bot, target: Target, overrides: Overrides) -> bool:
    by_default = bot.config().node_types[target.node_type].pack
    return bot.scheduler.has_steps and (by_default if overrides.pack is None else overrides.pack)


def _choices(lead: str, config: Config) -> str:
    in_use = filter(read_repositories(config).built_on, config.node_types.values())
    commands = "\n".join(dict.fromkeys(f"- {code(native_command(node))}" for node in in_use))
    return f"{lead} This instance builds:\n\n{commands}" if commands else lead


def _check_limits(bot: Bot, request: Request, jobs: int) -> None:
    config = bot.config()
    limits = config.bot_control
    if request.earlier_jobs + jobs > limits.max_jobs_per_comment:
        raise BotError(
            f"That would make {request.earlier_jobs + jobs} jobs from one comment; "
            f"the limit is {limits.max_jobs_per_comment}.",
            "Narrow it down with `on:` or `repository:`, or use several comments.",
        )
    unfinished = sum(each.state in UNFINISHED for each in bot.store.builds.of(request.pr))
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
        f"pr_{request.pr.number}",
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
