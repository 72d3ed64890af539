"""Whether a command was stopped by its surroundings: the network, a licence, the node or its CPU.

The words alone prove little, since tools get over a failed connection and tests provoke one. A sign
counts only if it is the error that stopped the command, or if that error follows from it.
"""

import re
from collections.abc import Sequence

from tools.easybuild.logs import diagnostics, runners
from tools.easybuild.logs.diagnostics import Diagnostic, Weight
from tools.model import Kind

_NO_NETWORK = (
    r"(?i:could(n't| not) resolve (host|proxy)|unable to resolve host|name or service not known"
    r"|temporary failure (in name resolution|resolving)|network is unreachable|no route to host"
    r"|unknown ?host(:|exception)|no such host|failed to lookup address|dns error|server misbehav"
    r"|failed to resolve address|name does not resolve|nodename nor servname"
    r"|tunnel (connection )?failed|(connect|connecting) to proxy|from proxy after connect"
    r"|proxyconnect tcp|proxy authentication required|proxy tunneling failed|bad hostname)"
    r"|\b(ENOTFOUND|EAI_AGAIN|ENETUNREACH|EHOSTUNREACH|NameResolutionError)\b"
)
# A program may as well say these of a server that it has started itself.
_NO_CONNECTION = (
    r"(?i:connection (refused|reset|timed out)|(connect|read|operation) timed out|i/o timeout"
    r"|(could(n't| not)|failed to|unable to|can't) connect to|failed to establish a new connection"
    r"|HTTP 000 connection failed"
    r"|timeout was reached|handshake timeout|unable to access index for repository)"
    r"|\b(ECONNREFUSED|ECONNRESET|ETIMEDOUT|ConnectTimeoutError|ReadTimeoutError)\b"
)
_LICENCE = r"licen[cs]es?"
# The first that fits a line is its kind.
_SIGNS = {
    Kind.CONTAINER: r"^FATAL: +(?i:.*(container|image|\bsif\b|mount|overlay|namespace|loop dev))"
    r"|^FATAL: +(Unable to handle|While (making|pulling|performing))"
    r"|^(ERROR +|bwrap|enroot-\w+): .*(namespace|mount propagation|uid map|setgroups)"
    r"|^eessi-bot error: (cannot (run in|fetch|read the image|bind)|there is no image)"
    r"|pyxis: (couldn't|container) start|\b(apptainer|singularity): (command )?not found",
    Kind.LICENCE: rf"(?i:\bflex(lm|net) (licensing )?error|check ?out (a |the )?(\w+ )?{_LICENCE}\b"
    rf"|{_LICENCE} (checkout|check.?out|manager|server|daemon)\b.*(fail|error|down|not |unreach)"
    rf"|{_LICENCE} manager problem|error with (the )?{_LICENCE} server|no \w+ {_LICENCE} found"
    rf"|(cannot|can't|could not|unable to|failed to) (connect to|contact|reach|obtain|get|acquire)"
    rf" (\S+ ){{0,2}}{_LICENCE}\b(?!\.\w| file| text)"
    rf"|{_LICENCE} (for .* )?(has |is )?expired"
    rf"|licensed number of users|no (valid )?{_LICENCE} (for .* )?(is |are )?available"
    rf"|no valid {_LICENCE}|all {_LICENCE} (are )?in use|failed to connect to token server"
    rf"|{_LICENCE} for \S+ is not available)",
    Kind.MPI_SLOTS: r"not enough slots available|All nodes which are allocated .* already filled"
    r"|More processors requested than permitted|binding more$|more processes than cpus on a res",
    Kind.CPU: r"Illegal instruction(?! (handler|test))|\(ILLEGAL\)|Exception: Illegal\b"
    r"|(?i:signal):? (4\b|.{0,12}SIGILL)|\(SIGILL\)|SIGILL: |Signals\.SIGILL|\] Error 132$"
    r"|Exec format error|cannot execute binary file|CPU ISA level is lower"
    r"|CPU does not support x86-64|operating system and the processor support"
    r"|compiled to use \w+ instructions, but|but your machine doesn't support",
    Kind.NODE: r"Transport endpoint is not connected|Stale (NFS )?file handle|Input/output error"
    r"|Cannot send after transport endpoint shutdown|Failed to initialize (NVML|root file catalog)"
    r"|CUDA driver version is insufficient|uncorrectable ECC|communicate with the NVIDIA driver"
    r"|^(srun|slurmstepd\S*): error: .*(?i:launch.* fail|node failure|prolog|spank|confirm alloc)",
    Kind.OS_PACKAGE: r"(gnu/stubs-\w+|linux/(limits|errno)|bits/libc-header-start)\.h: No such file"
    r"|cannot find S?crt[1in]\.o|bad ELF interpreter"
    # Distributions pack these parts of Perl apart.
    r"|Can't locate (FindBin|IPC/Cmd|Data/Dumper|ExtUtils/MakeMaker|Thread/Queue|Time/Piece|bigint"
    r"|File/(Compare|Copy)|Pod/\w+|lib|open)\.pm in @INC .*(contains|checked): /(usr|etc)/",
    # The server has answered, so the network works.
    Kind.DOWNLOAD: r"(?i:(error|returned|status( code)?|response( code)?|got|was|code):? '?E?"
    r"(40[134]|410|50[0234])\b(?!.*(proxy|tunnel))|\b404:? \(?not found|certificate verify failed"
    r"|repository ('\S+' )?not found|SSL certificate problem|remote branch \S+ not found)",
    Kind.NETWORK: f"{_NO_NETWORK}|{_NO_CONNECTION}",
    Kind.PROGRAM: r"[\w+]: [Cc]ommand not found$|: \d+: \S+: not found$|env: \S+: No such file"
    r"|^g?make(\[\d+\])?: [\w+.-]+: No such file or directory$|: Cannot exec: No such file",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _SIGNS.items()}
_SURELY_OFFLINE = re.compile(_NO_NETWORK)
_FETCHING = re.compile(
    r"(?i:https?://|download|fetch|clon(e|ing)|registry|/simple/|curl|wget|urlopen|dial tcp|ssh: "
    r"|npm |proxy|\.(org|com|io|net)\b)"
)
_FETCH = "download|fetch|clon(e|ing)|populat|registr"
_FETCH_FAILED = re.compile(
    rf"(?i:(fail|error|unable|could ?n|cannot).{{0,80}}({_FETCH})|({_FETCH}).{{0,200}}(fail|error)"
    r"|(failed to|could not) (get|load source|update)|no matching distribution|urlopen"
    r"|could not find a version|packages? .*(is|are) not available|there is no package called"
    r"|(not|failed to) (be )?(resolve|transfer|retrieve)|non-resolvable|unable to access"
    r"|cannot open (URL|the connection)|could not install packages|remote repository"
    r"|suitable distribution|RequestError|ConnectionError|URLError|build step for \S+ failed)"
)
_R_DOWNLOAD = re.compile(r"^Error in .*(download|url|curl)")
_WARNING = re.compile(r"(?i:\bwarn(ing)?\b|\bretrying\b|\bremark\b)")
_MEANT = re.compile(
    r"(?i:(?<!un)expected|on purpose|ignor(ed|ing)|skipp(ed|ing)|falling back|continuing|optional)"
    r"|\b(ok|OK|PASS(ED)?|XFAIL|Passed)\b|\.invalid\b|/simple/pip/|^\s*\d*\s+\| |^\s*checking "
    r"|^>\s|^\s*(raise|assert|echo|print|except|with) |^\s*(#|\+ )"
)
_RAISED = re.compile(r"^E |Error\b|Exception\b|error:|gaierror")
_EXACT = Kind.COMPILE, Kind.LINK, Kind.PATCH, Kind.TESTS
_DOWNLOADS = Kind.NETWORK, Kind.DOWNLOAD
# In lines: directly before the error, in the same message, and in the same attempt.
_NEXT_TO, _NEAR, _FAR = 4, 25, 150
_MAX_TESTS = 100


def find(lines: Sequence[str], error: Diagnostic | None, *, is_test: bool) -> Diagnostic | None:
    """`error` is the one that stopped the command, as far as its shape tells."""
    if error and (error.weight is Weight.RESOURCE or error.kind is Kind.RATE_LIMIT):
        return None
    start, end, _ = diagnostics.failed_part(lines)
    if error and error.kind is Kind.TESTS:
        return _of_tests(lines, error, start)
    at = error.index if error else end - 1
    around = {*range(max(start, at - _FAR), at + _NEAR), *range(max(start, end - _NEAR), end)}
    signs = _signs(lines, sorted(each for each in around if each < len(lines)))
    signs = [each for each in signs if _explains(lines, each, error, end, is_test)]
    # The order of the kinds: a container that can't be pulled also speaks of the network.
    kind = next((kind for kind in _SIGNS if any(each.kind is kind for each in signs)), None)
    found = [each for each in signs if each.kind is kind]
    return min(found, key=lambda each: abs(each.index - at), default=None)


def is_network(reason: str) -> bool:
    """For what EasyBuild says of one of its own downloads."""
    return _kind_of(reason) is Kind.NETWORK


def _kind_of(line: str) -> Kind | None:
    if re.search("(?i:tunnel|proxy)", line) and _SURELY_OFFLINE.search(line):
        # A proxy's refusal has the status of a server's answer.
        return Kind.CONTAINER if _PATTERNS[Kind.CONTAINER].search(line) else Kind.NETWORK
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.search(line)), None)


def _signs(lines: Sequence[str], indexes: Sequence[int]) -> list[Diagnostic]:
    kinds = ((at, _kind_of(lines[at][:1000].strip())) for at in indexes)
    return [
        Diagnostic(at, Weight.CAUSE, kind)
        for at, kind in kinds
        if kind and not _MEANT.search(lines[at])
    ]


def _explains(
    lines: Sequence[str], sign: Diagnostic, error: Diagnostic | None, end: int, is_test: bool
) -> bool:
    line, at = lines[sign.index], error.index if error else end - 1
    if error and error.kind in _EXACT:
        # A compiler's message may quote any text of the source.
        is_quote = sign.kind in (*_DOWNLOADS, Kind.PROGRAM) or re.search(r":\d+:\d+: error", line)
        return sign.index == at and not is_quote
    if sign.kind in _DOWNLOADS:
        if not (_SURELY_OFFLINE.search(line) or _says(_FETCHING, lines, sign.index, 2)):
            return False
        if (
            error
            and _says(_FETCH_FAILED, lines, at, 2, since=at)
            and not _has_built(lines, sign, at)
        ):
            return True
        # R gives the reason after the error, and then only says that the package failed.
        if at - sign.index <= _NEAR and _says(_R_DOWNLOAD, lines, sign.index, _NEXT_TO):
            return not error or error.kind in (None, Kind.CONFIGURE)
        if is_test and not (_SURELY_OFFLINE.search(line) and _RAISED.search(line)):
            return False
    if _WARNING.search(line):
        return False
    if sign.index >= at:
        return sign.kind is not Kind.PROGRAM or sign.index == at or end - sign.index <= _NEXT_TO
    is_named = error is not None and error.weight is Weight.CAUSE
    # A probe for an optional program or server often comes just before another error.
    if sign.kind in (*_DOWNLOADS, Kind.PROGRAM):
        is_unnamed = not error or error.weight is Weight.ECHO or "No such file" in lines[at]
        return is_unnamed and at - sign.index <= _NEXT_TO
    is_cause_of_check = sign.kind is Kind.LICENCE or lines[at].startswith("configure:")
    reach = _NEXT_TO if is_named and not is_cause_of_check else _NEAR
    # That message alone has 25 lines.
    reach = _FAR if sign.kind is Kind.MPI_SLOTS else reach
    return at - sign.index <= reach and not _has_built(lines, sign, at)


def _says(
    pattern: re.Pattern[str], lines: Sequence[str], at: int, reach: int, since: int = 0
) -> bool:
    return any(map(pattern.search, lines[max(since, at - reach) : at + reach + 1]))


def _has_built(lines: Sequence[str], sign: Diagnostic, until: int) -> bool:
    """Then the command got over that fault."""
    return sum(map(diagnostics.is_progress, lines[sign.index : until])) > _NEXT_TO


def _of_tests(lines: Sequence[str], error: Diagnostic, start: int) -> Diagnostic | None:
    """Only a fault that explains every failed test: one of another kind still needs a fix."""
    sections = runners.failures(lines)
    if not sections:
        near = range(max(start, error.index - _FAR), min(len(lines), error.index + _FAR))
        signs = [e for e in _signs_in_test(lines, near) if e.kind is not Kind.NETWORK]
        failed = {line.split(" (")[0] for line in lines if line.startswith("FAIL: ")}
        return signs[0] if len(signs) >= max(1, len(failed)) else None
    shared = _signs_in_test(lines, sections[0])
    for section in sections[1:_MAX_TESTS]:
        kinds = {each.kind for each in _signs_in_test(lines, section)} if shared else set()
        shared = [each for each in shared if each.kind in kinds]
    return next(iter(shared), None)


def _signs_in_test(lines: Sequence[str], section: range) -> list[Diagnostic]:
    """pytest marks the lines of the exception, and the rest is source or what the test printed."""
    raised = [at for at in section if lines[at].startswith("E ")]
    return [
        sign
        for sign in _signs(lines, sorted({*section[:_FAR], *section[-_FAR:]}))
        for line in [lines[sign.index]]
        if sign.kind is Kind.MPI_SLOTS or not raised or sign.index in raised
        if sign.kind not in (Kind.DOWNLOAD, Kind.PROGRAM) and "assert" not in line.lower()
        if sign.kind is not Kind.NETWORK or (_SURELY_OFFLINE.search(line) and _RAISED.search(line))
        if not _WARNING.search(line)
    ]
