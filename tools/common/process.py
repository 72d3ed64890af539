"""Run another program: an argument list, never a shell, and never for ever."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from tools.common.errors import BotError, TemporaryError


class MissingProgramError(BotError):
    pass


def run(
    argv: Sequence[str | Path],
    *,
    timeout_s: float,
    cwd: Path | None = None,
    stdin: bytes | None = None,
    env: Mapping[str, str] | None = None,
    pass_fds: Sequence[int] = (),
    stdout: int = subprocess.PIPE,
    silence_s: float | None = None,
    umask: int = -1,
) -> subprocess.CompletedProcess[bytes]:
    """The finished program, whatever its exit status.

    With `silence_s`, it is also stopped when it has written nothing to stderr for that long.
    """
    try:
        child = subprocess.Popen(
            argv,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.PIPE,
            start_new_session=True,
            pass_fds=pass_fds,
            umask=umask,
        )
    except (FileNotFoundError, PermissionError) as error:
        raise MissingProgramError(
            f"`{argv[0]}` could not be started: {error.strerror} (`{error.filename}`).",
            "An admin has to install it, or correct its path in app.cfg.",
        ) from error
    with child:
        try:
            output, stderr = _wait(child, stdin, timeout_s, silence_s)
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            raise
    return subprocess.CompletedProcess(argv, child.returncode, output, stderr)


def run_attached(argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> int:
    """With this program's input and output, for as long as its user likes. Returns its status."""
    child = subprocess.Popen(argv, cwd=cwd, env=env)
    while child.returncode is None:
        with contextlib.suppress(KeyboardInterrupt):  # it gets that too, and has to clean up
            child.wait()
    return child.returncode


def _wait(
    child: "subprocess.Popen[bytes]", stdin: bytes | None, timeout_s: float, silence_s: float | None
) -> tuple[bytes, bytes]:
    name = cast(Sequence[object], child.args)[0]
    began = heard_at = time.monotonic()
    heard = 0
    while (left_s := began + timeout_s - time.monotonic()) > 0:
        try:
            return child.communicate(stdin, timeout=min(left_s, 1) if silence_s else left_s)
        except subprocess.TimeoutExpired as so_far:
            stdin = None
            if len(so_far.stderr or b"") > heard:
                heard, heard_at = len(so_far.stderr or b""), time.monotonic()
        if silence_s and time.monotonic() - heard_at >= silence_s:
            raise TemporaryError(f"`{name}` got no answer for {silence_s:g} s.")
    raise TemporaryError(f"`{name}` did not finish in {timeout_s:g} s.")


def text(output: bytes) -> str:
    return output.decode(errors="replace").strip()
