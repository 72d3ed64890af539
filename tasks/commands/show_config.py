"""`bot: show_config`."""

from tasks.bot import Bot
from tasks.commands.request import Request, command
from tasks.site.targets import native_command
from tools.comments.markdown import code
from tools.config.model import Config
from tools.config.repos import read_repositories
from tools.store.inbox import Outcome


@command("show_config")
def show_config(bot: Bot, request: Request) -> Outcome:
    """List this instance's node types, with the command that builds on each."""
    return Outcome("answered", describe_site(bot.config()))


def describe_site(config: Config) -> str:
    repositories = read_repositories(config)
    lines = [f"The instance {code(config.instance_name)} has these node types:", ""]
    for name, node in config.node_types.items():
        repo_ids = repositories.built_on(node)
        facts = [f"OS {code(node.os)}", f"CPU {code(node.cpu_subdir)}"]
        if node.accel:
            facts.append(f"accelerator {code(node.accel)}")
        lines.append(f"- {code(name)}: {', '.join(facts)}")
        lines.append(
            f"  - repositories: {', '.join(map(code, repo_ids)) or 'none, so it is not used'}"
        )
        if repo_ids:
            also = ", or just `bot: build`" if name in config.default_targets else ""
            lines.append(f"  - {code(native_command(node))}{also}")
    return "\n".join(lines)
