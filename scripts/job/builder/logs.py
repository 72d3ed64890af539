"""What EasyBuild says while it builds one easyconfig, kept in the job's `_bot_logs`."""

import contextlib
import glob
import os
import re
import shutil
import sys
from typing import IO, Tuple

from files import SiteProblem, is_regular
from view_sandbox import group_id

UNPACKED = b"\n== preparing..."
# The sampler needs these for its marks, and they show nothing of the software.
STEPS = re.compile(
    rb"^== (?:processing EasyBuild easyconfig .*|[a-z ]+\.\.\.|\w+: Installation )", re.M
)
OTHER_GROUP = re.compile(
    rb"(?:changing (?:group|ownership) of|setfacl:) .*(?:Invalid argument|not permitted)"
    rb"|operations failed \(more"
)
# Python's words, so it was EasyBuild or a hook, and not a command of the easyconfig.
READ_ONLY = re.compile(rb"\[Errno 30\] Read-only file system: (?:'[^']*' -> )?'([^']*)'")
TAIL_BYTES = 2**12
# A build tool that fails points to these. `tools/easybuild/logs/tool_logs.py` reads them.
TOOL_LOGS = {"config.log", "test-suite.log", "LastTest.log", "testlog.txt"}
TOOL_LOG_BYTES = 2**21


class Logs:
    """An installation's logs. With a `group`, only its members may read them, as with EasyBuild's
    own log."""

    def __init__(self, easyconfig: str, group: str) -> None:
        self.directory, self.group = os.path.abspath(os.path.join("_bot_logs", easyconfig)), group
        self.output = os.path.join(self.directory, "output.txt")
        self.read_bytes, self.last_read = 0, b""

    def open(self, is_echoed: bool) -> IO[bytes]:
        self.is_echoed = is_echoed
        os.makedirs(self.directory, exist_ok=True)
        if self.group:
            os.chmod(self.directory, 0o750)
            os.chown(self.directory, -1, group_id(self.group))
            # The bot then quotes nothing from here.
            open(os.path.join(self.directory, "restricted"), "w").close()
        return open(self.output, "wb")

    def follow(self) -> Tuple[bool, bool]:
        """Whether there was new output, and whether that says that the sources are unpacked."""
        with open(self.output, "rb") as log:
            log.seek(self.read_bytes)
            news = log.read(2**24)
        self.read_bytes += len(news)
        if self.is_echoed:
            shown = b"".join(each + b"\n" for each in STEPS.findall(news)) if self.group else news
            with contextlib.suppress(OSError):  # the build may have filled the disk
                os.write(sys.stdout.fileno(), shown)
        is_unpacked = UNPACKED in self.last_read + news
        self.last_read = (self.last_read + news)[1 - len(UNPACKED) :]
        return bool(news), is_unpacked

    def keep(self, tmp: str) -> None:
        """EasyBuild's log and its commands' output lie on the node, where nobody can read them."""
        for pattern in "eb-*/*.log", "tmp_logdir/*.log", "eb-*/run-shell-cmd-output/*/*":
            for path in glob.glob(os.path.join(glob.escape(tmp), pattern)):
                if is_regular(path) and os.path.realpath(path) == path:
                    copy = os.path.join(self.directory, os.path.relpath(path, tmp))
                    os.makedirs(os.path.dirname(copy), exist_ok=True)
                    with contextlib.suppress(OSError):
                        shutil.copyfile(path, copy)
        with open(self.output, "rb") as old, open(self.output + ".draft", "wb") as new:
            for line in iter(lambda: old.readline(2**20), b""):
                new.write(line.replace(os.fsencode(tmp), os.fsencode(self.directory)))
        os.replace(new.name, self.output)

    def keep_tool_logs(self, build_directory: str) -> None:
        """The end of the newest of each name, beside the copy of EasyBuild's log."""
        paths = [
            os.path.join(directory, name)
            for directory, _, names in os.walk(build_directory)
            for name in TOOL_LOGS.intersection(names)
        ]
        paths = [path for path in paths if is_regular(path) and os.path.realpath(path) == path]
        newest = {os.path.basename(path): path for path in sorted(paths, key=os.path.getmtime)}
        for log in glob.glob(glob.escape(self.directory) + "/*/easybuild-*.log"):
            for name, path in newest.items():
                copy = os.path.join(os.path.dirname(log), name)
                with contextlib.suppress(OSError), open(copy, "wb") as file:
                    file.write(tail(path, TOOL_LOG_BYTES))

    def explain(self) -> None:
        """Raises for a failure that plain `eb` would not have had."""
        outputs = glob.glob(glob.escape(self.directory) + "/eb-*/run-shell-cmd-output/*/out.txt")
        named = [path for path in outputs if os.fsencode(path) in tail(self.output)]
        refuse_other_group(b"".join(map(tail, (self.output, *named[-1:]))))
        for path in READ_ONLY.findall(tail(self.output))[-1:] if not self.group else ():
            raise SiteProblem(
                "`%s` is not a part of its own installation, so it can't be written. If the site's "
                "hooks or settings write there, an admin has to change them"
                % path.decode(errors="replace")
            )

    def check_success(self) -> None:
        """A hook may not notice that its `chgrp` has failed."""
        with open(self.output, "rb") as file:
            for line in iter(lambda: file.readline(2**20), b""):
                refuse_other_group(line)


def refuse_other_group(said: bytes) -> None:
    if OTHER_GROUP.search(said):
        raise SiteProblem(
            "it tried to give files to another user or group, which the sandbox can't do. An "
            "admin has to set `group` for it in a parse hook, or a default ACL on the stack"
        )


def tail(path: str, most_bytes: int = TAIL_BYTES) -> bytes:
    with open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - most_bytes))
        return file.read()
