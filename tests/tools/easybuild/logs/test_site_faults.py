"""In each output, `>>` marks a line that the excerpt has to show."""

# ruff: noqa: E501

import pytest

from tools.easybuild.logs.output import read
from tools.model import Kind

WORK = "\n".join(f"[ {n}%] Building CXX object unit{n}.cpp.o" for n in range(10, 60))
PASSES = "\n".join(f"value {n} is within its bounds" for n in range(60))
PIP_RETRIES = (
    "WARNING: Retrying (Retry(total=0)) after connection broken by 'NewConnectionError(': Failed "
    "to establish a new connection: [Errno 101] Network is unreachable')': /simple/cppy/"
)
SLOTS = "There are not enough slots available in the system to satisfy the 4"
NO_DNS = "urllib.error.URLError: <urlopen error [Errno -3] Temporary failure in name resolution>"


def ctest(*failures):
    ran = [f"{n}/9 Test #{n}: t{n} ....***Failed 0.1 sec\n{e}" for n, e in enumerate(failures, 1)]
    listed = [f"\t  {n} - t{n} (Failed)" for n in range(1, len(failures) + 1)]
    passed = "\n".join(f"{n}/99 Test #{n}: t{n} ....   Passed 0.1 sec" for n in range(10, 70))
    end = "Errors while running CTest", "make: *** [Makefile:71: test] Error 8"
    return "\n".join([*ran, passed, "The following tests FAILED:", *listed, *end])


def pytests(*failures):
    parts = [f"____ test_{n} ____\n{each}\n{PASSES}" for n, each in enumerate(failures)]
    listed = [f"FAILED tests/test_a.py::test_{n}" for n in range(len(failures))]
    return "\n".join(["==== FAILURES ====", *parts, "==== short test summary info ====", *listed])


FAULTS = {
    Kind.NETWORK: {
        "pip": f""">> {PIP_RETRIES}
ERROR: Could not find a version that satisfies the requirement cppy (from versions: none)
>> ERROR: No matching distribution found for cppy""",
        "git in CMake": """Cloning into 'fmt-src'...
>> fatal: unable to access 'https://example.org/fmt.git/': Could not resolve host: example.org
-- Had to git clone more than once: 3 times.
CMake Error at fmt-subbuild/tmp/fmt-populate-gitclone.cmake:39 (message):
  Failed to clone repository: 'https://example.org/fmt.git'
make[2]: *** [CMakeFiles/fmt-populate.dir/build.make:102: fmt-populate-download] Error 1
make: *** [Makefile:91: all] Error 2
CMake Error at /usr/share/cmake/Modules/FetchContent.cmake:1622 (message):
  Build step for fmt failed: 2""",
        "go": """go: downloading example.org/x/sys v0.5.0
>> main.go:5:2: example.org/x/sys@v0.5.0: Get "https://proxy.example.org/x.zip": dial tcp: i/o timeout""",
        "npm": """npm error code EAI_AGAIN
>> npm error request to https://registry.example.org/a failed, reason: getaddrinfo EAI_AGAIN
npm error A complete log of this run can be found in: /home/a/.npm/_logs/debug-0.log""",
        "R": """trying URL 'https://example.org/libarrow.zip'
Error in download.file(url, dest) : cannot open URL 'https://example.org/libarrow.zip'
In addition: Warning message:
>>   URL 'https://example.org/libarrow.zip': status was 'Couldn't resolve host name'
ERROR: configuration failed for package 'arrow'""",
        "bazel": """WARNING: Download from https://example.org/a.zip failed: Unknown host: example.org
ERROR: An error occurred during the fetch of repository 'rules_cc':
>> Error in download_and_extract: java.io.IOException: Error downloading: Unknown host: example.org
FAILED: Build did NOT complete successfully (0 packages loaded)""",
        "julia": """>> ERROR: RequestError: Could not resolve host: example.org while requesting https://example.org
Stacktrace:
  [1] download(url::String)""",
        "maven": """[INFO] BUILD FAILURE
>> [ERROR] Plugin a:b:3 could not be resolved: transfer failed for https://example.org: Connect timed out
[ERROR] Re-run Maven using the -X switch to enable full debug logging.""",
        "npm with a stack": ">> npm ERR! FetchError: request to http://a failed: ECONNREFUSED"
        + "\nnpm ERR!   at emit (node:events)" * 15,
        "java": 'Downloading https://example.org/a.zip\n>> Exception in thread "main" '
        + "java.net.ConnectException: Connection timed out"
        + "\n\tat java.net.Socket.connect" * 30,
        "meson": """>> <urlopen error [Errno -2] Name or service not known>
meson.build:12:0: ERROR: could not get https://example.org/z.tgz is the internet available?""",
        "R's index": """>> Warning: unable to access index for repository https://example.org/src:
Error in library(cli) : there is no package called 'cli'""",
        "a proxy's refusal": """>> curl: (56) CONNECT tunnel failed, response 403
make: *** [Makefile:3: data.tgz] Error 56""",
        "tests that all need it": pytests(f">> E   {NO_DNS}", f"E   {NO_DNS}"),
    },
    Kind.LICENCE: {
        "FlexNet": """>> License checkout failed.
Cannot connect to license server system.
FlexNet Licensing error:-15,570.  System Error: 115 "Operation now in progress"
make: *** [Makefile:9: mex] Error 1""",
        "in a check of CMake": """CMake Error at CMakeTestFortranCompiler.cmake:61 (message):
  It fails with the following output:
>>     pgf90: LICENSE MANAGER PROBLEM: No such feature exists.""",
        "RLM": ">> Error: Communications error with license server (-17)",
        "in a test": pytests(">> E   solver.Error: No Solver license found (host n1)"),
        "expired": """>> Error: Your licence for the Fortran compiler has expired
make: *** [a.o] Error 2""",
    },
    Kind.OS_PACKAGE: {
        "Perl": ">> Can't locate FindBin.pm in @INC (you may need it) (@INC contains: /usr/lib64/perl5)",
        "C library": """>> /usr/include/gnu/stubs.h:7:11: fatal error: gnu/stubs-32.h: No such file or directory
make: *** [a.o] Error 1""",
    },
    Kind.PROGRAM: {
        "shell": ">> /bin/sh: line 1: bison: command not found\nmake: *** [parse.c] Error 127"
    },
    Kind.CONTAINER: {
        "mount": ">> FATAL:   container creation failed: mount /cvmfs error: no such directory",
        "namespace": ">> ERROR  : Failed to create user namespace: not allowed",
        "pull": ">> FATAL:   Unable to handle docker://a uri: dial tcp: lookup a: no such host",
        "launcher": ">> eessi-bot error: cannot read the image /a.sif on n1",
    },
    Kind.NODE: {
        "file system": ">> bash: /cvmfs/repo/init: Transport endpoint is not connected",
        "compiler": ">> a.c:1:10: fatal error: /apps/include/z.h: Stale file handle",
        "launch": ">> srun: error: Task launch for StepId=7.0 failed on node n1: Timed out",
    },
    Kind.CPU: {
        "compiler": ">> a.c:9:1: internal compiler error: Illegal instruction\nmake: *** Error 1",
        "glibc": ">> Fatal glibc error: CPU does not support x86-64-v3",
        "pytest": f">> Fatal Python error: Illegal instruction\n{PASSES}",
        "ctest": ctest(">> Program received signal SIGILL: Illegal instruction."),
    },
    Kind.MPI_SLOTS: {
        "make": f">> {SLOTS}\n{PASSES[:900]}\nmake: *** [Makefile:4: check] Error 1",
        "ctest": ctest(f">> {SLOTS}\n{PASSES}", SLOTS),
    },
}
LOOK_ALIKES = {
    "a wrong address": (
        Kind.DOWNLOAD,
        ">> curl: (22) The requested URL returned error: 404\nmake: *** [data] Error 22",
    ),
    "a dead mirror, and a wrong address": (
        Kind.DOWNLOAD,
        """WARNING: Download from https://old.example.org/a failed: Unknown host: old.example.org
>> WARNING: Download from https://example.org/a failed: GET returned 404 Not Found
ERROR: An error occurred during the fetch of repository 'a':""",
    ),
    "pip without an index": (Kind.DEPENDENCY, ">> ERROR: No matching distribution found for a"),
    "cargo with a crate missing": (
        Kind.DEPENDENCY,
        ">> error: no matching package named `a` found\nlocation searched: registry `crates-io`",
    ),
    "an earlier warning": (
        Kind.COMPILE,
        f"{PIP_RETRIES}\n>> a.c:1:1: error: no\nmake: *** Error 1",
    ),
    "a probe that failed": (
        None,
        f"""fatal: unable to access 'https://example.org/': Could not resolve host: example.org
{WORK}
>> cp: cannot stat 'fetch.h': No such file or directory
make: *** [install] Error 1""",
    ),
    "an optional program": (None, "sh: git: command not found\n>> KeyError: 'version'"),
    "a licence that ends soon": (
        Kind.LINK,
        "Warning: the license server will shut down\n>> a.o: undefined reference to `f'",
    ),
    "a licence file": (None, ">> error: could not get license file LICENSE.txt"),
    "source that quotes it": (
        Kind.COMPILE,
        """>> a.c:3:5: error: expected ';' before "Illegal instruction"
    3 |   puts("Could not resolve host") x""",
    ),
    "a test that provokes it": (
        Kind.TESTS,
        ctest("connect to http://localhost:1: Connection refused\n>> Assertion `n == 2' failed"),
    ),
    "a test that prints it": (Kind.TESTS, pytests(f">> E   assert 1 == 2\n{NO_DNS}")),
    "another test fails too": (Kind.TESTS, ctest(">> expected 3, got 4", SLOTS)),
    "a Perl module": (None, ">> Can't locate XML/Parser.pm in @INC (@INC contains: /usr/lib)"),
    "GoogleTest": (
        Kind.TESTS,
        f"a.cc:8: Failure\n>> Which is: 63\n[  FAILED  ] A.b (1 ms)\n{PASSES}\n>> [  FAILED  ] A.b",
    ),
    "ReFrame": (
        Kind.TESTS,
        f"[     FAIL ] (1/9) counts\n{PASSES}\n>> FAILURE INFO for counts (run: 1/1)\n"
        + "  * Environment: builtin\n" * 30
        + ">>   * Reason: sanity error: 5 != 4\n--- rfm_job.out (last 10 lines) ---\n>> 5 bases",
    ),
    "advice to download": (
        Kind.CONFIGURE,
        """fatal: unable to access 'https://example.org/': Could not resolve host: example.org
>> CMake Error at CMakeLists.txt:3 (message):
  Boost is not available, please download it""",
    ),
    "a check's result": (None, ">> Python module foo: not found\nmake: *** [all] Error 1"),
    "a crash": (None, ">> ./run: line 3: 99 Segmentation fault ./unit\nmake: *** Error 139"),
}
CASES = {
    f"{kind.value}: {name}": (kind, output)
    for kind, outputs in FAULTS.items()
    for name, output in outputs.items()
} | LOOK_ALIKES


@pytest.mark.parametrize(("kind", "output"), CASES.values(), ids=CASES)
def test_the_surroundings_are_blamed_only_for_what_stopped_the_command(kind, output):
    lines = output.split("\n")

    found = read([line.removeprefix(">> ") for line in lines])

    assert found.kind is kind
    marked = {line.removeprefix(">> ") for line in lines if line.startswith(">> ")}
    assert marked and marked <= set(found.excerpt)
    assert len(found.excerpt) <= 25


def test_a_test_script_may_fail_to_connect_on_purpose():
    lines = ["GET http://127.0.0.1:1/: Connection refused", "make: *** [check] Error 1"]

    assert read(lines, is_test=True).kind is None


def test_the_reason_above_a_summary_is_shown_with_it():
    found = read(ctest(f"{PASSES}\nenergy differs by 0.3\n{PASSES}").split("\n"))

    assert {"energy differs by 0.3", "\t  1 - t1 (Failed)"} <= set(found.excerpt)
