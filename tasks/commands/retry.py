"""`bot: retry`."""

from tasks.bot import Bot
from tasks.builds.siblings import target_names
from tasks.commands.build import start_builds
from tasks.commands.choosing import chosen_builds
from tasks.commands.request import NO_SUCH_BUILD, Commit, Request, command
from tasks.site.overrides import overrides_in
from tools.model import PASSED, Build, Overrides
from tools.store.inbox import Outcome


@command("retry", needs_build_permission=True)
def retry(bot: Bot, request: Request) -> Outcome | Commit:
    """Build again, from the present head, each target whose last build failed or was cancelled."""
    arguments, node_types = request.arguments, bot.config().node_types
    builds = sorted(bot.store.builds.of(request.pr), key=lambda build: build.created_at)
    latest = {(build.target.node_type, str(build.target)): build for build in builds}
    if arguments.has_filters and not chosen_builds(bot, builds, arguments):
        return NO_SUCH_BUILD
    require_tests = bot.config().deploycfg.require_tests
    failed = [
        b for b in chosen_builds(bot, latest.values(), arguments) if _has_failed(b, require_tests)
    ]
    gone = [build for build in failed if build.target.node_type not in node_types]
    failed = [build for build in failed if build not in gone]
    notice = (
        f"This site no longer has the node type for {target_names(gone)}, so that can't be "
        "retried. `bot: show_config` lists the node types."
    )
    if gone and not failed:
        return Outcome("refused", notice)
    if gone:
        bot.reply(request.pr, f"gone for {request.comment.comment_id}", notice)
    if not failed:
        return Outcome("answered", "Nothing to retry. `bot: status` lists earlier builds.")
    added = overrides_in(arguments)
    return start_builds(
        bot, request, [(each.target, _with(each.overrides, added)) for each in failed]
    )


def _has_failed(build: Build, require_tests: bool) -> bool:
    if build.is_open:
        return bool(build.cancel)
    # Repeating only the tests is cheap, so that is offered also where they are not required.
    is_cheap = build.staging is not None and not build.is_deployed("install", "pack")
    return build.result(require_tests or is_cheap) not in PASSED


def _with(earlier: Overrides, added: Overrides) -> Overrides:
    return Overrides(
        earlier.variables + added.variables,
        earlier.submit_args + added.submit_args,
        earlier.profile if added.profile is None else added.profile,
        earlier.pack if added.pack is None else added.pack,
        added.is_fresh,
    )
