"""The label `bot:deploy`: install and upload what was built of the commit that the labeller saw."""

import logging
from collections.abc import Sequence
from functools import cache

from tasks import legacy
from tasks.bot import Bot
from tasks.commands.pinning import fetch
from tasks.commands.reviewed import Act, base_is_uncertain, head_is_uncertain
from tasks.deploy import after_install
from tasks.deploy.install import finish_installing, install
from tasks.deploy.selection import Selection, revision, select
from tasks.deploy.uploads import apply_policy, list_uploads, upload_all, upload_of
from tools.comments.headline import problems_afterwards
from tools.comments.markdown import code, prose
from tools.common import units
from tools.common.text import clipped, first_of
from tools.config.sections import ChatLevel
from tools.config.values import is_listed
from tools.forge.events import Labeled
from tools.model import Build, DeployStep, PullRequest
from tools.store.inbox import LABEL_LINE, Outcome, Received

log = logging.getLogger(__name__)

_MAX_LISTED = 30
_AGAIN = "To retry, remove the label and add it again."
_WITHOUT_TESTS = (
    "To deploy in spite of failed tests, an admin can set `[deploycfg] require_tests = false`."
)


def deploy(bot: Bot, received: Received, event: Labeled) -> None:
    settings = bot.config().deploycfg
    if not is_listed(event.sender, settings.deploy_permission):
        _turn_away(bot, received, event)
        return
    builds = bot.store.builds.of(event.pr)
    stopped = finish_installing(bot, builds)
    if settings.upload_policy == "none" and not any(build.staging for build in builds):
        remarks = ["This site's `upload_policy` is `none`."]
    else:
        pull = bot.forge.pull_request(event.pr)
        bot.store.stack_log.note_pull(pull)
        doubt = _doubt(bot, received, event, pull)
        remarks = (
            [f"{doubt} {_AGAIN}"] if doubt else _deploy_head(bot, received, pull, event.build_id)
        )
    list_uploads(bot, received)
    _answer(bot, received, remarks + [each for each in stopped if each not in "".join(remarks)])


def _turn_away(bot: Bot, received: Received, event: Labeled) -> None:
    log.info("%s: %s may not deploy", event.pr, event.sender)
    settings = bot.config().deploycfg
    refusal = settings.no_deploy_permission_comment.format(deploy_labeler=event.sender)
    has_own_words = "no_deploy_permission_comment" in settings.model_fields_set
    if not (settings.deploy_permission or has_own_words):
        refusal += " Nobody may deploy until an admin sets `deploy_permission` in app.cfg."
    bot.store.inbox.record_outcome(received, LABEL_LINE, Outcome("refused", refusal))
    bot.reply(event.pr, f"deploy {received.delivery}", refusal, ChatLevel.BASIC)


def _doubt(bot: Bot, received: Received, event: Labeled, pull: PullRequest) -> str:
    """Why the pull request may not be what the labeller saw, as Markdown; empty if it is."""
    if pull.head_sha != event.head_sha:
        change = f"from `{event.head_sha[:12]}` to `{pull.head_sha[:12]}`"
        return f"The head moved {change} after the label was set."
    if event.base_branch not in ("", pull.base_branch):
        change = f"from {code(event.base_branch)} to {code(pull.base_branch)}"
        return f"The base branch was changed {change} after the label was set."
    act = Act(received, event.at, "label")
    if event.polled and (
        why := base_is_uncertain(bot, pull, act) or head_is_uncertain(bot, pull, act)
    ):
        return f"{prose(why)}."
    if event.at and received.age_of(event.at) > bot.config().event_handler.max_command_age:
        return "The label was set too long ago, while the bot was not running."
    return ""


def _deploy_head(bot: Bot, received: Received, pull: PullRequest, only: int) -> list[str]:
    """Returns what the labeller should know beyond the job comments' rows, as paragraphs. With
    `only`, the id of a rebuild, the label has dealt with all other builds already."""
    legacy.take_over_finished(bot, pull.ref)
    fetch_base = cache(lambda: fetch(bot, pull))
    selection = select(bot, pull, fetch_base)
    if only:
        builds = [each for each in selection.builds if each.id == only]
        if not builds:
            return []
        selection = Selection(builds, (), (), (), have_tests_failed=False)
    if bot.config().deploycfg.require_all_targets and selection.builds and selection.missing:
        lead = "This site deploys only when every target is built, and these are not:"
        again = "Once they are, remove the label and add it again."
        return [
            lead,
            "\n".join(selection.missing),
            again,
            *[_WITHOUT_TESTS] * selection.have_tests_failed,
        ]

    refusals = {each.id: install(bot, received, each) for each in selection.builds if each.staging}
    uploadable = [each for each in selection.builds if not refusals.get(each.id)]
    chosen, had_their_turn = apply_policy(bot, received, uploadable)
    upload_all(bot, received, chosen, fetch_base)
    afterwards = _follow_up(bot, [each for each in uploadable if each.staging])

    groups = {
        "Installed already": _done_before(received, selection.builds, "install"),
        "Packed already": _done_before(received, selection.builds, "pack"),
        "Without an artefact": [
            b for b in selection.builds if not (chosen or b.staging or b.artefact)
        ],
        "Left out, since `upload_policy` is `once` and its payload was uploaded": had_their_turn,
    }
    remarks = [f"{why}: {_jobs(bot, group)}." for why, group in groups.items() if group]
    remarks += filter(None, ["\n".join(filter(None, refusals.values()))])
    remarks += [*_failed_uploads(bot, received, chosen), *afterwards]
    return remarks + _left_out(selection, pull)


def _done_before(received: Received, builds: Sequence[Build], step: DeployStep) -> list[Build]:
    """Without those that still had something to be tried again."""
    return [
        build
        for build in builds
        if any(
            e.step == step and not e.problem and e.at < received.received_at for e in build.deploys
        )
        and not (build.problem_in("after_install") or build.problem_in("sources"))
    ]


def _follow_up(bot: Bot, builds: Sequence[Build]) -> list[str]:
    """Returns what has failed."""
    for build in builds:
        bot.store.follow_ups.retry(build.id)
    after_install.run_waiting(bot, waits=bool(builds))
    lines = [
        f"- {code(str(build.target))}: {prose(problem)}"
        for build in (bot.store.builds.get(each.id) for each in builds)
        for problem in problems_afterwards(build)
    ]
    return ["\n".join(lines), f"An admin has to correct that. {_AGAIN}"] if lines else []


def _failed_uploads(bot: Bot, received: Received, builds: Sequence[Build]) -> list[str]:
    lines = [
        f"- {code(clipped(build.artefact, 255))}: {prose(tried.problem)}"
        for build in (bot.store.builds.get(each.id) for each in builds)
        if (tried := upload_of(build, received)) and tried.problem
    ]
    return ["\n".join(lines), _AGAIN] if lines else []


def _left_out(selection: Selection, pull: PullRequest) -> list[str]:
    remarks, lines = [], [*selection.missing, *selection.others_left_out]
    if selection.idle and (lines or not selection.builds):
        names = first_of([code(str(each)) for each in selection.idle], _MAX_LISTED)
        remarks.append(f"Up to date, so there is nothing to deploy: {names}.")
    if not (selection.builds or selection.idle):
        remarks.append(
            f"It has no successful build of {revision(pull.head_sha, pull.base_branch)}."
        )
    if lines:
        again = "Once they are built, remove the label and add it again."
        remarks += ["These targets were left out:", "\n".join(lines), again]
    return remarks + [_WITHOUT_TESTS] * selection.have_tests_failed


def _answer(bot: Bot, received: Received, remarks: Sequence[str]) -> None:
    """Where there is nothing to remark, the builds' own comments say it all."""
    if not remarks:
        return
    pr = received.event.pr
    builds = bot.store.builds.of(pr)
    done = [
        e.step for b in builds for e in b.deploys if e.at >= received.received_at and not e.problem
    ]
    verb: DeployStep = "install" if bot.config().easybuild.install else "pack"
    installed, uploaded = done.count(verb), done.count("upload")
    lead = f"uploaded {units.count(uploaded, 'artefact') if uploaded else 'nothing'}"
    if any(build.staging for build in builds):
        how_many = f"{verb}ed {units.count(installed, 'build') if installed else 'nothing'}"
        lead = f"{how_many} and {lead}" if uploaded else how_many
    body = "\n\n".join([f"{code(bot.config().instance_name)} {lead}.", *remarks])
    has_failed = any(e.event == received.id and e.problem for b in builds for e in b.deploys)
    if has_failed or not done:
        outcome = Outcome("refused" if builds else "no match", body)
        bot.store.inbox.record_outcome(received, LABEL_LINE, outcome)
    # Every instance sees the label, and most may have had no part in this pull request.
    bot.reply(
        pr, f"deploy {received.delivery}", body, ChatLevel.MINIMAL if builds else ChatLevel.CHATTY
    )


def _jobs(bot: Bot, builds: Sequence[Build]) -> str:
    shown = [
        f"{code(str(each.target))} of job {code(bot.store.jobs.first_of(each.id).name)}"
        for each in builds[:_MAX_LISTED]
    ]
    return first_of(shown, _MAX_LISTED, len(builds))
