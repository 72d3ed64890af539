"""Find the error that stopped a command, in output that has harmless errors and parallel jobs too.

Tools word their errors in a few shapes, which give each line a kind and a weight. Which line counts
follows from the order: the search starts where the build tool says that it gave up, and goes back
to the nearest error that nothing has got past.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from tools.model import Kind


class Weight(IntEnum):
    # It only repeats that something else failed.
    ECHO = 0
    VAGUE = 1
    CAUSE = 2
    # Whatever failed after it was its victim.
    RESOURCE = 3


_SHAPES: list[tuple[Weight, Kind | None, str]] = [
    (
        Weight.RESOURCE,
        Kind.MEMORY,
        r"Killed signal terminated|internal compiler error: Killed|execute command: Killed"
        r"|virtual memory exhausted|(cc1\w*|f951|lto1|ld\S*|LLVM ERROR): .*(out of memory|signal 9)"
        r"|could not compile .*signal: 9|\.(o|lo|so|a)\] (Killed|Error 137)$|signal: 9, SIGKILL"
        r"|\d+ Killed +\S*(cc|\+\+|fortran|clang|cicc|ptxas)\b",
    ),
    (Weight.RESOURCE, Kind.DISK, r"No space left on device|[Dd]isk quota exceeded"),
    (
        Weight.ECHO,
        None,
        r"collect2: error|linker command failed|CalledProcessError|CompileError|LinkError"
        r"|Distutils\w+Error|Error compiling objects|error: command .* (failed|exited)"
        r"|subprocess-exited-with-error|(metadata-generation|wheel-build|-install)-fail"
        r"|could not compile|aborting due to|Failed (building|to build)|Could not build wheels"
        r"|ERROR: (compilation|lazy loading|loading) failed|error: linking with"
        r"|ninja: build stopped|(Command|Subprocess) .*(returned non-zero|exit status \d)"
        r"|test failed, to rerun|^-+ \[ERROR MESSAGE\]",
    ),
    (Weight.CAUSE, Kind.RATE_LIMIT, r"(?i:rate limit exceeded|Error 429|429:? Too Many Requests)"),
    (
        Weight.CAUSE,
        Kind.DEPENDENCY,
        r"Missing (modules for )?dependencies|ERROR: dependenc\w+ .* not available"
        r"|No matching distribution found|Failed to determine minimal toolchain"
        r"|no matching package named|in offline mode and the artifact|but --offline was specified",
    ),
    (Weight.CAUSE, Kind.PATCH, r"Hunk #\d+ FAILED|can't find file to patch|patch does not apply"),
    (
        Weight.CAUSE,
        Kind.TESTS,
        r"^\s*\d+ - \S.* \((?!Disabled|Skipped)[A-Z][\w ]+\)|^(FAILED|ERROR) \S+(::|\.py)"
        r"|^X?(FAIL|ERROR): (test\w+ \(|[\w./+-]+$)|^FAIL: |^FAILED \((failures|errors)="
        r"|^\[ +FAIL(ED)? +\] +\S|^test \S+ \.\.\. FAILED|^ *\d+/\d+ .* (FAIL|TIMEOUT) +\d"
        r"|^(──|--) (Failure|Error) \(|^#\s+Failed test|^FAILURE INFO|Testing failed|^--- FAIL: ",
    ),
    (
        Weight.CAUSE,
        Kind.CONFIGURE,
        r"^configure(:\d+)?: error: |^CMake Error(?!.*cmake_install)|^ERROR: configuration failed"
        r"|meson(\.build|_options\.txt):\d+:\d+: ERROR",
    ),
    (
        Weight.CAUSE,
        Kind.LINK,
        r"undefined reference to|cannot find -l|multiple definition of|ld\S*: .*undefined symbol"
        r"|relocation \S+ against|relocation truncated|DSO missing"
        r"|\bld(\.\w+)?: (error:|cannot|unrecognized)",
    ),
    (
        Weight.CAUSE,
        Kind.COMPILE,
        r"\.\w+[:(]\d+(:\d+)?\)?: ([Ff]atal |catastrophic )?[Ee]rror\b|^error\[E\d+\]"
        r'|^(Fatal )?Error: .* at \(1\)|^"\S+", line \d+: (catastrophic )?error|^NVFORTRAN-[SF]-'
        r"|^nvcc fatal|^\S*(gcc|g\+\+|gfortran|clang\S*|cc1\w*): (fatal )?error: "
        r"|internal compiler error|\.pyx:\d+:\d+: |^Fatal Error: ",
    ),
    (
        Weight.CAUSE,
        None,
        r"^\s*(E +)?([a-z_]\w*\.)*[A-Z]\w*(Error|Exception)(: |$)|^Error in .*:|No rule to make"
        r"|error while loading shared libraries|Segmentation fault|Illegal instruction"
        r"|\*\*\* .*\.  Stop\.$|^CMake Error"
        r'|^Exception in thread "'
        r"|panicked at |^Can't locate \S+ in @INC|^ninja: error: ",
    ),
    (
        Weight.VAGUE,
        None,
        r"(?i:(^|[\s:\]])(fatal )?error( #\d+)?: |^\W*(error|fatal)\b)|: (command )?not found$"
        r"|Permission denied|No such file or directory|^npm (error|ERR!) ",
    ),
]
_PATTERNS = [(weight, kind, re.compile(pattern)) for weight, kind, pattern in _SHAPES]
# Most lines have none of these, and are spared the patterns.
_SUSPECT = re.compile(
    r"err(or|!)|fail|kill|memory|signal|space left|quota|limit|many req|missing|depend|patch"
    r"|undefined|cannot|can't|multiple def|relocation|fatal|exception|no rule|fault|illegal|panick"
    r"|matching|offline"
    r"|stop\.|unrecognized|not found|denied|no such|timeout|nvfortran|\.pyx:|^\s*\d+ - "
)
# A probe is meant to fail at times, and a warning or a quoted line of source stops nothing.
_HARMLESS = re.compile(
    r"conftest\.(c|f|o)|_configtest|CMakeTmp|TryCompile-|meson-private|^\s*checking |^-- "
    r"|(?i:^(?:(?!error:).)*\bwarning:)|^>\s|^    \S.* = ['\"]|^<stdin>:"
    r"|: note: |^\s*\d*\s+\| |\(ignored\)$|^# (X?FAIL|ERROR): +\d|^XFAIL: "
)
# Something that had to succeed has, so what came before did not stop it.
_GOT_PAST = re.compile(
    r"^-- (Configuring done|Build files have been written)|^config\.status: creating"
    r"|^\* DONE \(|^Successfully (built|installed) |^== COMPLETED: |^100% tests passed"
)
_MAKE_GAVE_UP = re.compile(r"^g?make(?:\[(\d+)\])?: \*\*\* (?:\[(?:.*?: )?(.*?)\] )?")
_NINJA_GAVE_UP = re.compile(r"^\s*FAILED: (\[code=\d+\] )?\S")
_NOISE = re.compile(
    r"^\s*\[ *\d+%\] |^\s*\[\d+/\d+\] |^g?make(\[\d+\])?: (Entering|Leaving) |^\s+Compiling \w"
    r"|^(libtool: (compile|link)|PASS: |  (CC|CXX|FC|CCLD|CXXLD) +\S+$|eessi-bot: )"
    r"|^\s*(cd \S+ && )?\S*(cc|c\+\+|g\+\+|cxx|fortran|f90|clang\S*) (.* )?-[cID]"
)
_WRAPPER = re.compile(
    r"(RuntimeError|Exception): .*(?i:compil|buil[dt]|link|command|fail|exit)|panicked"
)
_AFTERMATH = re.compile(r"^\s|compilation terminated|: note: |^g?make|^\*|^note: ")
# No script goes on after these.
_DEFINITE = Kind.TESTS, Kind.DEPENDENCY, Kind.CONFIGURE
_CLUSTER_GAP = 30
_NEAR, _FAR = 10, 60
_MAX_RESOURCE_DISTANCE = 400
MAX_LINES = 25
_TAIL_LINES = 3


@dataclass(frozen=True)
class Diagnostic:
    index: int
    weight: Weight
    kind: Kind | None


def find(lines: Sequence[str]) -> Diagnostic | None:
    start, end, target = failed_part(lines)
    found = _classified(lines, start, end)
    resources = [
        each for each in _classified(lines, start, len(lines)) if each.weight is Weight.RESOURCE
    ]
    chosen = _first_after_ninja(lines, found) or _nearest(lines, found, end, target)
    # A test may well provoke such a message.
    if chosen and chosen.kind is Kind.TESTS:
        resources = [r for r in resources if r.kind is Kind.MEMORY or "[Errno" in lines[r.index]]
    is_exact = chosen and chosen.kind in (Kind.TESTS, Kind.COMPILE)
    reach = _NEAR if is_exact else _MAX_RESOURCE_DISTANCE
    near = (each for each in resources if not chosen or each.index >= chosen.index - reach)
    return next(near, chosen)


def key_line(lines: Sequence[str], found: Diagnostic) -> str:
    """Some tools put the place on one line and the message on another."""
    line = lines[found.index].strip()
    for after in map(str.strip, lines[found.index + 1 : found.index + 3]):
        if not (line.endswith(":") or after.startswith("--> ")):
            break
        line += f" {after}"
    before = reversed(lines[max(0, found.index - 5) : found.index])
    places = (re.match(r'\s*(\S+:\d+:\d+):$|\s*File "(?:.*/)?(.*", line \d+)', e) for e in before)
    place = next(filter(None, places), None) if re.match(r"[\w. ]*Error: ", line) else None
    return f"{place[1] or place[2]}: {line}".replace('", line ', ":") if place else line


def excerpt(lines: Sequence[str], found: Diagnostic | None) -> list[str]:
    """The error with what leads to it and follows from it, and how the output ends."""
    if found is None:
        return [line for line in lines[-50 * MAX_LINES :] if not line.startswith("eessi-bot: ")][
            -MAX_LINES:
        ]
    earlier = lines[max(0, found.index - 12) : found.index]
    leads_to_it = re.compile(
        r'\s+(from |File "|\d* *\| |\S)|In file incl|Traceback|.*: In |\S+:\d+:\d+:$'
    )
    count = next((n for n, line in enumerate(reversed(earlier)) if not leads_to_it.match(line)), 12)
    before = [
        line for line in earlier[len(earlier) - min(8, max(2, count)) :] if not _NOISE.match(line)
    ]
    after = [line for line in lines[found.index + 1 :] if not _NOISE.match(line)]
    room = MAX_LINES - len(before) - 1
    if len(after) > room:
        after = [*after[: room - _TAIL_LINES - 1], "…", *after[-_TAIL_LINES:]]
    return [*before, lines[found.index], *after]


def is_progress(line: str) -> bool:
    return _NOISE.match(line) is not None


def failed_part(lines: Sequence[str]) -> tuple[int, int, str]:
    """The lines in which the cause lies, and the target that make gave up on."""
    end, target, depth = len(lines), "", -1
    # With -j or -k, other targets may still succeed after the failure.
    errors = [at for at, line in enumerate(lines) if _MAKE_GAVE_UP.match(line)]
    is_going_on = any(re.search("Waiting for unfinished|not remade because", e) for e in lines)
    others_go_on_at = errors[0] if errors and is_going_on else len(lines)
    # The last cascade of makes, each of which gave up because of the one that it had called.
    for index in reversed(range(len(lines))):
        if _GOT_PAST.match(lines[index]) and index < others_go_on_at:
            return _after_ignored(lines, index + 1, end), end, target
        gave_up = _MAKE_GAVE_UP.match(lines[index])
        if not gave_up:
            continue
        is_waiting = "Waiting for unfinished" in lines[index]
        level = int(gave_up[1] or 0)
        if lines[index].endswith("(ignored)") or not (is_waiting or level > depth or target == ""):
            continue
        # A make that waits has seen an earlier failure than those that it then reports.
        depth, target = level - is_waiting, "" if is_waiting else gave_up[2] or "-"
        end = index + 1
    return _after_ignored(lines, 0, end), end, target


def _after_ignored(lines: Sequence[str], start: int, end: int) -> int:
    ignored = (at for at in reversed(range(start, end)) if lines[at].endswith("(ignored)"))
    return next(ignored, start - 1) + 1


def _classified(lines: Sequence[str], start: int, end: int) -> list[Diagnostic]:
    found = []
    for index in range(start, end):
        line = lines[index][:600]
        if _SUSPECT.search(line.lower()) and not (_HARMLESS.search(line) or _NOISE.match(line)):
            # pip indents what its builds print.
            plain = line.lstrip() if line.startswith("  ") else line
            shapes = [each for each in _PATTERNS if each[2].search(plain)]
            # A test's message may quote anything.
            shapes.sort(key=lambda each: each[1] is not Kind.TESTS)
            if (
                line.startswith("error: ")
                and "".join(lines[index + 1 : index + 2]).lstrip()[:4] == "--> "
            ):
                found.append(Diagnostic(index, Weight.CAUSE, Kind.COMPILE))  # rustc, without a code
            else:
                found += [Diagnostic(index, weight, kind) for weight, kind, _ in shapes][:1]
    return found


def _first_after_ninja(lines: Sequence[str], found: list[Diagnostic]) -> Diagnostic | None:
    """Ninja keeps each command's output together, under a line that names it."""
    if not any("ninja: build stopped" in line for line in lines):
        return None
    at = next((n for n, line in enumerate(lines) if _NINJA_GAVE_UP.match(line)), len(lines))
    after = [each for each in found if each.index > at and each.weight is Weight.CAUSE]
    # A test runner's summary is at its end.
    return None if not after or after[-1].kind is Kind.TESTS else after[0]


def _nearest(
    lines: Sequence[str], found: list[Diagnostic], end: int, target: str
) -> Diagnostic | None:
    causes = [each for each in found if each.weight is Weight.CAUSE]
    vague = [each for each in found if each.weight is Weight.VAGUE]
    stem = re.sub(r"\..*", "", target.rpartition("/")[2])
    of_target = [each for each in causes if len(stem) > 1 and f"{stem}." in lines[each.index]]
    if of_target and causes[-1].kind is not Kind.TESTS:
        return _first_of_its_kind(lines, of_target)
    if vague and (not causes or _has_gone_on(lines, causes[-1], vague[-1], end, target)):
        return _first_of_its_kind(lines, vague)
    # An exception of the program that ran the compiler comes after the compiler's error.
    named = [each for each in causes if each.kind]
    if named and not causes[-1].kind and causes[-1].index - named[-1].index <= 2 * _FAR:
        is_wrapper = _WRAPPER.search(lines[causes[-1].index])
        causes = named if is_wrapper else causes
    return _first_of_its_kind(lines, causes) if causes else next(iter(found), None)


def _has_gone_on(
    lines: Sequence[str], cause: Diagnostic, later: Diagnostic, end: int, target: str
) -> bool:
    """Whether other work followed that error, and then another at the very end."""
    between = lines[cause.index + 1 : later.index]
    is_work = [
        not _AFTERMATH.search(line) and not _SUSPECT.search(line.lower()) for line in between
    ]
    is_last = later.index > cause.index and end - later.index <= (3 if target else 2)
    is_far = later.index - cause.index > _FAR and end - later.index <= _NEAR and bool(target)
    return cause.kind not in _DEFINITE and (is_far or (is_last and any(is_work)))


def _first_of_its_kind(lines: Sequence[str], found: list[Diagnostic]) -> Diagnostic:
    """Going back from the last, since later errors are mostly consequences of the first."""
    first = found[-1]
    if first.weight is Weight.CAUSE and first.kind is None:
        return first
    for each in (each for each in reversed(found) if each.kind is first.kind):
        files = (re.split("[:(]", lines[one.index].strip())[0] for one in (each, first))
        is_same_file = first.kind in (Kind.COMPILE, Kind.CONFIGURE) and len(set(files)) == 1
        gap = _CLUSTER_GAP if first.weight is Weight.CAUSE else 2
        if first.index - each.index > (_MAX_RESOURCE_DISTANCE if is_same_file else gap):
            break
        first = each
    return first
