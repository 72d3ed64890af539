"""Start a sync, or a comparison, of a branch on some targets. Each target gets a build."""

import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from tasks import failures
from tasks.bot import Bot
from tasks.builds.cancel import can_be_cancelled, cancel_builds
from tasks.site.branches import pinned_branch
from tasks.site.targets import native_targets
from tools.common.errors import BotError
from tools.common.text import did_you_mean, first_of
from tools.config.model import Config
from tools.model import BranchRef, Build, Cancel, Job, Source, Sync, Target
from tools.store.stack_requests import Answer

# Whoever asked has given up by then, and must not be surprised by a sync.
_MAX_AGE_S = 600
_MAX_NAMED = 5


def answer_request(bot: Bot) -> bool:
    if not (waiting := bot.store.stack_requests.next()):
        return False
    request_id, request = waiting
    try:
        if time.time() - request.at > _MAX_AGE_S:
            raise BotError(
                "This request was too old when the bot saw it.", "Run the command again."
            )
        targets = targets_named(bot.config(), request.node_types)
        origin, source = pinned_branch(bot, _repository(bot, request.repo), request.branch)
    except Exception as error:
        problem = str(failures.logged(f"stack request {request_id}", error))
        bot.store.stack_requests.answer(request_id, Answer(problem=problem))
        return True
    with bot.store.transaction():
        if bot.store.stack_requests.answer(request_id, Answer()):
            builds = add_builds(bot, origin, source, targets, request.by, request.sync)
            bot.store.stack_requests.answer(request_id, Answer(tuple(each.id for each in builds)))
    return True


def targets_named(config: Config, node_types: Sequence[str]) -> list[Target]:
    """By default, of all node types."""
    for name in node_types:
        if name not in config.node_types:
            raise BotError(
                f"There is no node type `{name}`{did_you_mean(name, config.node_types) or '.'}",
                f"app.cfg has {', '.join(f'`{each}`' for each in config.node_types)}.",
            )
    if targets := native_targets(config, dict.fromkeys(node_types or config.node_types)):
        return targets
    raise BotError("That node type builds for no repository id.", "Set its `repo_targets`.")


def add_builds(
    bot: Bot, origin: BranchRef, source: Source, targets: Sequence[Target], by: str, sync: Sync
) -> list[Build]:
    """Call it inside a transaction. If one does the same already, no second one is added."""
    event = Path(
        bot.config().buildenv.jobs_base_dir,
        time.strftime("%Y.%m"),
        origin.directory_name,
        f"event_{secrets.token_hex(8)}",
    )
    under_way = [each for each in bot.store.builds.open() if not each.cancel]
    builds = []
    for number, target in enumerate(targets):
        asked = origin, source, target, sync
        twins = (e for e in under_way if (e.origin, e.source, e.target, e.sync) == asked)
        if not (build := next(twins, None)):
            directory = event / f"run_{number:03d}" / str(target)
            build = Build(origin, by, target, directory, source, purpose=sync)
            bot.store.builds.add(build, Job(directory))
        if sync.installs:
            bot.store.follow_ups.retry_in(bot.config().installpath(target))
        builds.append(build)
    return builds


def cancel_syncs(
    bot: Bot, node_types: Sequence[str], repo: str, branch: str, by: str
) -> list[Build]:
    targets, repo = (
        targets_named(bot.config(), node_types),
        bot.store.repositories.key_by_name(repo),
    )
    builds = [
        each
        for each in bot.store.builds.open()
        if isinstance(each.origin, BranchRef) and can_be_cancelled(each)
        if not node_types or each.target in targets
        if repo in ("", each.origin.repo) and branch in ("", each.origin.branch)
    ]
    cancel_builds(bot, builds, Cancel(by))
    return builds


def _repository(bot: Bot, name: str) -> str:
    """Its key in the store."""
    forge, named = bot.polling, [name] if name else bot.config().event_handler.repositories
    if forge is None:
        return name
    found = [forge.repository(each) for each in named] or [
        each for owner in forge.owners() for each in forge.repositories(owner)
    ]
    if len(found) != 1:
        names = first_of([f"`{each.name}`" for each in found[:_MAX_NAMED]], _MAX_NAMED, len(found))
        raise BotError(f"The bot has {names or 'no repository'}.", "Name one with `--repo`.")
    return bot.store.repositories.key_of(found[0])
