"""All `bot:` commands, and `bot: help`, which is made from their declarations."""

from tasks.bot import Bot
from tasks.commands.build import build
from tasks.commands.cancel import cancel
from tasks.commands.log import log
from tasks.commands.plan import plan
from tasks.commands.profile import profile
from tasks.commands.request import Request, command
from tasks.commands.retry import retry
from tasks.commands.show_config import show_config
from tasks.commands.status import status
from tools.comments.commands import ARGUMENT_HELP
from tools.comments.markdown import code
from tools.store.inbox import Outcome


@command("help")
def show_help(bot: Bot, request: Request) -> Outcome:
    """List the commands and their arguments."""
    commands = [f"- {code(each.example)}: {each.summary}" for each in COMMANDS.values()]
    arguments = [f"- {code(form)}: {meaning}" for form, meaning in ARGUMENT_HELP.items()]
    lines = [
        f"Commands for {code(bot.config().instance_name)}, each on a line of its own:\n",
        *commands,
        "\nArguments, where P and Q are regular expressions that may match any part of a name:\n",
        *arguments,
        "\nAn argument's name may be shortened to three letters: `repo:`, `inst:`.",
    ]
    return Outcome("answered", "\n".join(lines))


COMMANDS = {
    each.name: each
    for each in (build, plan, retry, cancel, status, log, profile, show_config, show_help)
}
