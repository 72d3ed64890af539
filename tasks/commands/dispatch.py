"""Carry out the commands of one comment, each once, and answer them together."""

import hashlib
import logging
from collections import defaultdict
from dataclasses import replace
from itertools import takewhile
from typing import Any

from tasks import legacy
from tasks.bot import Bot
from tasks.commands.cancel import START_BUILDS, cancel
from tasks.commands.help import COMMANDS
from tasks.commands.request import Commit, Request
from tasks.failures import explain, logged
from tools.comments.commands import CommandLine, find_commands, instance_patterns, parse_arguments
from tools.comments.markdown import code, prose
from tools.common.errors import BotError, TemporaryError
from tools.common.patterns import all_match
from tools.common.text import clipped, did_you_mean
from tools.config.sections import ChatLevel
from tools.config.values import is_listed
from tools.forge.events import Commented, Reviewed
from tools.store.inbox import Outcome, Received, comment_key

log = logging.getLogger(__name__)

MAX_COMMANDS = 100


def run_commands(bot: Bot, received: Received, comment: Commented) -> None:
    lines = find_commands(comment.body)
    is_permitted = _may_command(bot, comment.sender)
    if not lines or (comment.edited and not is_permitted):
        return
    if not is_permitted:
        _turn_away(bot, received, comment, lines[:MAX_COMMANDS])
        return
    if _was_edited(bot, received, comment):
        notice = "Someone edited that comment before the bot saw it, so its commands were not run."
        bot.reply(comment.pr, f"edit of {comment.comment_id}", f"{notice} Send them in a new one.")
        return
    if comment.edited:
        # It was not after all. A webhook may have brought it meanwhile, or may yet.
        comment = replace(comment, edited=False, updated_at=0)
        if not bot.store.inbox.identify(received, comment_key(comment), comment):
            return
    if len(lines) > MAX_COMMANDS:
        raise BotError(
            f"That comment has {len(lines)} commands, and the limit is {MAX_COMMANDS}.",
            "None was carried out.",
        )
    _carry_out(bot, received, comment, lines)
    outcomes = bot.store.inbox.outcomes(received)
    _respond(bot, comment, [(line, outcomes[line.number]) for line in lines])


def run_cancels(bot: Bot, received: Received, comment: Commented) -> None:
    """Ahead of the comment's turn. Not a cancel that follows a build in the same comment."""
    lines = find_commands(comment.body)
    before_builds = takewhile(lambda line: line.name not in START_BUILDS, lines)
    cancels = [line for line in before_builds if line.name == cancel.name]
    is_permitted = _may_command(bot, comment.sender)
    if not cancels or not is_permitted or comment.edited or len(lines) > MAX_COMMANDS:
        return
    if _was_edited(bot, received, comment):
        return
    if cancels == lines:
        run_commands(bot, received, comment)
        bot.store.inbox.mark_done(received)
    else:
        _carry_out(bot, received, comment, cancels)


def answer_review(bot: Bot, review: Reviewed) -> None:
    """A review has no reactions, and may have been written long before it was sent."""
    name = bot.config().instance_name
    lines = find_commands(review.body)[:MAX_COMMANDS] if _may_command(bot, review.sender) else []
    if ours := [line for line in lines if all_match(instance_patterns(line), name)]:
        notice = "Commands in a review are not run. Send them as a comment in the conversation:"
        topic = hashlib.sha256(f"{review.sender} {list(map(str, ours))}".encode()).hexdigest()
        quotes = "\n".join(f"- {_quoted(line)}" for line in ours)
        bot.reply(review.pr, f"review {topic[:16]}", f"{notice}\n\n{quotes}")


def _may_command(bot: Bot, login: str) -> bool:
    return is_listed(login, bot.config().bot_control.command_permission)


def _was_edited(bot: Bot, received: Received, comment: Commented) -> bool:
    """Before a poll found it. On GitHub a new comment's two times can be a second apart."""
    if not (comment.node_id and bot.polling):
        return comment.edited
    if bot.store.inbox.outcomes(received) and not comment.edited:  # it has been begun
        return False
    answer = bot.polling.was_edited(comment.pr.repo, comment.node_id)
    return comment.updated_at > comment.at + 1 if answer is None else answer


def _carry_out(bot: Bot, received: Received, comment: Commented, lines: list[CommandLine]) -> None:
    inbox, known = bot.store.inbox, dict[object, Any]()
    for line in lines:
        if line.number in inbox.outcomes(received):
            continue
        try:
            decided = _decide(bot, received, comment, line, known)
            with bot.store.transaction():
                # `run_cancels` may have been at the same line meanwhile.
                outcome = inbox.outcomes(received).get(line.number) or (
                    decided() if callable(decided) else decided
                )
                inbox.record_outcome(received, line.number, outcome)
        except Exception as error:
            failure = error if isinstance(error, BotError) else logged(comment.pr, error)
            if isinstance(failure, TemporaryError):
                raise
            outcome = Outcome("refused", explain(bot.config(), failure))
            inbox.record_outcome(received, line.number, outcome)
        log.info("%s: %s sent %r: %s", comment.pr, comment.sender, str(line), outcome.kind)


def _decide(
    bot: Bot, received: Received, comment: Commented, line: CommandLine, known: dict[object, Any]
) -> Outcome | Commit:
    config = bot.config()
    if not all_match(instance_patterns(line), config.instance_name):
        return Outcome("not for us", "This is meant for another instance.")
    declared = COMMANDS.get(line.name)
    if declared is None:
        hint = did_you_mean(line.name, COMMANDS) or "."
        raise BotError(f"`bot: {line.name[:50]}` is not a command{hint}", "`bot: help` lists them.")
    if declared.needs_build_permission and not is_listed(comment.sender, config.build_permission):
        refusal = config.buildenv.no_build_permission_comment
        return Outcome("refused", refusal.format(build_labeler=comment.sender))
    jobs = [each.jobs for each in bot.store.inbox.outcomes(received).values() if each.jobs]
    arguments = parse_arguments(line)
    request = Request(received, comment, line, arguments, len(jobs), sum(jobs), known)
    request.once("taken over", lambda: legacy.take_over_finished(bot, comment.pr))
    decided = declared.run(bot, request)
    if isinstance(decided, Outcome) and decided.kind == "no match" and arguments.instance:
        return replace(decided, is_addressed=True)
    return decided


def _respond(bot: Bot, comment: Commented, results: list[tuple[CommandLine, Outcome]]) -> None:
    kinds = {outcome.kind for _, outcome in results}
    if kinds & {"accepted", "answered"}:
        bot.react(comment.pr, comment.comment_id, "eyes")
    elif kinds <= {"no match", "not for us"}:
        bot.react(comment.pr, comment.comment_id, "confused")

    # Lines that get the same reply share it.
    quotes = defaultdict(list)
    for line, outcome in results:
        is_told = (outcome.kind == "refused" or outcome.is_addressed) and not bot.chats_at(
            ChatLevel.CHATTY
        )
        if outcome.kind == "answered" or is_told:
            quotes[outcome.reply].append(f"> {_quoted(line)}\n")
    if quotes:
        parts = [f"{''.join(quotes[each])}\n{each}" if results[1:] else each for each in quotes]
        bot.reply(comment.pr, f"answer to {comment.comment_id}", "\n\n".join(parts))
    outcomes = [
        f"{_quoted(line)}: {'Answered.' if outcome.kind == 'answered' else outcome.reply}"
        for line, outcome in results
    ]
    config = bot.config()
    receipt = config.bot_control.command_response_fmt.format(
        app_name=config.instance_name,
        comment_response="\n".join(
            f"- {_quoted(line)} from {code(comment.sender)}" for line, _ in results
        )
        + "\n",
        comment_result="\n\n".join(outcomes) + "\n",
    )
    bot.reply(comment.pr, f"receipt of {comment.comment_id}", receipt, ChatLevel.CHATTY)


def _turn_away(bot: Bot, received: Received, comment: Commented, lines: list[CommandLine]) -> None:
    log.info("%s: %s may not send commands", comment.pr, comment.sender)
    name = bot.config().instance_name
    # Only plain names here: a stranger's patterns are not worth running.
    ours = [line for line in lines if all(each in name for each in instance_patterns(line))]
    if ours and not comment.sender.endswith("[bot]"):
        # Once for each PR, so that strangers can't use up the bot's requests.
        topic = comment.comment_id if bot.chats_at(ChatLevel.CHATTY) else comment.sender
        refusal = (
            f"`{comment.sender}` may not send commands to `{name}`. Ask a maintainer to send it."
        )
        bot.store.inbox.record_outcome(received, ours[0].number, Outcome("refused", prose(refusal)))
        bot.reply(comment.pr, f"refusal of {topic}", prose(refusal), ChatLevel.BASIC)


def _quoted(line: CommandLine) -> str:
    return code(clipped(str(line), 200))
