"""Why one easyconfig failed, from EasyBuild's message and whatever that points to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tools.easybuild.logs import elsewhere, locate, messages, site_faults, tool_logs
from tools.easybuild.logs.diagnostics import MAX_LINES, Weight
from tools.easybuild.logs.locate import Places
from tools.easybuild.logs.output import Finding, read
from tools.model import Kind

_COMMAND_SUMMARY = re.compile(r"ERROR: Shell| +(full command|exit code) +->")
_COMMAND = re.compile(r"shell command|cmd .*(exit code|$)|[Tt]ests? fail")
# A fault of the node stops `configure` with the same words as a wrong option.
_AMBIGUOUS = re.compile(
    r"Permission denied|Read-only file system|cannot create executables|cannot run C\S* compiled"
    r"|Segmentation fault|Bus error|Killed"
)


@dataclass(frozen=True)
class Failure:
    kind: Kind | None
    lines: list[str]
    # Each with its title, the most telling first. Some are empty.
    excerpts: list[tuple[str, list[str]]]
    extensions: tuple[str, ...]


def of_easyconfig(
    places: Places, before: Sequence[str], message: list[str], log: Path | None
) -> Failure:
    """`before` has what EasyBuild printed about this easyconfig before its `message`."""
    text = messages.plain(message[0])
    # 5.x also prints this summary for a command whose failure it then explains itself.
    summary = [line for line in before if _COMMAND_SUMMARY.match(line)][-3:]
    is_command = bool(summary or _COMMAND.search(text))
    if log and ("(first 300 chars)" in message[0] or message[1:]) and not text.startswith("cmd "):
        message = elsewhere.whole_message(locate.tail(log), text) or message
        text = messages.plain(message[0])
    kind, step = messages.kind_of(text), messages.kind_of_step(before, text)
    is_explained = kind not in (None, Kind.PATCH)
    is_test = step is Kind.TESTS

    title, output = "The failed command's output", list[str]()
    if is_command and not is_explained:
        output = locate.command_output(places, before, log)
    is_pointing = any(elsewhere.POINTS_TO_LOG.search(line) for line in (text, message[-1]))
    if log and is_pointing and not output:
        title = "From EasyBuild's log"
        output = elsewhere.in_log(locate.tail(log), message, text)
    wants_above = kind is Kind.MANUAL_DOWNLOAD or is_pointing or not (is_command or is_explained)
    above = elsewhere.above(before) if wants_above and not summary else []
    if above and set(output) <= {line.removeprefix("WARNING: ") for line in above}:
        output = []

    # A sanity check's message, and that of 4.9, has the output itself.
    has_output = bool(output) and not is_explained
    found = read(output if has_output else [text, *message[1:]], is_test=is_test)
    name, parts = tool_logs.failed_parts(places, output, before, log)
    in_parts = [read(each, is_test=is_test) for each in parts]
    if all(each.is_of_surroundings for each in in_parts) and not found.is_of_surroundings:
        fault = in_parts[0] if in_parts else found
        found = replace(fault, excerpt=found.excerpt)
    kind = _kind(kind, step, text, found)
    details = _details(kind, text, before, log)
    kind = _kind_of_download(details) if kind is Kind.DOWNLOAD else kind
    own = [*summary, re.sub(r"\.* Paths attempted.*", "", message[0]), *details]
    if message[1:] and not has_output:
        fits = len(own) + len(message[1:]) <= MAX_LINES
        rest = message[1:] if fits else [line for line in found.excerpt if line != text]
        own += rest[len(own) - MAX_LINES :]
    shown = found.excerpt if has_output else read(output).excerpt
    excerpts = [(title, shown)]
    if parts:
        part = parts[0]
        part = part if len(part) <= MAX_LINES else [part[0], *in_parts[0].excerpt[1 - MAX_LINES :]]
        has_the_cause = found.is_of_surroundings and found.line not in "\n".join(shown)
        # Some test runners print only the names of the tests that failed.
        has_more = is_test and len(set(part) - set(output)) > len(part) / 2
        excerpts.insert(0 if has_the_cause or has_more else 1, (f"From {name}", part))
    if above:
        # Only the first is open, and a warning makes little sense without the message.
        excerpts.insert(0, ("EasyBuild's message", [*above[: max(5, MAX_LINES - len(own))], *own]))
    else:
        excerpts.append(("EasyBuild's message", own))
    lines = [_key_line(kind, text, found), *details[:2]]
    return Failure(kind, lines, excerpts, messages.extensions(before, message))


def _kind(said: Kind | None, step: Kind | None, text: str, found: Finding) -> Kind | None:
    # A program that a sanity check misses is one that the build should have installed.
    is_own = said is Kind.SANITY and found.kind in (Kind.PROGRAM, Kind.DOWNLOAD)
    is_own = is_own or (step is Kind.TESTS and found.kind is Kind.PROGRAM and "./" in found.line)
    if found.is_of_surroundings and not is_own and said is not Kind.MANUAL_DOWNLOAD:
        return found.kind
    if re.search(r"exit code 137 in (build|extensions) step", text):
        return Kind.MEMORY
    if re.search(r"(exit|exited with) code (132|-4)\b", text):
        return Kind.CPU
    if not said and step is Kind.CONFIGURE and _AMBIGUOUS.search(found.line):
        return None
    return said or step or found.kind


def _details(kind: Kind | None, text: str, before: Sequence[str], log: Path | None) -> list[str]:
    is_in_log = log and kind in (Kind.DOWNLOAD, Kind.CHECKSUM)
    return messages.details(
        kind, text, [*before, *locate.tail(log)] if log and is_in_log else before
    )


def _kind_of_download(reasons: Sequence[str]) -> Kind:
    """If any server has answered, the network works, and an address may be wrong."""
    if any(messages.kind_of(each) is Kind.RATE_LIMIT for each in reasons):
        return Kind.RATE_LIMIT
    known = [each for each in reasons if not each.endswith(": failed")]
    return Kind.NETWORK if known and all(map(site_faults.is_network, known)) else Kind.DOWNLOAD


def _key_line(kind: Kind | None, text: str, found: Finding) -> str:
    if kind is Kind.PATCH and "patch file" in text:
        return text
    least = Weight.CAUSE if kind is Kind.SANITY else Weight.VAGUE
    return found.line if found.weight >= least else text
