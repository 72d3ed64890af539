"""Choose among the entries of the stack's log."""

from collections.abc import Iterator, Sequence

from tasks.bot import Bot
from tools.model import LogEntry


def entries(
    bot: Bot, module: str, node_types: Sequence[str], repo: str, branch: str
) -> Iterator[LogEntry]:
    """The newest first. `module` may lack its version or its level."""
    repo = bot.store.repositories.key_by_name(repo)
    for each in bot.store.stack_log.newest_first(module):
        is_named = f"/{module}/".lower() in f"/{each.module}/".lower() or not module
        is_there = not node_types or each.target.node_type in node_types
        if is_named and is_there and each.is_of(repo, branch):
            yield each
