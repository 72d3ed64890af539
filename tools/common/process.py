"""Run another program: an argument list, never a shell, and never for ever."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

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
) -> subprocess.CompletedProcess[bytes]:
    """The finished program, whatever its exit status."""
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
        )
    except (FileNotFoundError, PermissionError) as error:
        raise MissingProgramError(
            f"`{argv[0]}` could not be started: {error.strerror} (`{error.filename}`).",
            "An admin has to install it, or correct its path in app.cfg.",
        ) from error
    with child:
        try:
            output, stderr = child.communicate(stdin, timeout=timeout_s)
        except BaseException as error:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            if isinstance(error, subprocess.TimeoutExpired):
                raise TemporaryError(f"`{argv[0]}` did not finish in {timeout_s:g} s.") from error
            raise
    return subprocess.CompletedProcess(argv, child.returncode, output, stderr)


def text(output: bytes) -> str:
    return output.decode(errors="replace").strip()
