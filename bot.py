#!/usr/bin/env python3
"""The original bot's launcher: it runs both halves in the background, from app.cfg's directory."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

# What each logs once it is up.
_READY = {"event-handler": b"listening on", "job-manager": b"following jobs"}
_TIMEOUT_S = 60
_NOT_RUNNING = 3  # as for an init script


class Action(StrEnum):
    START = "start"
    STOP = "stop"
    RESTART = "restart"
    STATUS = "status"


@dataclass(frozen=True)
class Program:
    instance: str
    name: str

    @property
    def _record(self) -> Path:
        return Path(f".{self.instance}.{self.name}.pid")

    def pid(self) -> int | None:
        """Of the process that was started here, if it still runs. Its number may be reused."""
        with contextlib.suppress(OSError, ValueError):
            pid, _, identity = self._record.read_text().partition(" ")
            if identity == _identity(int(pid)):
                return int(pid)
        return None

    def start(self, options: list[str]) -> bool:
        if pid := self.pid():
            print(f"{self.name} is running already (process {pid})")
            return True
        module = Path(__file__).resolve().with_name(f"eessi_bot_{self.name.replace('-', '_')}.py")
        log = Path(f"{self.instance}.{self.name}.out")
        with log.open("ab") as output, log.open("rb") as news:
            news.seek(0, os.SEEK_END)
            child = subprocess.Popen(
                [sys.executable, module, *options],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            self._record.write_text(f"{child.pid} {_identity(child.pid)}")
            said, deadline = b"", time.monotonic() + _TIMEOUT_S
            while _READY[self.name] not in said and time.monotonic() < deadline:
                if child.poll() is not None:
                    said += news.read()
                    print(f"{self.name} ended:\n{said.decode(errors='replace')}", file=sys.stderr)
                    return child.returncode == 0
                time.sleep(0.1)
                said += news.read()
        print(f"{self.name} started (process {child.pid}), with its output in {log}")
        return True

    def stop(self) -> None:
        was_running = self.pid()
        for number in (signal.SIGTERM, signal.SIGKILL):
            if pid := self.pid():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
            deadline = time.monotonic() + _TIMEOUT_S
            while self.pid() and time.monotonic() < deadline:
                time.sleep(0.1)
        self._record.unlink(missing_ok=True)
        print(f"{self.name} {'stopped' if was_running else 'is not running'}")


def _identity(pid: int) -> str | None:
    """The boot and the moment in which the process began; None if it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return None
    return None if fields[0] == "Z" else f"{boot} {fields[19]}"


def _words(options: str) -> list[str]:
    try:
        return shlex.split(options)
    except ValueError as error:
        raise typer.BadParameter(f"{options}: {error}") from error


def main(
    action: Action,
    instance: Annotated[
        str, typer.Option("--instance", "-i", help="Tells apart several bots in one directory.")
    ] = "eessi-bot",
    handler: Annotated[
        str, typer.Option("--event-handler-opts", "-e", help="Options for the event handler.")
    ] = "",
    manager: Annotated[
        str, typer.Option("--job-manager-opts", "-j", help="Options for the job manager.")
    ] = "",
) -> None:
    """Run the event handler and the job manager in the background."""
    if not re.fullmatch(r"[\w.-]+", instance):
        raise typer.BadParameter("An instance's name has letters, digits, `_`, `.` and `-`.")
    programs = {
        Program(instance, "event-handler"): _words(handler),
        Program(instance, "job-manager"): _words(manager),
    }
    if action is Action.STATUS:
        pids = {program.name: program.pid() for program in programs}
        for name, pid in pids.items():
            print(f"{name} is running (process {pid})" if pid else f"{name} is not running")
        raise typer.Exit(0 if all(pids.values()) else _NOT_RUNNING)
    if action is not Action.START:
        for program in programs:
            program.stop()
    if action is not Action.STOP:
        stopped = [program for program in programs if not program.pid()]
        if not all(program.start(options) for program, options in programs.items()):
            # Half a bot would submit jobs that nobody reports.
            for program in filter(Program.pid, stopped):
                program.stop()
            raise typer.Exit(1)


if __name__ == "__main__":
    try:
        typer.run(main)
    except OSError as error:
        sys.exit(f"bot.py: {error}. Run it in the directory of app.cfg, which it must write to.")
