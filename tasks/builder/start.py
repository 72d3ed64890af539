"""Begin a build by the bot's own builder: its staging directory, and its first job."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tasks.bot import Bot
from tasks.builder.jobs import JOBS, max_jobs, with_hook
from tasks.builder.survey import queue_wait_s
from tasks.jobs.options import all_options, of_node_type
from tasks.site.changes import question_for
from tasks.site.confinement import hidden_from_jobs
from tasks.site.installed import stack_of, what_is_known, without_repeats
from tools.builder import grouping, mounted, target_options
from tools.builder.staging import LOGS, make, origin_directory
from tools.common import trees
from tools.common.errors import BotError
from tools.config.model import real_accelerator
from tools.config.stacks import sharing_stack
from tools.easybuild.touched import Entries
from tools.graph.entries import all_entries, entries_for
from tools.model import Build, Estimate, Installation, Job, Source, Stage, Staging, Target
from tools.slurm.options import Layer, Option

_MAX_PROBLEMS = 5
MAX_EASYCONFIGS = 10_000
_SYNCS_REUSED = 3
_MAX_FILES = 50_000
_NOT_PACKED = (
    "`pack:on` has no effect, since the jobs of the bot's own builder are not packed. For one job "
    "that builds everything, an admin can set `[easybuild] max_jobs = 1`."
)


class NothingToBuildError(BotError):
    pass


def start(
    bot: Bot,
    build: Build,
    job: Job,
    estimate: Estimate,
    before_hook: Sequence[Option],
    after_hook: Sequence[Option],
) -> tuple[Build, Job]:
    """Both as they are afterwards. The job is now the one that finds out what is missing."""
    config, entries = bot.config(), entries_of(bot, build)
    if new := [each for each in entries.warnings if each not in build.change.warnings]:
        with bot.store.builds.edit(build.id) as build:
            build.change = replace(build.change, warnings=(*build.change.warnings, *new))
    check_buildable(bot, build, entries)
    staging = Staging(
        origin_directory(config, build.origin) / build.token,
        config.installpath(build.target),
        hook_options=tuple(each for each in after_hook if each.source == Layer.HOOK),
        hook_removed=tuple(sorted({e.name for e in before_hook} - {e.name for e in after_hook})),
        has_easystacks=entries.neighbours is None,
    )
    common = with_hook(staging, of_node_type(config, build.target.node_type))
    staging.options = tuple(all_options(config, build.overrides, job, [], common))
    # The hook or the pull request may have put links there.
    for name in JOBS, LOGS:
        trees.remove(build.directory / name)
    mounted.check(bot.store.directory, staging.installpath)
    present = mounted.remember(bot.store.directory, staging.installpath)
    entries, known = without_repeats(bot, build, entries), what_is_known(bot, build, entries)
    make(config, build, staging, entries, known, _reusable(bot, build), _hidden(bot), present)

    is_parallel = max_jobs(bot) == 1 and not build.only_compares
    is_small = not build.purpose and _is_one_job_sooner(estimate, queue_wait_s(bot, build))
    builds_all = is_parallel or is_small
    with bot.store.builds.edit(build.id) as build, bot.store.jobs.edit(job.id) as job:
        build.staging, job.setup.pack_event = staging, None
        job.work = replace(job.work, surveys=True, builds_all=builds_all, is_parallel=is_parallel)
        job.warn(_NOT_PACKED if build.overrides.pack else "")
    return build, job


def _check_target(bot: Bot, build: Build, entries: Entries) -> None:
    config, target = bot.config(), build.target
    node = config.node_types[target.node_type]
    target_options.check(target, node.cpu_subdir, entries.asked_for)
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
    builds = bot.store.builds
    most = 0 if build.only_compares else _SYNCS_REUSED * len(bot.config().node_types)
    for each in builds.latest_syncs(build.origin, most) if build.sync else builds.of(build.origin):
        if each.target == build.target and each.id <= build.id:
            found = [] if each.overrides.is_fresh else found
            # What has only failed a sync's tests need not be built again.
            stages: tuple[Stage, ...] = "built", "reused", "failed", "blocked"
            its = bot.store.installations.of(each.id, *stages)
            found += [one for one in its if one.is_staged or one.digest]
    return found


def entries_of(bot: Bot, build: Build) -> Entries:
    assert build.source
    repo, target = build.origin.repo, build.target
    if not build.sync:
        return entries_in(bot, repo, build.source, target)
    wanted = bot.store.stack_log.wanted_somewhere(repo, target.repo_id)
    return all_entries(question_for(bot, repo, build.source, target), target, wanted)


def entries_in(bot: Bot, repo: str, source: Source, target: Target) -> Entries:
    """Of a change."""
    options = bot.config().easybuild_for(target).options
    return entries_for(question_for(bot, repo, source, target), target, options)


def check_buildable(bot: Bot, build: Build, entries: Entries) -> None:
    if entries.problems:
        hint = "Merge a fix." if build.sync else "Push a fix, then `bot: retry`."
        raise BotError(" ".join(entries.problems[:_MAX_PROBLEMS]), hint)
    if len(entries.asked_for) > MAX_EASYCONFIGS:
        raise BotError(f"It asks for over {MAX_EASYCONFIGS:,} easyconfigs, which is the limit.")
    if len(entries.touched.paths) + len(entries.touched.deleted) > _MAX_FILES:
        raise BotError(f"It changes over {_MAX_FILES:,} files.", "Split the pull request.")
    if problems := [e.problem for e in entries.asked_for if e.problem and not build.sync]:
        raise BotError(" ".join(problems[:_MAX_PROBLEMS]))
    # It may have taken back what its label has installed.
    installed = bot.store.stack_log.current(stack_of(bot, build.target))
    has_installed = any(e.origin == build.origin and e.action != "rollback" for e in installed)
    if not (entries.asked_for or entries.touched or build.sync or has_installed):
        raise NothingToBuildError("It changes no entry, and no file that goes into a build.")
    _check_target(bot, build, entries)


def _is_one_job_sooner(estimate: Estimate, wait_s: float) -> bool:
    needs = {each.easyconfig: each.needs for each in estimate.builds}
    times = {each.easyconfig: each.expected_s or grouping.GUESSED_S for each in estimate.builds}
    return grouping.is_one_job_sooner(grouping.Work(needs, times), wait_s)


def _hidden(bot: Bot) -> list[Path]:
    logs = bot.config().buildenv.build_logs_dir
    return [bot.store.directory, *hidden_from_jobs(bot.config()), *([Path(logs)] if logs else [])]
