"""Follows a job's output, to learn which easyconfig and step EasyBuild is at."""

import contextlib
import os
import re
import stat
import time
from typing import List, Optional, Tuple

from sampler.budget import Budget

# The share of one core that reading the output may cost. Beyond that, it is done less often.
OUTPUT_BUDGET = 0.002
# CPU time that can be saved up for a burst of output: enough for some hundred MiB.
OUTPUT_BURST_S = 0.5
CHUNK_BYTES = 2**16
MAX_LINE_BYTES = 4096

# EasyBuild's words, and ours. tools/profile/model.py lists ours too.
STEPS = {
    b"fetching files": "fetching",
    b"fetching files and verifying checksums": "fetching",
    b"creating build dir, resetting environment": "preparing",
    b"unpacking": "unpacking",
    b"patching": "patching",
    b"preparing": "preparing",
    b"configuring": "configuring",
    b"building": "building",
    b"testing": "testing",
    b"installing": "installing",
    b"taking care of extensions": "installing extensions",
    b"postprocessing": "postprocessing",
    b"sanity checking": "sanity checking",
    b"cleaning up": "cleaning up",
    b"creating module": "creating module",
    b"packaging": "packaging",
    b"running test cases": "testing",
}
MESSAGE = re.compile(
    rb"== (?:processing EasyBuild easyconfig(?P<path>.*)"
    rb"|(?P<outcome>COMPLETED|FAILED): Installation "
    rb"|(?P<step>" + b"|".join(STEPS) + rb")\.\.\.)"
)
# From bot-build.slurm. An EasyBuild that was killed says nothing itself.
SCRIPT_ENDED = b"eessi-bot: bot/"
TERMINAL_CODE = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")


class Messages:
    """Finds EasyBuild's progress in output that comes in pieces of any size."""

    def __init__(self) -> None:
        self.rest = b""
        self.path: Optional[bytes] = None
        self.step: Optional[str] = None  # None between easyconfigs
        self.found: List[Tuple[str, str]] = []

    def feed(self, data: bytes) -> None:
        text, _, rest = (self.rest + data).replace(b"\r", b"\n").rpartition(b"\n")
        self.rest = rest[:MAX_LINE_BYTES]
        if b"\x1b" in text:
            text = TERMINAL_CODE.sub(b"", text)
        if self.path is not None or MESSAGE.search(text) or SCRIPT_ENDED in text:
            for line in text.split(b"\n"):
                self.take(line[:MAX_LINE_BYTES])

    def skip(self) -> None:
        """What comes next is from further on, and begins in the middle of a line."""
        self.rest, self.path = b"?", None

    def take(self, line: bytes) -> None:
        if self.path is not None:
            # Rich wraps a long path over several lines.
            if not line.startswith((b"== ", SCRIPT_ENDED)):
                self.extend_path(line)
                return
            self.begin(self.path)
        match = MESSAGE.match(line)
        if not match:
            if line.startswith(SCRIPT_ENDED):
                self.end("unfinished")
        elif match.group("outcome"):
            self.end(match.group("outcome").decode().lower())
        elif not match.group("step"):
            self.extend_path(match.group("path"))
        elif self.step not in (None, STEPS[match.group("step")]):
            self.step = STEPS[match.group("step")]
            self.found.append(("step", self.step))

    def extend_path(self, piece: bytes) -> None:
        self.path = (self.path or b"") + piece.strip()
        if self.path.endswith(b".eb") or len(self.path) > MAX_LINE_BYTES:
            self.begin(self.path)

    def begin(self, path: bytes) -> None:
        self.end("unfinished")
        self.path, self.step = None, ""
        stem = re.sub(rb"\.eb$", b"", path.rpartition(b"/")[2])[:120]
        name = re.sub(rb"[^A-Za-z0-9._+-]", b"_", stem).decode()
        self.found.append(("easyconfig", (name or "unnamed") + ".eb"))

    def end(self, outcome: str) -> None:
        if self.step is not None:
            self.step = None
            self.found.append(("end", outcome))


class Output:
    """Follows the job's output file. Of more than it can afford to read, it skips the middle."""

    def __init__(self, path: str, offset: int) -> None:
        self.offset = offset
        self.messages = Messages()
        self.budget = Budget(OUTPUT_BUDGET, OUTPUT_BURST_S)
        self.descriptor: Optional[int] = None
        with contextlib.suppress(OSError):
            # Reading a pipe or a terminal would take from its real reader.
            if stat.S_ISREG(os.stat(path).st_mode):
                self.descriptor = os.open(path, os.O_RDONLY)

    def news(self, last: bool = False) -> List[Tuple[str, str]]:
        """The tag and text of each mark since the last call."""
        if self.descriptor is not None and (self.budget.has_credit() or last):
            with contextlib.suppress(OSError):
                self.catch_up(self.descriptor)
        found, self.messages.found = self.messages.found, []
        return found

    def catch_up(self, descriptor: int) -> None:
        size = os.fstat(descriptor).st_size
        if size < self.offset:  # `> /dev/stdout` empties the file
            self.offset, self.messages.rest = 0, b""
        while self.offset < size:
            began_s = time.process_time()
            data = os.pread(descriptor, CHUNK_BYTES, self.offset)
            if not data:
                return
            self.offset += len(data)
            self.messages.feed(data)
            self.budget.credit_s -= time.process_time() - began_s
            # Staying behind would be worse: late marks give one easyconfig the next one's memory.
            if self.budget.credit_s <= 0 and self.offset < size - CHUNK_BYTES:
                self.offset = size - CHUNK_BYTES
                self.messages.skip()
