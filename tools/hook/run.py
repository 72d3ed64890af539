"""Find a job's `det_submit_opts` hook and get its answer."""

import json
import logging
import os
import shutil
import signal
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from tools.common import units
from tools.common.errors import BotError
from tools.easybuild.easystack.selection import GLOBS_VARIABLE
from tools.easybuild.trees import RobotPaths
from tools.hook import process
from tools.hook.job import Job
from tools.sandbox import environment
from tools.sandbox.bubblewrap import sandbox_command, sandbox_problem

log = logging.getLogger(__name__)

MAX_MEMORY_BYTES = 2 * units.GIB
MAX_FILE_BYTES = units.GIB
MAX_OPTIONS_LENGTH = 16_384

WAYS_ON = (
    "An admin has to install bubblewrap on the bot's host, allow unprivileged user namespaces and "
    "restart the bot. Or the admin sets `[buildenv] submit_opts_sandbox = off`, which lets a pull "
    "request's hook read the bot's keys."
)
_CHILD = Path(__file__).resolve().with_name("child.py")
_FILES = ("det_submit_opts/__init__.py", "det_submit_opts.py")  # in Python's own order
_TAIL_LINES, _TAIL_LENGTH = 20, 2000

Origin = Literal["site", "repository"]
SandboxMode = Literal["auto", "required", "off"]


class HookError(BotError):
    """The hook gave no options, so the job must not be submitted."""


class HookTimeoutError(HookError):
    pass


@dataclass(frozen=True)
class HookResult:
    """`options` is unchecked text; `output` is all that the hook printed."""

    options: str
    output: str
    origin: Origin
    sandboxed: bool


@dataclass(frozen=True)
class _Hook:
    origin: Origin
    directory: Path
    file: Path

    def error(self, cause: str, detail: str = "", kind: type[HookError] = HookError) -> HookError:
        hints = {
            "site": "The bot's administrator has to correct it.",
            "repository": "Correct the hook, then repeat the command.",
        }
        message = f"The {self.origin}'s hook `det_submit_opts` {cause}."
        return kind(message, hints[self.origin], detail)


def run_hook(
    job: Job,
    *,
    site_dir: Path | None,
    repository_dir: Path,
    timeout_s: float,
    sandbox: SandboxMode,
    hidden: Sequence[Path],
    easystack_globs: Sequence[str] = (),
    robot_paths: RobotPaths = RobotPaths(),  # noqa: B008
    easyconfig_cache: Path | None = None,
    added: Sequence[str] | None = None,
) -> HookResult | None:
    """The hook's answer, or None if neither the site nor the repository has a hook."""
    job_dir, repository_dir = Path(job.working_dir).absolute(), repository_dir.resolve()
    site_dirs = [site_dir.resolve()] if site_dir else []
    python_path = _outside(environment.python_path(), job_dir.resolve(), repository_dir)
    hook = _find_at_site([*site_dirs, *python_path]) or _find_in_repository(repository_dir)
    if hook is None:
        return None
    sandboxed = _use_sandbox(sandbox, hook.origin)
    is_sites = hook.origin == "site"
    cwd = site_dirs[0] if is_sites and site_dirs else job_dir
    readable = [Path("/"), cwd, hook.file, *python_path] if is_sites else []
    readable += robot_paths.collection
    with tempfile.TemporaryDirectory(prefix="eessi-bot-hook-", ignore_cleanup_errors=True) as tmp:
        command = [*environment.PYTHON, str(_CHILD)]
        if sandboxed:
            writable = [job_dir, Path(tmp)]
            command[:0] = sandbox_command(cwd, [*readable, hook.directory], writable, hidden)
        search: dict[str, object] = {
            "robot_paths": robot_paths.written,
            "added": added,
            "of_others": robot_paths.of_others,
            "cache": f"{tmp}/easyconfigs.json",
        }
        # The pull request's easyconfigs are code too, and must not see what the site's hook does.
        search["may_run_unconfined"] = sandbox == "off" or not is_sites
        if easyconfig_cache:
            # A copy, so that a hook can't change what the bot believes.
            with suppress(OSError):
                shutil.copy(easyconfig_cache, f"{tmp}/easyconfigs.json")
        env = environment.variables() | {
            environment.SEARCH_VARIABLE: json.dumps(search),
            "HOME": str(Path.home()) if is_sites else tmp,
            "TMPDIR": tmp,
            GLOBS_VARIABLE: json.dumps(list(easystack_globs)),
        }
        request = _request(hook, job._replace(working_dir=str(job_dir)), python_path)
        try:
            ending = process.converse(command, request, cwd=cwd, env=env, timeout_s=timeout_s)
        except OSError as error:
            raise HookError(f"The hook could not be started: {error}.") from None
    output = ending.output.decode(errors="replace")
    return HookResult(_options(hook, ending, output), output, hook.origin, sandboxed)


def has_site_hook(site_dir: Path) -> bool:
    return _find_at_site([site_dir, *environment.python_path()]) is not None


def give_up_on_hanging_hook(earlier_timeouts: Sequence[bool]) -> None:
    """Raise if the hook timed out for the last two targets of the comment. A single timeout may be
    due to its target."""
    if list(earlier_timeouts[-2:]) == [True, True]:
        raise HookTimeoutError(
            "The hook `det_submit_opts` was not run again after it had timed out twice.",
            "Fix the hook, then repeat the command.",
        )


def _outside(paths: Sequence[Path], *directories: Path) -> list[Path]:
    return [
        path
        for path in paths
        if not any(map(Path(os.path.realpath(path)).is_relative_to, directories))
    ]


def _find_at_site(site_dirs: Sequence[Path]) -> _Hook | None:
    for directory in site_dirs:
        for name in _FILES:
            with suppress(PermissionError):
                if (directory / name).is_file():
                    return _Hook("site", directory, directory / name)
    return None


def _find_in_repository(repository_dir: Path) -> _Hook | None:
    for name in _FILES:
        hook = _Hook("repository", repository_dir, repository_dir / name)
        if os.path.lexists(hook.file):
            # Otherwise a syntax error could quote a line of any file on this machine.
            if not Path(os.path.realpath(hook.file)).is_relative_to(repository_dir):
                raise hook.error("is a link that leads out of the repository")
            return hook
    return None


def _use_sandbox(mode: SandboxMode, origin: Origin) -> bool:
    if mode == "off":
        return False
    problem = sandbox_problem()
    if problem and (origin == "repository" or mode == "required"):
        raise HookError(
            f"The hook `det_submit_opts` runs only in a sandbox, but on the bot's host {problem}.",
            WAYS_ON,
        )
    if problem:
        _warn_once(problem)
    return problem is None


@cache
def _warn_once(problem: str) -> None:
    log.warning("The site's own hook runs without a sandbox: %s.", problem)


def _request(hook: _Hook, job: Job, python_path: Sequence[Path]) -> dict[str, object]:
    return {
        "job": job,
        "file": str(hook.file),
        "directory": str(hook.directory),
        # Last, so that the hook finds its own modules but they shadow nothing.
        "python_path": [str(path) for path in (*python_path, hook.directory)],
        "max_memory": MAX_MEMORY_BYTES,
        "max_memory_text": units.size(MAX_MEMORY_BYTES),
        "max_file": MAX_FILE_BYTES,
        "max_options": MAX_OPTIONS_LENGTH,
    }


def _options(hook: _Hook, ending: process.Ending, output: str) -> str:
    answer = _decode(ending.answer)
    if "options" in answer and not ending.overrun:
        return answer["options"]
    cause = ending.overrun or answer.get("cause", "")[:500] or _sudden_end(ending.status)
    tail = "\n".join(output[-_TAIL_LENGTH:].strip().splitlines()[-_TAIL_LINES:])
    parts = [answer.get("traceback", "")[:_TAIL_LENGTH], tail and f"Its last output:\n{tail}"]
    kind = HookTimeoutError if ending.timed_out else HookError
    raise hook.error(cause, "\n\n".join(filter(None, parts)), kind)


def _decode(answer: bytes) -> dict[str, str]:
    """The hook shares a process with the code that answers, so expect anything."""
    try:
        fields = json.loads(answer).items()
        return {key: text.encode(errors="replace").decode() for key, text in fields}
    except (ValueError, AttributeError, RecursionError):
        return {}


def _sudden_end(status: int) -> str:
    try:
        return f"was killed by {signal.Signals(-status if status < 0 else status - 128).name}"
    except ValueError:
        return f"exited with status {status} instead of returning"
