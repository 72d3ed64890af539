"""The real pipeline on a local branch, step by step in one thread."""

import logging
import os
import platform
import shlex
import shutil
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from eessi_bot.service.workers import Step
from eessi_bot.terminal import build as terminal
from eessi_bot.terminal.lines import console, tell
from tasks.admin import shell
from tasks.bot import Bot
from tasks.builds.advance import build_queue
from tasks.builds.cancel import cancel_builds
from tasks.builds.submitter import submit_queue
from tasks.intake.events import event_queue
from tasks.jobs.report import report_queue
from tasks.jobs.watch import Watcher
from tasks.posts.publish import Publisher
from tools.comments.commands import find_commands, parse_arguments
from tools.comments.page import page
from tools.comments.view import MAX_ROWS
from tools.common.bundled import EXAMPLES
from tools.common.errors import BotError
from tools.config.easybuild import EasyBuild
from tools.config.model import Config
from tools.forge.events import Commented
from tools.forge.local import LocalBranch
from tools.forge.pace import Pace
from tools.git.run import check_git_version, git
from tools.model import LIVE, PASSED, UNFINISHED, Cancel, JobState, Records, Result
from tools.sandbox.bubblewrap import sandbox_problem
from tools.scheduler.local import LocalProcesses
from tools.scheduler.slurm import Slurm
from tools.slurm.options import parse_options
from tools.store.store import Store

_USER = "you"
_FILTER_HINT = "Leave out `on:`, `repository:` and `instance:`, which choose among a site's nodes."
_DEBIAN_LMOD = "/usr/share/lmod/lmod/libexec/lmod"
_EXAMPLE_OPTIONS = "--cpus-per-task=2 --time=10"


def run_trial(
    repo: Path | None,
    base: str | None,
    comment: str,
    slurm_params: str,
    local: bool,
    profile: bool | None,
    easybuild: Mapping[str, str],
) -> bool:
    """Whether all went well. Without `repo` it builds the example. `easybuild` is that section."""
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    check_git_version()
    if not find_commands(comment):
        raise BotError(f"`{comment}` holds no command.", "Try `--comment 'bot: help'`.")
    parse_options(slurm_params, "--slurm-params")
    _config(Path.cwd(), comment, slurm_params, easybuild)
    if repo is not None:
        LocalBranch(repo, base, Path())  # a mistake here should leave no directory behind
    directory = _new_directory()
    if repo is None or not shutil.which("eb"):
        # EasyBuild is installed with the bot.
        os.environ["PATH"] = f"{sysconfig.get_path('scripts')}:{os.environ.get('PATH', os.defpath)}"
    if repo is None:
        repo, slurm_params = (
            _make_example(directory / "example"),
            f"{_EXAMPLE_OPTIONS} {slurm_params}",
        )
    branch = LocalBranch(repo, base, directory)
    if branch.has_uncommitted_changes():
        tell("Uncommitted changes are not built. Commit them to include them.")

    if not branch.differs_from_base:
        tell("HEAD is the base, so nothing is changed. Name another with --base.")

    config = _config(directory, comment, slurm_params, easybuild)
    if problem := sandbox_problem():
        tell(f"Your code runs here without a sandbox, which a site's bot would refuse: {problem}.")
    on_slurm = not local and bool(config.slurm.ping(timeout_s=3))
    tell("Running on Slurm." if on_slurm else "Running on this machine, without limits.")
    scheduler = Slurm(lambda: config.slurm) if on_slurm else LocalProcesses()
    with tempfile.TemporaryDirectory(prefix="eessi-bot-") as state_dir:
        bot = Bot(lambda: config, Store(Path(state_dir)), branch, scheduler, profile)
        bot.store.inbox.add("try", Commented(branch.ref, _USER, 1, comment, time.time()))
        try:
            _work_until_done(bot)
        except KeyboardInterrupt:
            tell("Cancelling. Press Ctrl-C again to leave at once.")
            cancel_builds(bot, bot.store.builds.open(), Cancel(_USER))
            _work_until_done(bot)
        builds = [bot.store.records(each, MAX_ROWS) for each in bot.store.builds.of(branch.ref)]
        outcomes = bot.store.inbox.outcomes(bot.store.inbox.find("try")).values()
        shells = list(_shells(bot, builds, directory, on_slurm))

    for outcome in outcomes:
        # On a pull request this is only a reaction, since another instance may be meant.
        if outcome.kind in ("no match", "not for us"):
            branch.create_comment(branch.ref, f"{outcome.reply}\n\n{_FILTER_HINT}")
    was_understood = bool(outcomes) and all(o.kind in ("accepted", "answered") for o in outcomes)
    comments = branch.comments(branch.ref)
    report = directory / "report.html"
    report.write_text(page([each.body for each in comments]), encoding="utf-8")
    terminal.print_comments(config, comments, builds)
    for path in shells:
        print(f"For a shell in this build: eessi-bot shell {shlex.quote(str(path))}")
    print(f"Report: {report}")
    # A script that writes no result has not failed, and the report says what it lacks.
    results = {each.build.result(require_tests=True) for each in builds}
    return was_understood and results <= {*PASSED, Result.UNKNOWN}


def _shells(bot: Bot, builds: Sequence[Records], directory: Path, on_slurm: bool) -> Iterator[Path]:
    for each in builds:
        with suppress(BotError):  # it has nothing to show
            plan = shell.plan_visit(bot.config(), bot.store, each.job, "", on_slurm)
            shell.write_visit(path := directory / f"shell-{each.job.name}.json", plan)
            yield path


def _work_until_done(bot: Bot) -> None:
    steps: list[Step] = [
        event_queue(bot),
        submit_queue(bot),
        Watcher(bot).step,
        report_queue(bot),
        build_queue(bot),
        Publisher(bot, Pace.unlimited()).step,
    ]
    store, told = bot.store, set()
    with console(stderr=True).status("Preparing the job directory") as spinner:
        while store.inbox.waiting() or store.outbox.waiting() or store.builds.open():
            _stop_if_removed(bot)
            if not any(step() for step in steps):
                time.sleep(0.1)
            for job in store.jobs.in_states(JobState.WAITING):
                if job.wait and job.wait.reason not in told:
                    told.add(job.wait.reason)
                    terminal.print_reply(f"Waiting. {job.wait.reason}")
            for job in store.jobs.in_states(*LIVE):
                spinner.update(terminal.live_line(job))
                if (line := terminal.state_line(job)) not in told:
                    told.add(line)
                    tell(line)


def _stop_if_removed(bot: Bot) -> None:
    """The bot would take it for a file system that is away, and wait for hours."""
    unfinished = bot.store.jobs.in_states(*UNFINISHED)
    if gone := [each for each in unfinished if each.ref and not each.directory.is_dir()]:
        for ref in {each.ref for each in unfinished if each.ref}:
            with suppress(BotError):
                bot.scheduler.cancel(ref)
        raise BotError(
            f"`{gone[0].directory}` was removed during the build, so it was cancelled.",
            "Try again, and keep `eessi-bot-try` until the command has ended.",
        )


def _new_directory() -> Path:
    top = Path("eessi-bot-try").absolute()
    try:
        top.mkdir(exist_ok=True)
        (top / ".gitignore").write_text("*\n")
        return Path(tempfile.mkdtemp(dir=top, prefix=time.strftime("%Y%m%d-%H%M%S-")))
    except OSError as error:
        raise BotError(
            f"`{top}` can't be written: {error.strerror}.", "Run this in a directory of your own."
        ) from error


def _make_example(directory: Path) -> Path:
    """It has scripts only where EasyBuild can't run."""
    has_lmod = shutil.which(os.environ.get("LMOD_CMD") or shutil.which("lmod") or _DEBIAN_LMOD)

    def commit(part: str, message: str) -> None:
        unwanted = shutil.ignore_patterns("__pycache__", *(["bot"] if has_lmod else []))
        shutil.copytree(EXAMPLES / "stack" / part, directory, dirs_exist_ok=True, ignore=unwanted)
        for script in directory.glob("bot/*.sh"):
            script.chmod(0o755)
        author = shlex.split("-c user.name=eessi-bot -c user.email=eessi-bot@localhost")
        git("add", "--all", cwd=directory)
        git(*author, "commit", "--quiet", "--no-gpg-sign", f"--message={message}", cwd=directory)

    directory.mkdir()
    git("init", "--quiet", "--initial-branch=main", cwd=directory)
    commit("base", "Start a software stack")
    git("checkout", "--quiet", "-b", "add-software", cwd=directory)
    commit("pull-request", "Add software")
    return directory


def _config(
    directory: Path, comment: str, slurm_params: str, easybuild: Mapping[str, str]
) -> Config:
    try:
        builder = EasyBuild.model_validate(easybuild, context={"directory": Path.cwd()})
    except ValidationError as error:
        first = error.errors()[0]
        flag = f"--eb-{first['loc'][0]}".replace("_", "-")
        raise BotError(f"`{flag}` {first['msg'].removeprefix('Value error, ')}.") from error
    nodes = {
        name: {**node, "slurm_params": slurm_params} for name, node in _node_types(comment).items()
    }
    anything = ".*"
    config = Config.model_validate(
        {
            "bot_control": {"command_permission": [_USER]},
            "buildenv": {
                "jobs_base_dir": directory / "jobs",
                "allow_update_submit_opts": True,
                "allowed_job_env_vars": [{"key": anything, "value": anything}],
                "allowed_submit_args": [{"value": anything}],
                "default_targets": list(nodes)[:1],
                "min_free_space": 0,
            },
            "architecturetargets": {"node_type_map": nodes},
            "job_manager": {"poll_interval": 2},
            "profiling": {"plots": "image"},
            "easybuild": builder,
            # The terminal shows each build in turn.
            "reports": {"summary": "off"},
        }
    )
    # This is the user's own code, so it may run without a sandbox. No app.cfg can ask for that.
    modes = {"job_sandbox": "auto", "submit_opts_sandbox": "off" if sandbox_problem() else "auto"}
    return config.model_copy(update={"buildenv": config.buildenv.model_copy(update=modes)})


def _node_types(comment: str) -> dict[str, dict[str, str]]:
    """This machine stands in for whatever the comment builds for."""
    nodes = {}
    for line in find_commands(comment):
        try:
            wanted = parse_arguments(line).build_for
        except BotError:
            continue  # the pipeline will say what is wrong
        if wanted:
            accel = {"accel": wanted.accel} if wanted.accel else {}
            nodes[f"{wanted.arch} {wanted.accel}".strip()] = {"cpu_subdir": wanted.arch, **accel}
    return nodes or {"local": {"cpu_subdir": f"{platform.machine()}/generic"}}
