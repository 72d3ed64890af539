"""What a build is expected to install, as the bot's host works it out before any job."""

from dataclasses import dataclass
from typing import Literal

Reason = Literal["added", "changed", "rebuild", "edited", "dependency", "seen", "listed"]


@dataclass(frozen=True, slots=True)
class Software:
    """`toolchain` is like `foss-2024a`, or empty. `suffix` keeps its dash, as in EasyBuild."""

    name: str
    version: str = ""
    toolchain: str = ""
    suffix: str = ""

    @property
    def label(self) -> str:
        """The short form for a sentence: `PyTorch-2.6.0`."""
        return f"{self.name}-{self.version}" if self.version else self.name

    def __str__(self) -> str:
        return self.label + (f"-{self.toolchain}" if self.toolchain else "") + self.suffix


@dataclass(frozen=True)
class Expected:
    """An easyconfig that has to be built, and those among the others that it needs directly.

    The `reason` is that its entry was `added` or `changed`, or asks for a `rebuild`; that its file
    was `edited`; that it is a `dependency`; or that it was `seen` in another job's output. One that
    is only `listed` is built if it uses a changed file, and then counts as `edited`.
    """

    easyconfig: str
    needs: tuple[str, ...] = ()
    reason: Reason = "dependency"
    # From its fields, if it was parsed.
    software: Software | None = None
    # Why it was not, as plain text.
    problem: str = ""
    # It is missing, but there is an easyconfig with a similar name.
    may_be_misspelt: bool = False
    # Going by earlier builds.
    expected_s: float | None = None
    expected_bytes: int | None = None


@dataclass(frozen=True)
class Estimate:
    # Dependencies first.
    builds: tuple[Expected, ...] = ()
    # No dependency is unknown.
    is_complete: bool = False
    # Plain text: what limits the estimate as a whole.
    note: str = ""
    # Left out, since the stack has them.
    installed: tuple[str, ...] = ()
