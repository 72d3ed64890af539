"""A label counts only if it had its name when it was set. Otherwise anyone who may rename labels
could turn a harmless one that a maintainer has set into that maintainer's approval."""

import time

from tasks.bot import Bot
from tools.forge.base import Labelling, PolledForge
from tools.forge.events import DEPLOY_LABEL

# A smaller difference between the forge's clock and ours goes unnoticed.
_CLOCK_SLACK_S = 3
_LONG_AGO = 1


def note_label_names(bot: Bot, forge: PolledForge, repo: str) -> None:
    """Keep the record that the forge lacks: when each label got that name, or lost it."""
    if (names := forge.label_names(repo)) is None:
        return
    cursors, now = bot.store.cursors, time.time() + forge.clock_offset_s() + _CLOCK_SLACK_S
    with bot.store.transaction():
        if cursors.get(f"{repo} labels") is None:
            cursors.advance(f"{repo} labels", now)
            now = _LONG_AGO
        for label_id, name in names.items():
            is_named = name == DEPLOY_LABEL
            if is_named != (_named_since(bot, repo, label_id) is not None):
                cursors.advance(f"{repo} label {label_id} {'named' if is_named else 'lost'}", now)


def may_be_renamed(bot: Bot, repo: str, set_by: Labelling) -> bool:
    if not set_by.label_id:
        return set_by.label_changed
    since = _named_since(bot, repo, set_by.label_id)
    return since is None or since > set_by.at


def _named_since(bot: Bot, repo: str, label_id: int) -> float | None:
    named, lost = (
        bot.store.cursors.get(f"{repo} label {label_id} {each}") or 0 for each in ("named", "lost")
    )
    return named if named > lost else None
