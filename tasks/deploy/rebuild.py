"""The label has met a build that no longer fits the stack. Build again what has to be, and then
install that on the labeller's word."""

import re
from dataclasses import replace

from tasks.bot import Bot
from tools.jobdir.job_links import event_directory
from tools.model import Build, Job, Rebuild, Work

# A stack that changes this often under one build needs a person's look.
_MAX_REBUILDS = 3


def start_rebuild(bot: Bot, build: Build, by: str, why: str) -> bool:
    """Call it inside a transaction. False if it is not tried again."""
    number = (build.rebuild.number if build.rebuild else 0) + 1
    if number > _MAX_REBUILDS or build.target.node_type not in bot.config().node_types:
        return False
    event = event_directory(build)
    run, *rest = build.directory.relative_to(event).parts
    # The first one may have been moved to the trash bin.
    directory = bot.config().buildenv.jobs_base_dir.joinpath(
        *event.parts[-3:], f"{re.sub(r'_again[0-9]+$', '', run)}_again{number}", *rest
    )
    again = Build(
        *(build.origin, build.owner, build.target, directory, build.source),
        *(replace(build.overrides, is_fresh=False), build.change),
        purpose=Rebuild(by, why, number),
    )
    bot.store.builds.add(again, Job(directory, Work(build.change.easyconfigs)))
    bot.show_status(again)
    return True
