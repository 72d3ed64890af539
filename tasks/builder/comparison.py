"""Keep what a sync's first job has found: how the stack stands against the branch."""

import time

from tasks.bot import Bot
from tasks.site.installed import stack_of
from tools.builder.staging import read_rows
from tools.model import BranchRef, Build, StackView


def keep_comparison(bot: Bot, build: Build) -> None:
    assert build.staging and build.source and isinstance(build.origin, BranchRef)
    if (rows := read_rows(build.staging)) is not None:
        stack, commit = stack_of(bot, build.target), build.source.head_sha
        view = StackView(build.origin, build.target, stack, commit, time.time(), build.id)
        bot.store.stack_views.replace(view, rows)
