"""The program that calls a hook. Run by its path, so it starts with the standard library alone.

It reads one JSON request from stdin and forks. The fork calls the hook and writes a JSON answer
to a descriptor of its own. The first process stays behind to end whatever the hook started, as
soon as the hook is done or the bot closes stdin (or dies).
"""

import ctypes
import importlib.util
import json
import os
import resource
import select
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

NAME = "det_submit_opts"

_PR_SET_CHILD_SUBREAPER = 36
_FRAMES = 5


def main() -> int:
    request = json.loads(sys.stdin.buffer.readline())
    if sys.platform == "linux":
        # Orphans become our children, also those that left the session.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    worker = os.fork()
    if not worker:
        _work(request)
        os._exit(0)  # without waiting for the hook's threads
    status = _wait(worker)
    _end_descendants()
    return 128 - status if status < 0 else status


def _wait(worker: int) -> int:
    while True:
        if select.select([sys.stdin], [], [], 0.01)[0]:
            os.kill(worker, signal.SIGKILL)
        ended, status = os.waitpid(worker, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)


def _end_descendants() -> None:
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for path in Path("/proc").glob("[0-9]*"):
                with suppress(OSError, IndexError):
                    parent = (path / "stat").read_bytes().rpartition(b")")[2].split()[1]
                    if int(parent) == os.getpid():
                        os.kill(int(path.name), signal.SIGKILL)


def _work(request: dict[str, Any]) -> None:
    worker = os.getpid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.set_inheritable(request["answer_fd"], False)
    for limit, value in (
        (resource.RLIMIT_AS, request["max_memory"]),
        (resource.RLIMIT_FSIZE, request["max_file"]),
        (resource.RLIMIT_CORE, 0),
    ):
        with suppress(ValueError):  # the bot's own limit is lower
            resource.setrlimit(limit, (value, value))
    sys.path[:] = request["python_path"]
    sys.argv[:] = [request["file"]]
    answer = _call(request)
    if os.getpid() == worker:  # a hook that forks may return twice
        with suppress(Exception):
            sys.stdout.flush()
        with os.fdopen(request["answer_fd"], "w") as channel:
            json.dump(answer, channel)


def _call(request: dict[str, Any]) -> dict[str, str]:
    from tools.hook.job import Job

    failed = "could not be imported:"
    try:
        function = getattr(_import(request["file"]), NAME, None)
        if not callable(function):
            return {"cause": f"has no function `{NAME}`"}
        failed = "raised"
        options = function(Job(*request["job"]))
    except BaseException as error:
        if isinstance(error, MemoryError):
            cause = f"needed more than {request['max_memory_text']} of memory"
        elif isinstance(error, SystemExit):
            cause = f"called `exit({error.code!r})` instead of returning"
        else:
            cause = f"{failed} `{_summary(error)}`"
        return {"cause": cause[:500], "traceback": _own_frames(error, request["directory"])}
    if not isinstance(options, str):
        kind = "`None`" if options is None else f"a value of type `{type(options).__name__}`"
        return {"cause": f"returned {kind} instead of a string"}
    if len(options) > request["max_options"]:
        return {"cause": f"returned more than {request['max_options']:,} characters"}
    return {"options": options}


def _import(file: str) -> object:
    spec = importlib.util.spec_from_file_location(NAME, file)
    assert spec and spec.loader
    module = sys.modules[NAME] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _summary(error: BaseException) -> str:
    text = " ".join(str(error).replace("`", "'").split())[:400]
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _own_frames(error: BaseException, directory: str) -> str:
    frames = [
        (frame.filename, frame.lineno, frame.line)
        for frame in traceback.extract_tb(error.__traceback__)
    ]
    if isinstance(error, SyntaxError):
        frames.append((error.filename or "", error.lineno, error.text))
    lines = [
        f"{Path(file).relative_to(directory)}:{number}: {(text or '').strip()[:200]}"
        for file, number, text in frames
        # The bot may be installed below a site's directory.
        if Path(file).is_relative_to(directory)
        and file != __file__
        and "site-packages" not in Path(file).relative_to(directory).parts
    ]
    return "\n".join(lines[-_FRAMES:])


if __name__ == "__main__":
    sys.exit(main())
