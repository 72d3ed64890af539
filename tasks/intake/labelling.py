"""Some forges' webhooks don't say which label was set, or when. The forge's history does."""

from dataclasses import replace

from tasks.bot import Bot
from tasks.intake.label_names import note_label_names
from tasks.intake.poll import labelling_found, start_of
from tools.config.sections import ChatLevel
from tools.forge.events import Labeled
from tools.store.inbox import LABEL_LINE, Outcome, Received

# For a webhook to arrive. An older labelling is left to the poll.
_DELIVERY_S = 300


def confirmed(bot: Bot, received: Received, event: Labeled) -> Labeled | None:
    """The labelling that a webhook was about; None if there was none, or it is known already."""
    if not event.unconfirmed:
        return event
    assert bot.polling
    set_by = bot.polling.last_labelling(event.pr, event.label)
    earliest = received.received_at - _DELIVERY_S + bot.polling.clock_offset_s()
    earliest = max(earliest, start_of(bot, event.pr.repo) or 0)
    if not set_by or set_by.actor != event.sender or set_by.at < earliest:
        return None
    note_label_names(bot, bot.polling, event.pr.repo)
    name, found = labelling_found(bot, event.pr, event.head_sha, set_by)
    labeled = replace(found, base_branch=event.base_branch)
    return labeled if bot.store.inbox.identify(received, name, labeled) else None


def refuse_renamed(bot: Bot, received: Received, event: Labeled) -> None:
    refusal = (
        f"The label `{event.label}` is new or was edited, so it may have had another name when it "
        "was set. Nothing was deployed. To deploy, remove the label and add it again."
    )
    bot.store.inbox.record_outcome(received, LABEL_LINE, Outcome("refused", refusal))
    bot.reply(event.pr, f"deploy {received.delivery}", refusal, ChatLevel.BASIC)
