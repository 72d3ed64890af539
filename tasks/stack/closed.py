"""When a pull request is closed: tell it how the stack differs from git now, or start a sync."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from tasks.bot import Bot
from tasks.builder.start import entries_in
from tasks.builds.standing import goal_of, standing_of
from tasks.commands.pinning import fetch, source_of
from tasks.deploy.install import install
from tasks.site.branches import pinned_branch
from tasks.site.changes import changes_by_repository
from tasks.site.installed import stack_of
from tasks.site.targets import native_targets
from tasks.stack.rollback import listed
from tasks.stack.start import add_builds
from tools.comments.markdown import code, prose
from tools.forge.events import Closed
from tools.model import PASSED, Build, LogEntry, PullRequest, Result, Sync, Target
from tools.store.inbox import Received


def after_close(bot: Bot, received: Received, event: Closed) -> None:
    """The event may come here again, while the clean-up waits for jobs."""
    config, log = bot.config(), bot.store.stack_log
    builds = bot.store.builds.of(event.pr)
    uses_builder = config.sets_up_builder or config.easybuild.sync_on_merge
    is_ours = any(each.staging for each in builds) or uses_builder
    if not is_ours or config.buildenv.build_job_script or log.has_seen_close(event.pr, received.id):
        return
    pull = bot.forge.pull_request(event.pr)
    log.note_pull(pull)
    if pull.is_open:
        return
    if pull.merged_by is None:
        _tell_of_leftovers(bot, received, pull)
    elif pull.base_branch == bot.forge.remote(pull.ref.repo).default_branch:
        _after_merge(bot, received, pull, builds)
        return
    log.note_pull(pull, received.id)


def _tell_of_leftovers(bot: Bot, received: Received, pull: PullRequest) -> None:
    entries = bot.store.stack_log.installed_by(pull.ref)
    if not entries:
        return
    # What needs another has to go first.
    modules = list(dict.fromkeys(each.module for each in reversed(entries)))
    targets = ", ".join(dict.fromkeys(code(each.target.node_type) for each in entries))
    is_packed = all(each.action == "pack" for each in entries)
    body = (
        "⚠️ This pull request was closed without a merge, but it has "
        f"{'made a tarball of' if is_packed else 'installed'} {prose(listed(modules))} on "
        f"{targets}. So the stack {'may differ' if is_packed else 'differs'} from git.\n\n"
    )
    if is_packed:
        body += "The bot cannot undo that. An admin has to take it out of the stack."
    else:
        body += f"An admin can undo that with {code(_rollback(bot, entries, modules[0]))}"
        body += ", and then the others in the same way and order." if modules[1:] else "."
    bot.reply(pull.ref, f"stack after {received.delivery}", body)


def _rollback(bot: Bot, entries: Sequence[LogEntry], module: str) -> str:
    """Without `--target`, it would also undo what others have installed on other targets."""
    config, words = bot.config(), ["eessi-bot", "stack", "rollback", module]
    stacks = {stack_of(bot, each) for each in native_targets(config, config.node_types)}
    ours = {each.id for each in entries}
    modules = {each.module for each in entries}
    current = (each for stack in stacks for each in bot.store.stack_log.current(stack))
    if any(e.module in modules and e.id not in ours and e.action != "rollback" for e in current):
        names = dict.fromkeys(each.target.node_type for each in entries if each.module == module)
        words += [word for name in names for word in ("--target", name)]
    return shlex.join(words)


def _after_merge(bot: Bot, received: Received, pull: PullRequest, builds: Sequence[Build]) -> None:
    config, by = bot.config(), pull.merged_by or received.event.sender
    concerned, easyconfigs = _what_it_changes(bot, pull)
    lagging = _lagging(bot, pull, builds, concerned)
    if not (config.easybuild.sync_on_merge and lagging):
        with bot.store.transaction():
            bot.store.stack_log.note_pull(pull, received.id, easyconfigs)
            _tell_of_lag(bot, received, pull, lagging)
        return
    merger = replace(received, event=replace(received.event, sender=by))
    for build in filter(None, lagging.values()):
        # If it no longer fits, the sync builds it.
        install(bot, merger, build, may_rebuild=False)
    # What was packed reaches the stack only later, and the sync would build it again.
    packed = [t for t, b in lagging.items() if b and bot.store.builds.get(b.id).is_deployed("pack")]
    origin, source = pinned_branch(bot, pull.ref.repo)
    with bot.store.transaction():
        bot.store.stack_log.note_pull(pull, received.id, easyconfigs)
        targets = [each for each in lagging if each not in packed]
        add_builds(bot, origin, source, targets, by, Sync(installs=True, pull=pull.ref))


def _what_it_changes(bot: Bot, pull: PullRequest) -> tuple[list[Target], set[str]]:
    """The targets for which it may change something, and the easyconfigs that it asks for."""
    config, (mirror, base_sha) = bot.config(), fetch(bot, pull)
    if mirror.has_file(base_sha, "bot/build.sh"):
        return [], set()
    before_merge = f"{pull.merge_commit or base_sha}^"
    fork_point = pull.fork_point or mirror.fork_point(before_merge, pull.head_sha)
    source = source_of(bot, pull, mirror, fork_point, pull.head_sha)
    changes = changes_by_repository(bot, pull.ref.repo, source, None)
    targets, names = [], set[str]()
    for target in native_targets(config, config.node_types):
        entries = entries_in(bot, pull.ref.repo, source, target)
        if changes[target.repo_id].is_concerned and (entries.asked_for or entries.touched):
            targets.append(target)
        if entries.neighbours is not None:
            names.update(each.easyconfig for each in entries.asked_for)
    return targets, names


def _lagging(
    bot: Bot, pull: PullRequest, builds: Sequence[Build], targets: Sequence[Target]
) -> dict[Target, Build | None]:
    """Those where it is not known to be installed, each with a build that waits for the label."""
    config, by_id = bot.config(), {each.id: each for each in builds}
    found = standing_of(config, builds, pull.head_sha, pull.base_branch, ()).found
    lagging: dict[Target, Build | None] = {}
    for target in targets:
        decider = found.get(goal_of(target))
        if decider is None:
            lagging[target] = None
            continue
        build = by_id[decider.build_id]
        if decider.result is Result.BUILT and not build.is_deployed("install", "pack"):
            lagging[target] = build if build.staging and not build.staging.test_only else None
        elif decider.result not in PASSED and (
            config.easybuild.sync_on_merge or not (build.rebuild and build.is_open)
        ):
            lagging[target] = None
    return lagging


def _tell_of_lag(
    bot: Bot, received: Received, pull: PullRequest, lagging: dict[Target, Build | None]
) -> None:
    if not lagging:
        return
    names = list(dict.fromkeys(each.node_type for each in lagging))
    command = [
        "eessi-bot",
        "stack",
        "sync",
        "--repo",
        bot.store.repositories.present_name(pull.ref.repo),
    ]
    if len(names) < len(bot.config().node_types):
        command += [word for name in names for word in ("--target", name)]
    body = (
        f"⚠️ This pull request is merged, but the bot has not installed it on "
        f"{', '.join(map(code, names))}.\n\nAn admin can do that with {code(shlex.join(command))}."
    )
    if any(lagging.values()):
        body += " The label `bot:deploy` still installs what is built."
    bot.reply(pull.ref, f"stack after {received.delivery}", body)
