"""The bot's end of the process that parses easyconfigs: a question at a time, within limits."""

import json
import os
import select
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tools.common import units
from tools.hook.run import MAX_FILE_BYTES, MAX_MEMORY_BYTES
from tools.sandbox import environment

MAX_FILE_S = 10
MAX_NAME = 255
_START_S = 30
_MAX_ANSWER_BYTES = 256 * units.KIB
_CHILD = Path(__file__).resolve().with_name("child.py")


class Answer(NamedTuple):
    # The fields of a `Software`, or none.
    software: Sequence[str] = ()
    toolchain: Sequence[str] = ()
    # The fields of each, and a fifth that is not empty if it may come from a subtoolchain.
    needs: Sequence[Sequence[str]] = ()
    hierarchy: Sequence[str] = ()
    problem: str = ""


class NoAnswerError(Exception):
    """Its text says why. Another time there may be one."""


class Parser:
    """The process starts at once, and again after a question that it did not survive."""

    def __init__(
        self, sandbox: Sequence[str], robot_paths: Sequence[Path], scratch: Path, total_s: float
    ) -> None:
        self._command = [*sandbox, *environment.PYTHON, str(_CHILD)]
        self._robot_paths, self._scratch, self._left_s = robot_paths, scratch, total_s
        self._process: subprocess.Popen[bytes] | None = None
        self._is_ready = False
        self._start()

    def ask(self, question: object) -> Answer:
        if self._left_s <= 0:
            raise NoAnswerError("the time for reading easyconfigs ran out")
        began = time.monotonic()
        try:
            if self._process is None:
                self._start()
            if not self._is_ready:
                self._receive(_START_S)
                self._is_ready = True
            self._send(question)
            return self._receive(min(MAX_FILE_S, self._left_s))
        except (OSError, ValueError, TypeError, RecursionError, NoAnswerError) as error:
            cause = str(error) if isinstance(error, NoAnswerError) else "EasyBuild crashed on it"
            if not self._is_ready:
                cause, self._left_s = "EasyBuild did not start on the bot's host", 0
            self.close()
            raise NoAnswerError(cause) from None
        finally:
            self._left_s -= time.monotonic() - began

    def close(self) -> None:
        process, self._process, self._is_ready = self._process, None, False
        if process:
            with suppress(OSError), process:
                os.killpg(process.pid, signal.SIGKILL)

    def _start(self) -> None:
        self._process = subprocess.Popen(
            self._command,
            cwd=self._scratch,
            env=environment.variables() | dict.fromkeys(("HOME", "TMPDIR"), str(self._scratch)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        limits = {
            "RLIMIT_AS": MAX_MEMORY_BYTES,
            "RLIMIT_FSIZE": MAX_FILE_BYTES,
            "RLIMIT_CORE": 0,
            # For a process that loops when the bot is no longer there to end it.
            "RLIMIT_CPU": round(self._left_s) + _START_S,
        }
        settings = {
            "limits": limits,
            "python_path": list(map(str, environment.python_path())),
            "robot_paths": list(map(str, self._robot_paths)),
        }
        with suppress(BrokenPipeError):  # the first question finds that out
            self._send(settings)

    def _send(self, message: object) -> None:
        assert self._process and self._process.stdin
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        self._process.stdin.flush()

    def _receive(self, timeout_s: float) -> Answer:
        assert self._process and self._process.stdout
        line, deadline = b"", time.monotonic() + timeout_s
        while not line.endswith(b"\n") and len(line) < _MAX_ANSWER_BYTES:
            left_s = max(0, deadline - time.monotonic())
            if not select.select([self._process.stdout], [], [], left_s)[0]:
                raise NoAnswerError("it took too long to read")
            if not (chunk := os.read(self._process.stdout.fileno(), _MAX_ANSWER_BYTES)):
                break
            line += chunk
        return _checked(Answer(**json.loads(line)))


def _checked(answer: Answer) -> Answer:
    """An easyconfig shares a process with the code that answers, so expect anything."""

    def words(values: Any, *lengths: int) -> list[str]:
        if lengths and len(values) not in lengths:
            raise ValueError
        return [str(each)[:MAX_NAME].encode(errors="replace").decode() for each in values]

    return Answer(
        words(answer.software, 0, 4),
        words(answer.toolchain, 2 if answer.software else 0),
        [words(each, 5) for each in answer.needs],
        words(answer.hierarchy[:50]),
        *words([answer.problem]),
    )
