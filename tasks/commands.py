"""All `bot:` commands, and `bot: help`, which is made from their declarations."""

from tasks.bot import Bot
from tasks.build import build
from tasks.cancel import cancel
from tasks.plan import plan
from tasks.profile_so_far import profile
from tasks.request import Answer, Request, command
from tasks.retry import retry
from tasks.show_config import show_config
from tasks.status import status
from tools.command_line import ARGUMENT_HELP
from tools.render.text import code


@command("help")
def show_help(bot: Bot, request: Request) -> Answer:
    """List the commands and their arguments."""
    commands = [f"- {code(each.example)}: {each.summary}" for each in COMMANDS.values()]
    arguments = [f"- {code(form)}: {meaning}" for form, meaning in ARGUMENT_HELP.items()]
    lines = [
        f"Commands for {code(bot.config().github.app_name)}, each on a line of its own:\n",
        *commands,
        "\nArguments, where P and Q are regular expressions that may match any part of a name:\n",
        *arguments,
        "\nAn argument's name may be cut short, down to three letters: `repo:`, `inst:`.",
    ]
    return Answer("answered", "\n".join(lines))


COMMANDS = {
    each.name: each
    for each in (build, plan, retry, cancel, status, profile, show_config, show_help)
}
