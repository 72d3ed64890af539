"""What EasyBuild itself says about a failure, in 4.9 and 5.x."""

import re
from collections.abc import Sequence

from tools.model import Kind

FAILED = "== FAILED: "
# Rich breaks lines here when the output is no terminal.
_WIDTH = 80
_STARTS = re.compile(r"== |ERROR: | +>> | {4}[a-z][a-z ()+/]+ ->| +\* \[")
_OWN_LINE = re.compile(
    r"WARNING: |Download instructions:|Traceback \(|(extensions|failing) sanity check f"
)
_KINDS = {
    Kind.DISK: r"No space left on device|[Dd]isk quota exceeded",
    Kind.RATE_LIMIT: r"(?i:rate limit|(HTTP Error|status code:?|response code) 429)",
    Kind.SANITY: r"Sanity check failed",
    Kind.MANUAL_DOWNLOAD: r"follow the download instructions",
    Kind.OS_PACKAGE: r"OS dependencies were not found",
    Kind.DOWNLOAD: r"Couldn't find file .* anywhere|Failed to download|Failed to fetch",
    Kind.CHECKSUM: r"Checksum verification for|Missing checksum for",
    Kind.DEPENDENCY: r"Missing (modules for )?dependencies|Failed to determine minimal toolchain"
    r"|Irresolvable dependencies",
    Kind.PATCH: r"(Couldn't|Failed to) apply patch|Can't determine patch level",
    Kind.EASYCONFIG: r"Parsing easyconfig file failed|mandatory parameters not provided"
    r"|typos in your easyconfig|unknown easyconfig parameter|Failed to obtain class for",
    Kind.LOCK: r"Lock \S+ already exists|waiting time for lock",
}
_STEPS = {
    "patch": Kind.PATCH,
    "configur": Kind.CONFIGURE,
    "test": Kind.TESTS,
    "sanity": Kind.SANITY,
}
_MAX_DETAILS = 4


def unwrapped(lines: Sequence[str]) -> list[str]:
    """With the lines of EasyBuild's messages that Rich has broken made whole again."""
    whole: list[str] = []
    before, is_message = "", False
    for line in lines:
        word = line.split(" ")[0]
        did_not_fit = len(before.rstrip()) <= _WIDTH < len(before.rstrip()) + 1 + len(word)
        is_full = len(before) == _WIDTH
        if (
            is_message
            and (is_full or (word and did_not_fit))
            and not _STARTS.match(line)
            and not _OWN_LINE.match(line)
        ):
            # Only what is longer than a line is broken in its middle, and that is a path.
            is_in_word = is_full and re.search(r"/\S*$|\w{30}$", before) is not None
            whole[-1] += line if is_in_word or before.endswith(" ") else f" {line}"
        else:
            whole.append(line)
            is_message = _STARTS.match(line) is not None
        before = line
    return whole


def message(lines: Sequence[str]) -> list[str]:
    """From its `== FAILED` line to EasyBuild's next. It may hold a command's output."""
    start = next((at for at, line in enumerate(lines) if line.startswith(FAILED)), len(lines))
    rest = (at for at in range(start + 1, len(lines)) if lines[at].startswith("== "))
    return list(lines[start : next(rest, len(lines))])


def plain(line: str) -> str:
    """A message without what every failure has, and without the long list of places tried."""
    line = re.sub(
        r"^(== FAILED: Installation ended unsuccessfully|ERROR)( \(build directory: .*?\))?: ",
        "",
        line,
    )
    line = re.sub(r"^build failed \(first 300 chars\): ", "", line)
    return re.sub(r" \(took [^()]*\)$| and output:$|\.* Paths attempted.*", "", line)


def kind_of(text: str) -> Kind | None:
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, text)), None)


def kind_of_step(before: Sequence[str], text: str) -> Kind | None:
    """4.9 does not name the step in its message, but has announced it."""
    announced = (re.match(r"== (\w+)[\w ,]*\.\.\.$", line) for line in reversed(before))
    found = re.search(r" in (\w+) step\b", text) or next(filter(None, announced), None)
    return next(
        (kind for step, kind in _STEPS.items() if found and found[1].startswith(step)), None
    )


def easyconfig(before: Sequence[str], after: Sequence[str]) -> str:
    name = r"([\w.+-]+\.eb)\b"
    said = re.search(
        rf"(?: step for |ERROR: (?:Installation|Build) of (?:\S*/)?){name}", "\n".join(after)
    )
    started = (
        re.match(rf"== processing EasyBuild easyconfig (?:.*/)?{name}", e) for e in reversed(before)
    )
    found = next(filter(None, started), said)
    return found[1] if found else ""


def extensions(before: Sequence[str], message: Sequence[str]) -> tuple[str, ...]:
    """Those that failed their sanity check, or the one that was being installed."""
    name = r"[\w.:+-]{1,100}"
    listed = rf"sanity check failed for \d+ extensions: ({name}(?:, {name})*)"
    if checked := re.search(listed, "\n".join(message)):
        return tuple(checked[1].split(", "))
    started: list[str] = []
    for line in before:
        if alone := re.match(rf"== installing extension ({name}) ", line):
            started = [alone[1]]
        elif parallel := re.match(rf"== starting installation of extension ({name}) ", line):
            started.append(parallel[1])
        elif re.match(r"== [a-z ]+\.\.\.$", line):
            started = []
    if not started[1:]:
        return tuple(started)
    # Of several that ran at once, the failed command names its own in a path.
    command = [line for line in before if re.match(" +(full command|working directory) +->", line)]
    said = " ".join([*command[-2:], *message[:1]])
    named = (e for e in started if re.search(rf"[/ ]{re.escape(e)}([/!]|[_-]\d| |$)", said))
    return tuple(named)[-1:]


def details(kind: Kind | None, text: str, lines: Sequence[str]) -> list[str]:
    """What the message leaves out, from the lines before it and from EasyBuild's log."""
    found: dict[str, str] = {}
    if kind is Kind.DOWNLOAD:
        reasons = (
            r"URL (\S+) was not found \((.*?)\)",
            r"(?:while trying to download|when downloading) (\S+?):?(?: to \S+)?: (.*)",
            r"URL (\S+) (returned .*|was rejected.*)",
            r">> download failed: (\S+)()",
        )
        for match in (re.search(each, line) for each in reasons for line in lines):
            if match and len(found) < _MAX_DETAILS:
                found.setdefault(match[1], f"{match[1]}: {match[2] or 'failed'}")
    elif kind is Kind.CHECKSUM and (
        name := re.search(r"verification for (?:extension source )?(\S+)", text)
    ):
        pattern = rf"{re.escape(name[1].rpartition('/')[2])}(?: \[SHA256)?: ([0-9a-f]{{64}})"
        actual = (
            m[1]
            for line in lines
            if "SHA256" in line.upper()
            for m in [re.search(pattern, line)]
            if m
        )
        for label, value in (
            ("expected", re.findall(r"\b[0-9a-f]{32,64}\b", text)),
            ("found", actual),
        ):
            for each in list(value)[:1]:
                found[label] = f"{label:8} {each}"
    return list(found.values())


def running_command(lines: Sequence[str]) -> str:
    """The one that EasyBuild has announced last, unless it has ended."""
    for at in reversed(range(len(lines))):
        if re.match(r" +>> command completed|== ", lines[at]):
            break
        if re.match(r" +>> running (interactive )?(shell )?command:", lines[at]):
            command = (line.strip() for line in lines[at + 1 :] if not line.strip().startswith("["))
            return next(command, "")
    return ""
