"""What a message leaves out: the lines above it, and the records of EasyBuild's log."""

import itertools
import re
from collections.abc import Sequence

from tools.easybuild.logs import diagnostics
from tools.easybuild.logs.locate import RECORD

POINTS_TO_LOG = re.compile(
    r"(?i:\b(see|check|consult|in) (the )?(\w+ )?log\b|errors? (were )?(detected|found)"
    r"|failed tests|tests? (\w+ )?(with )?fail|see (\w+ ){0,3}above)"
)
_STEP = re.compile(r"== (?!\.\.\.|\s).*\.\.\.$")
_STEP_IN_LOG = re.compile(r" INFO (Starting \w+ step|installing extension )")
_SAYS_MORE = re.compile(r"\s*WARNING: |Download instructions:")
_ERROR = re.compile(
    r"== \S+ \S+ \S+ ERROR EasyBuild (?:crashed with|encountered) an error(?: \(at .*?\))?: (.*)"
)
_RAISED_AT = re.compile(r" ?\(at \S+:\d+ in \S+\)$")
# EasyBuild 4.9 cuts its message, and adds the time that it took.
_COMPARED_CHARACTERS = 60


def above(before: Sequence[str]) -> list[str]:
    """The warnings or instructions that the failed step has printed."""
    step = list(itertools.takewhile(lambda line: not _STEP.match(line), reversed(before)))[::-1]
    blocks: list[list[str]] = []
    is_open = False
    for line in step:
        if _SAYS_MORE.match(line):
            blocks.append([])
        is_open = bool(_SAYS_MORE.match(line)) or (is_open and not re.match("== | +>> ", line))
        if is_open:
            blocks[-1].append(line)
    # The last is the nearest to the failure, and earlier ones are added as far as they fit.
    found = blocks.pop()[: diagnostics.MAX_LINES] if blocks else []
    while blocks and len(found) + len(blocks[-1]) <= diagnostics.MAX_LINES:
        found = blocks.pop() + found
    return found


def whole_message(log: Sequence[str], text: str) -> list[str]:
    """It starts with `text`. 4.9 prints only 300 characters of it, and 5.x breaks its lines."""
    records = _records(log)
    at = _error_at(records, text)
    said = None if at is None else _ERROR.match(records[at][0])
    lines = [said[1], *records[at][1:]] if said and at is not None else []
    lines = list(itertools.takewhile(lambda line: line != "Callstack:", lines))
    return list(filter(None, (_RAISED_AT.sub("", line) for line in lines)))


def in_log(log: Sequence[str], message: Sequence[str], text: str) -> list[str]:
    """The record of the failed step that a message such as "check the log" means."""
    records = _records(log)
    earlier = reversed(records[: _error_at(records, text)])
    step = list(itertools.takewhile(lambda each: not _STEP_IN_LOG.search(each[0]), earlier))
    titles = re.findall(r"log for (?:the )?'([^']+)'", " ".join(message))
    named = (each for each in step if any(title in " ".join(each[:2]) for title in titles))
    outputs = [each for each in step if re.search("[Oo]utput", each[0]) and each[1:]]
    with_error = (
        each[1:]
        for each in outputs
        if (found := diagnostics.find(each[1:])) and found.weight >= diagnostics.Weight.VAGUE
    )
    warnings = [
        line
        for each in reversed(step)
        if re.match(r"== \S+ \S+ \S+ WARNING ", each[0])
        for line in each
    ]
    found_lines = next(named, [])[: diagnostics.MAX_LINES] or next(with_error, warnings)
    return list(filter(None, (RECORD.sub("", line) for line in found_lines)))


def _records(log: Sequence[str]) -> list[Sequence[str]]:
    starts = [at for at, line in enumerate(log) if RECORD.match(line)]
    return [log[start:stop] for start, stop in itertools.pairwise([*starts, len(log)])]


def _error_at(records: Sequence[Sequence[str]], text: str) -> int | None:
    """One log can hold several easyconfigs' failures."""
    start = re.sub("^An error was raised during .*? step: ", "", text)[:_COMPARED_CHARACTERS]
    said = ((at, _ERROR.match(records[at][0])) for at in reversed(range(len(records))))
    return next((at for at, error in said if error and error[1].startswith(start)), None)
