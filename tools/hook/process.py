"""The bot's end of a hook's process: start it, listen within limits, and see it gone."""

import json
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tools.common import units

MAX_OUTPUT_BYTES = units.MIB

_CLEAN_UP_S = 5


@dataclass(frozen=True)
class Ending:
    """`overrun` names the limit that stopped the process, if one did."""

    status: int
    output: bytes
    answer: bytes
    overrun: str | None
    timed_out: bool


def converse(
    command: Sequence[str],
    request: Mapping[str, object],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout_s: float,
) -> Ending:
    """Run `child.py` with this request."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"):
        try:
            process = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[writing],
                start_new_session=True,
            )
        finally:
            os.close(writing)
        assert process.stdin and process.stdout
        output, answer = bytearray(), bytearray()
        try:
            with suppress(BrokenPipeError):  # it did not start, and its output says why
                process.stdin.write(json.dumps({**request, "answer_fd": writing}).encode() + b"\n")
                process.stdin.flush()
            began = time.monotonic()
            overrun = _listen({process.stdout.fileno(): output, reading: answer}, timeout_s)
            timed_out = time.monotonic() - began >= timeout_s
        finally:
            _stop(process)
    return Ending(process.returncode, bytes(output), bytes(answer), overrun, timed_out)


def _listen(pipes: Mapping[int, bytearray], timeout_s: float) -> str | None:
    deadline = time.monotonic() + timeout_s
    with selectors.DefaultSelector() as selector:
        for descriptor in pipes:
            selector.register(descriptor, selectors.EVENT_READ)
        while selector.get_map():
            left_s = deadline - time.monotonic()
            if left_s <= 0:
                return f"did not finish within {timeout_s:g} s"
            for key, _ in selector.select(left_s):
                chunk = os.read(key.fd, 64 * units.KIB)
                if not chunk:
                    selector.unregister(key.fd)
                pipes[key.fd].extend(chunk)
                if len(pipes[key.fd]) > MAX_OUTPUT_BYTES:
                    return f"printed more than {units.size(MAX_OUTPUT_BYTES)}"
    return None


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Closing stdin has the child end its descendants; the signal is for when it can't."""
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError):
        process.stdin.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_CLEAN_UP_S)
    if process.returncode != 0:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    process.stdout.close()
