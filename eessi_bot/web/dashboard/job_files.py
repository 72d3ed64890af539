"""What a build's page shows of its job directory, which the pull request's code could write to."""

from tools.common import safe_files
from tools.common.scrub import scrubbed
from tools.common.text import clipped, visible
from tools.common.units import KIB
from tools.model import Job, Records

MAX_LINES = 100
_MAX_LINE_LENGTH = 400
_TAIL_BYTES = 32 * KIB
_PNG = b"\x89PNG\r\n\x1a\n"


def plot(records: Records) -> bytes | None:
    report = records.build.report
    content = records.job.files.read_plot() if report and report.charts else None
    return content if content and content.startswith(_PNG) else None


def log_tail(job: Job) -> str:
    if not job.ref:
        return ""
    text = safe_files.read_tail(job.log_file(), _TAIL_BYTES)
    if len(text.encode()) >= _TAIL_BYTES:
        # A line that is cut may begin in the middle of a token, which could not be recognised.
        text = text.partition("\n")[2]
    # Of a progress bar, only its last state was ever to be seen.
    seen = (line.rstrip("\r").rpartition("\r")[2][: 4 * KIB] for line in text.split("\n"))
    text = scrubbed(visible("\n".join(seen))).replace(f"{job.directory}/", "")
    lines = text.strip("\n").split("\n")
    return "\n".join(clipped(line, _MAX_LINE_LENGTH) for line in lines[-MAX_LINES:])
