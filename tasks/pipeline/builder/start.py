"""Begin a build by the bot's own builder: its staging directory, and its first job."""

import statistics
import time
from pathlib import Path

from tasks.bot import Bot
from tasks.pipeline.builder.parts import PARTS, add_part, max_jobs
from tasks.pipeline.confinement import hidden_from_jobs
from tasks.pipeline.graph import changes_by_repository
from tasks.pipeline.prepare import Prepared
from tools.builder import grouping, mounted, staging, target_options
from tools.common import trees
from tools.common.errors import BotError
from tools.config.model import real_accelerator
from tools.config.stacks import sharing_stack
from tools.graph.summary import MAX_EASYCONFIGS, Changes
from tools.model import Build, Graph, Installation, Part, Plan, State
from tools.slurm.options import Layer

_WAITS_COUNT, _WAITS_AGE_S = 9, 7 * 86400
_MAX_PROBLEMS = 5


class NothingToBuildError(BotError):
    pass


def start(bot: Bot, build: Build, prepared: Prepared) -> None:
    config, changes = bot.config(), buildable_changes(bot, build)
    _check_target(bot, build, changes)
    plan = Plan(
        staging.pull_directory(config, build.pr) / build.token,
        config.installpath(build.target),
        tuple(each for each in prepared.options if each.source == Layer.HOOK),
        prepared.hook_removed,
        queue_wait_s(bot, build),
    )
    # The hook or the pull request may have put links there.
    for name in PARTS, staging.LOGS:
        trees.remove(build.directory / name)
    mounted.check(bot.store.directory, plan.installpath)
    present = mounted.remember(bot.store.directory, plan.installpath)
    entries, edited, reusable = changes.entries, changes.edited, _reusable(bot, build)
    staging.make(config, build, plan, entries, edited, reusable, _hidden(bot), present)

    is_parallel = max_jobs(bot) == 1
    builds_all = is_parallel or _is_one_job_sooner(prepared.graph, plan.queue_wait_s)
    with bot.store.builds.edit(build.id) as build:
        build.state, build.plan, build.pack_event = State.IN_PARTS, plan, None
        build.graph, build.not_before = prepared.graph, 0
        # Rules and sizing go by each job's own easyconfigs.
        build.options = [
            each
            for each in prepared.options
            if each.source != Layer.SIZING and not each.source.startswith("the rule ")
        ]
        first = Part(build.id, surveys=True, builds_all=builds_all, is_parallel=is_parallel)
        add_part(bot, build, first, prepared.graph if builds_all else Graph())
        bot.show_status(build)


def _check_target(bot: Bot, build: Build, changes: Changes) -> None:
    config, target = bot.config(), build.target
    node = config.node_types[target.node_type]
    target_options.check(target, node.cpu_subdir, changes.entries)
    hint = "An admin has to end `[easybuild] installpath` with `/{arch}/{accelerator}`."
    if others := sharing_stack(config, target):
        what = f"Code for `{target}` would go into the stack of the node type `{others[0]}`."
        raise BotError(what, hint)
    has = mounted.seen(bot.store.directory, config.installpath(target)).accelerator
    if has and target.accelerator not in ("", has, real_accelerator(node)):
        raise BotError(f"Code for `{target}` would go into a stack for `{has}`.", hint)


def _reusable(bot: Bot, build: Build) -> list[Installation]:
    """What `fresh:on` has once rejected stays rejected."""
    found: list[Installation] = []
    for each in bot.store.builds.of(build.pr):
        if each.target == build.target and each.id <= build.id:
            found = [] if each.wishes.is_fresh else found
            found += each.plan.in_stage("built", "reused") if each.plan else []
    return found


def buildable_changes(bot: Bot, build: Build) -> Changes:
    assert build.source
    changes = changes_by_repository(bot, build.pr, build.source).get(
        build.target.repo_id, Changes()
    )
    if not changes.is_readable:
        raise BotError(" ".join(changes.warnings[:_MAX_PROBLEMS]), "Push a fix, then `bot: retry`.")
    if changes.more:
        raise BotError(f"It adds over {MAX_EASYCONFIGS:,} easyconfigs.", "Split the pull request.")
    if problems := [each.problem for each in changes.entries if each.problem]:
        hint = "Leave it out. An admin can give `eb` options in `[easybuild] options` in app.cfg."
        raise BotError(" ".join(problems[:_MAX_PROBLEMS]), hint)
    if not changes.entries:
        raise NothingToBuildError(
            "No entry of an easystack is new or changed, and no easyconfig that one needs."
        )
    return changes


def queue_wait_s(bot: Bot, build: Build) -> float:
    since = time.time() - _WAITS_AGE_S
    waits = bot.store.builds.queue_waits(build.target.node_type, since, _WAITS_COUNT)
    config = bot.config()
    is_delayed = config.buildenv.job_handover_protocol == "delayed_begin"
    return max(0, statistics.median(waits or [0]) - is_delayed * config.begin_delay_s)


def _is_one_job_sooner(estimate: Graph, wait_s: float) -> bool:
    needs = {each.easyconfig: each.needs for each in estimate.builds}
    times = {each.easyconfig: each.expected_s or grouping.GUESSED_S for each in estimate.builds}
    return grouping.is_one_job_sooner(grouping.Work(needs, times), wait_s)


def _hidden(bot: Bot) -> list[Path]:
    logs = bot.config().buildenv.build_logs_dir
    return [bot.store.directory, *hidden_from_jobs(bot.config()), *([Path(logs)] if logs else [])]
