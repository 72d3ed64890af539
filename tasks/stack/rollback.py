"""Undo a module's newest installation."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tasks.bot import Bot
from tasks.deploy.install import installer
from tasks.stack.start import targets_named
from tools.builder import mounted, obstacles, staged, undo
from tools.common.errors import BotError
from tools.common.text import did_you_mean, first_of
from tools.model import LogEntry

_MAX_NAMED = 20


@dataclass(frozen=True)
class Rollback:
    entry: LogEntry
    # The installed modules that need it.
    needed_by: Sequence[str]
    force: bool

    @property
    def takes_it_away(self) -> bool:
        return not self.entry.replaces


def names_module(given: str, module: str) -> bool:
    """In a hierarchy, people know a module without its level."""
    return module == given or module.endswith(f"/{given}")


def planned(
    bot: Bot, module: str, node_types: Sequence[str], repo: str, branch: str, *, force: bool
) -> list[Rollback]:
    """It refuses all of them if any can't be done, so that targets do not come to differ."""
    installer(bot).finish_interrupted()
    targets, repo = (
        targets_named(bot.config(), node_types),
        bot.store.repositories.key_by_name(repo),
    )
    stacks = dict.fromkeys(bot.config().installpath(each).resolve() for each in targets)
    current = [each for stack in stacks for each in bot.store.stack_log.current(stack)]
    current = [each for each in current if each.action != "rollback" and each.is_of(repo, branch)]
    entries = [each for each in current if names_module(module, each.module)]
    if not entries:
        guess = did_you_mean(module, {each.module for each in current})
        raise BotError(
            f"The bot has no installation of `{module}` to undo there{guess or '.'}",
            "`eessi-bot stack log` lists what it has installed.",
        )
    if len(names := sorted({each.module for each in entries})) > 1:
        raise BotError(f"`{module}` is one of several: {listed(names)}.", "Give its full name.")
    return [_planned(bot, each, force) for each in entries]


def _planned(bot: Bot, entry: LogEntry, force: bool) -> Rollback:
    where = f"`{entry.module}` on `{entry.target.node_type}`"
    if entry.action == "pack":
        raise BotError(f"{where} was only packed, so the bot can't undo it.")
    if entry.undo is None:
        raise BotError(
            f"{where} was installed by an earlier release, which kept nothing for a rollback.",
            "Revert the change in git, and run `eessi-bot stack sync`.",
        )
    with _on(entry):
        mounted.check(bot.store.directory, entry.stack, [str(entry.modulepath)])
        undo.check(entry.module, entry.undo, entry.states)
        return Rollback(entry, _needing(entry, force), force)


def _needing(entry: LogEntry, force: bool) -> list[str]:
    found = staged.modules_needing(entry.modulepath, entry.module)
    if found and not (entry.replaces or force):
        raise BotError(
            f"`{entry.module}` is needed by {listed(found)}, so it was not rolled back.",
            "Roll those back first, or take it from them with `--force`.",
        )
    return found


def roll_back(bot: Bot, rollback: Rollback, by: str) -> None:
    entry = rollback.entry

    def check_again() -> None:
        """A sync, a label or another rollback may have come first."""
        if not bot.store.stack_log.if_current(entry.id):
            raise BotError(
                f"`{entry.module}` has just been installed again or rolled back.",
                f"`eessi-bot stack log {entry.module}` shows by whom.",
            )
        if rollback.takes_it_away and not rollback.force:
            _needing(entry, force=False)

    with _on(entry):
        installer(bot).roll_back(entry, by, check_again)


@contextmanager
def _on(entry: LogEntry) -> Iterator[None]:
    try:
        yield
    except BotError as error:
        hint = error.hint.replace(obstacles.LABEL_AGAIN, "Then run the command again.")
        raise BotError(f"On `{entry.target.node_type}`: {error.message}", hint) from None


def listed(modules: Sequence[str]) -> str:
    return first_of([f"`{each}`" for each in modules[:_MAX_NAMED]], _MAX_NAMED, len(modules))
