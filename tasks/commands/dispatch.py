"""Carry out the commands of one comment, each once, and answer them together."""

import logging

from tasks.bot import Bot
from tasks.commands.help import COMMANDS
from tasks.commands.request import Answer, Request
from tasks.failures import UNEXPECTED, explain
from tasks.pipeline.cancel import cancel_builds
from tools.comments.commands import CommandLine, find_commands, instance_patterns, parse_arguments
from tools.comments.markdown import code, prose
from tools.common.errors import BotError, TemporaryError
from tools.common.patterns import all_match
from tools.common.text import clipped, did_you_mean
from tools.config.sections import ChatLevel
from tools.forge.events import Commented
from tools.store.inbox import Outcome, Received

log = logging.getLogger(__name__)

MAX_COMMANDS = 100


def run_commands(bot: Bot, received: Received, comment: Commented) -> None:
    lines = find_commands(comment.body)
    is_permitted = comment.sender in bot.config().bot_control.command_permission
    if not lines or (comment.edited and not is_permitted):
        return
    if not is_permitted:
        _turn_away(bot, comment, lines[:MAX_COMMANDS])
        return
    if comment.edited:
        notice = "Someone edited that comment before the bot saw it, so its commands were not run."
        bot.reply(comment.pr, f"edit of {comment.comment_id}", f"{notice} Send them in a new one.")
        return
    if len(lines) > MAX_COMMANDS:
        raise BotError(
            f"That comment has {len(lines)} commands, and the limit is {MAX_COMMANDS}.",
            "None was carried out.",
        )
    outcomes = bot.store.inbox.outcomes(received)
    for line in lines:
        if line.number not in outcomes:
            answer = _answer(bot, received, comment, line, list(outcomes.values()))
            log.info("%s: %s sent %r: %s", comment.pr, comment.sender, str(line), answer.kind)
            outcomes[line.number] = Outcome(answer.kind, answer.reply, len(answer.builds))
            with bot.store.transaction():
                for build in answer.builds:
                    bot.store.builds.add(build)
                cancel_builds(bot, answer.cancelled, by=comment.sender)
                bot.store.inbox.record_outcome(received, line.number, outcomes[line.number])
    _respond(bot, comment, [(line, outcomes[line.number]) for line in lines])


def _answer(
    bot: Bot, received: Received, comment: Commented, line: CommandLine, earlier: list[Outcome]
) -> Answer:
    config = bot.config()
    try:
        if not all_match(instance_patterns(line), config.github.app_name):
            return Answer("not for us", "This is meant for another instance.")
        declared = COMMANDS.get(line.name)
        if declared is None:
            hint = did_you_mean(line.name.lower(), COMMANDS) or "."
            raise BotError(
                f"`bot: {line.name[:50]}` is not a command{hint}", "`bot: help` lists them."
            )
        if declared.needs_build_permission and comment.sender not in config.build_permission:
            refusal = config.buildenv.no_build_permission_comment
            return Answer("refused", refusal.format(build_labeler=comment.sender))
        jobs = [outcome.jobs for outcome in earlier if outcome.jobs]
        request = Request(received, comment, line, parse_arguments(line), len(jobs), sum(jobs))
        return declared.run(bot, request)
    except TemporaryError:
        raise
    except BotError as error:
        return Answer("refused", explain(config, error))
    except Exception:
        log.exception("%s: %r failed", comment.pr, str(line))
        return Answer("refused", explain(config, UNEXPECTED))


def _respond(bot: Bot, comment: Commented, results: list[tuple[CommandLine, Outcome]]) -> None:
    kinds = {outcome.kind for _, outcome in results}
    if kinds & {"accepted", "answered"}:
        bot.react(comment.pr, comment.comment_id, "eyes")
    elif kinds == {"not for us"}:
        bot.react(comment.pr, comment.comment_id, "confused")

    replies = [
        f"> {_quoted(line)}\n\n{outcome.reply}" if len(results) > 1 else outcome.reply
        for line, outcome in results
        if outcome.kind == "answered"
        or (outcome.kind == "refused" and not bot.chats_at(ChatLevel.CHATTY))
    ]
    if replies:
        bot.reply(comment.pr, f"answer to {comment.comment_id}", "\n\n".join(replies))

    outcomes = [
        f"{_quoted(line)}: {'Answered.' if outcome.kind == 'answered' else outcome.reply}"
        for line, outcome in results
    ]
    config = bot.config()
    receipt = config.bot_control.command_response_fmt.format(
        app_name=config.github.app_name,
        comment_response="\n".join(
            f"- {_quoted(line)} from {code(comment.sender)}" for line, _ in results
        )
        + "\n",
        comment_result="\n\n".join(outcomes) + "\n",
    )
    bot.reply(comment.pr, f"receipt of {comment.comment_id}", receipt, ChatLevel.CHATTY)


def _turn_away(bot: Bot, comment: Commented, lines: list[CommandLine]) -> None:
    log.info("%s: %s may not send commands", comment.pr, comment.sender)
    name = bot.config().github.app_name
    # Only plain names here: a stranger's patterns are not worth running.
    is_for_us = any(all(each in name for each in instance_patterns(line)) for line in lines)
    if is_for_us and not comment.sender.endswith("[bot]"):
        # Once for each PR, so that strangers can't use up the bot's requests.
        topic = comment.comment_id if bot.chats_at(ChatLevel.CHATTY) else comment.sender
        refusal = f"`{comment.sender}` may not send commands to `{name}`. Ask a maintainer to."
        bot.reply(comment.pr, f"refusal of {topic}", prose(refusal), ChatLevel.BASIC)


def _quoted(line: CommandLine) -> str:
    return code(clipped(str(line), 200))
