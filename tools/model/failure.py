"""Why something failed, or got no job."""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from tools.slurm.ending import Ending


@dataclass(frozen=True)
class Excerpt:
    title: str
    text: str


class Kind(Enum):
    """Of a failure. The value is stored, and `str` gives the words that people read."""

    DOWNLOAD = "download"
    CHECKSUM = "checksum"
    DEPENDENCY = "dependency"
    PATCH = "patch"
    CONFIGURE = "configure"
    COMPILE = "compile"
    LINK = "link"
    TESTS = "tests"
    SANITY = "sanity"
    MEMORY = "memory"
    DISK = "disk"
    LOCK = "lock"
    RATE_LIMIT = "rate_limit"
    TEST_STEP = "test_step"
    DEPENDENT = "dependent"
    SITE = "site"
    REPLACED = "replaced"
    NO_JOB = "no_job"
    EASYCONFIG = "easyconfig"
    NETWORK = "network"
    MANUAL_DOWNLOAD = "manual_download"
    LICENCE = "licence"
    OS_PACKAGE = "os_package"
    PROGRAM = "program"
    CONTAINER = "container"
    NODE = "node"
    CPU = "cpu"
    MPI_SLOTS = "mpi_slots"

    def __str__(self) -> str:
        return _WORDS[self]


_WORDS = {
    Kind.DOWNLOAD: "download failed",
    Kind.CHECKSUM: "wrong checksum",
    Kind.DEPENDENCY: "missing dependency",
    Kind.PATCH: "a patch does not apply",
    Kind.CONFIGURE: "configure error",
    Kind.COMPILE: "compile error",
    Kind.LINK: "link error",
    Kind.TESTS: "its tests failed",
    Kind.SANITY: "sanity check failed",
    Kind.MEMORY: "a compiler was killed for lack of memory",
    Kind.DISK: "disk full or quota exceeded",
    Kind.LOCK: "the installation is locked",
    Kind.RATE_LIMIT: "rate limit",
    Kind.TEST_STEP: "the test step failed",
    Kind.DEPENDENT: "an installed module breaks",
    Kind.SITE: "the site's set-up does not allow it",
    Kind.REPLACED: "a dependency was replaced",
    Kind.NO_JOB: "the job could not start",
    Kind.EASYCONFIG: "error in the easyconfig",
    Kind.NETWORK: "no network connection",
    Kind.MANUAL_DOWNLOAD: "a file must be downloaded by hand",
    Kind.LICENCE: "no licence available",
    Kind.OS_PACKAGE: "missing package of the operating system",
    Kind.PROGRAM: "missing program",
    Kind.CONTAINER: "the container did not start",
    Kind.NODE: "a problem with the node",
    Kind.CPU: "code built for another CPU",
    Kind.MPI_SLOTS: "too few slots for MPI",
}


@dataclass(frozen=True)
class Cause:
    """One failure: of an easyconfig, of a test step, or of a job before any easyconfig began."""

    # Empty if it is not known, or if none had begun.
    easyconfig: str
    # None when unsure.
    kind: Kind | None
    # The line that matters, and for some kinds a line or two more. Scrubbed.
    line: str = ""
    excerpts: tuple[Excerpt, ...] = ()
    # EasyBuild's own.
    log: Path | None = None
    # How its job was stopped. That outranks `kind`, which is read from the last lines of a log.
    ending: Ending | None = None
    # EasyBuild's step at that time.
    step: str = ""
    # Plain text: the whole story, where there is more to say than `words`; and what to do.
    story: str = ""
    next_step: str = ""
    # Those of the easyconfig's extensions that failed.
    extensions: tuple[str, ...] = ()

    @property
    def words(self) -> str:
        """The same for all failures of one kind. Empty when unsure."""
        return str(self.ending or self.kind or "")

    @property
    def is_of_tests(self) -> bool:
        """It was built, and failed only afterwards."""
        return self.kind in (Kind.TEST_STEP, Kind.DEPENDENT)


@dataclass(frozen=True)
class Problem:
    """Why there is no job, or none yet."""

    # Plain text.
    text: str
    # The same as Markdown, in the site's own words where app.cfg has some.
    explanation: str = ""
    # What another program said.
    detail: str = ""
    is_hook_timeout: bool = False
