"""In each output, `>` marks the line that stopped the command."""

import pytest

from tools.easybuild.logs import diagnostics
from tools.model import Kind

NOISE = "\n".join(f"[ {n}%] Building CXX object unit{n}.cpp.o" for n in range(10, 90))
HARMLESS = f"""checking for error_at_line... no
conftest.c:11:10: fatal error: ac_nonexistent.h: No such file or directory
old.c:3:1: error: tolerated
make[1]: [Makefile:9: docs] Error 1 (ignored)
gcc -Werror -c error.c
x.c:2:2: warning: this error: is only a warning
{NOISE}"""
OUTPUTS = {
    "parallel make": (
        Kind.COMPILE,
        f"""In file included from src/io.cpp:3:
> src/io.h:7:10: error: 'x' was not declared
src/io.h:9:10: error: 'y' was not declared
make[2]: *** [build.make:90: src/io.cpp.o] Error 1
make[2]: *** Waiting for unfinished jobs....
{NOISE}
src/late.cpp:1:1: error: a later one
make[2]: *** [build.make:99: src/late.cpp.o] Error 1
make[1]: *** [Makefile2:9: all] Error 2
make: *** [Makefile:91: all] Error 2""",
    ),
    "ninja": (
        Kind.COMPILE,
        f"""FAILED: a.o
/usr/bin/c++ -c a.cpp
> a.cpp:4:2: error: no type named 'x'
{NOISE}
FAILED: b.o
b.cpp:1:1: error: later
ninja: build stopped: subcommand failed.""",
    ),
    "gfortran": (
        Kind.COMPILE,
        """solver.f90:12:7:
   12 |   call foo(x)
      |       1
> Error: Type mismatch in argument 'x' at (1)
make: *** [solver.o] Error 1""",
    ),
    "intel": (
        Kind.COMPILE,
        '> a.c(12): error: identifier "x" is undefined\nmake: *** [a.o] Error 2',
    ),
    "linker": (
        Kind.LINK,
        """/usr/bin/ld: main.o: in function `main':
> main.c:(.text+0x5): undefined reference to `deflate'
main.c:(.text+0x9): undefined reference to `inflate'
collect2: error: ld returned 1 exit status
make: *** [Makefile:3: app] Error 1""",
    ),
    "configure": (Kind.CONFIGURE, "checking for hdf5.h... no\n> configure: error: HDF5 is needed"),
    "meson": (Kind.CONFIGURE, '> meson.build:9:0: ERROR: Dependency "glib" not found\nA full log'),
    "cargo": (
        Kind.COMPILE,
        """> error[E0425]: cannot find value `x` in this scope
 --> src/main.rs:2:5
error[E0308]: mismatched types
error: could not compile `app` due to 2 previous errors""",
    ),
    "pip around a compiler": (
        Kind.COMPILE,
        """  error: subprocess-exited-with-error
>       src/ext.c:6:10: fatal error: zmq.h: No such file or directory
      Traceback (most recent call last):
        File "setup.py", line 3, in <module>
      subprocess.CalledProcessError: Command '['ninja']' returned non-zero exit status 1.
      RuntimeError: the extension was not built
  ERROR: Failed building wheel for ext""",
    ),
    "pip around a traceback": (
        None,
        """      Traceback (most recent call last):
        File "setup.py", line 3, in <module>
>       ModuleNotFoundError: No module named 'Cython'
error: metadata-generation-failed""",
    ),
    "R": (
        Kind.DEPENDENCY,
        "> ERROR: dependency 'Rcpp' is not available for package 'x'\n* removing '/lib/x'",
    ),
    "pytest": (
        Kind.TESTS,
        """E   OSError: [Errno 28] No space left on device
"""
        + "tests/test_b.py .....\n" * 20
        + """E   AssertionError: assert 1 == 2
=== short test summary info ===
> FAILED tests/test_a.py::test_sum - AssertionError: 'No space left on device'
FAILED tests/test_a.py::test_mean - AssertionError
=== 2 failed, 90 passed in 3s ===""",
    ),
    "automake": (
        Kind.TESTS,
        "XFAIL: known\n> FAIL: test-io\n"
        + "PASS: t\n" * 200
        + "# FAIL:  1\nmake[3]: *** [test-suite.log] Error 1\nmake: *** [check] Error 2",
    ),
    "a killed compiler": (
        Kind.MEMORY,
        "> c++: fatal error: Killed signal terminated program cc1plus\nmake: *** [a.o] Error 1",
    ),
    "a full disk": (
        Kind.DISK,
        """> a.c:9:1: fatal error: error writing to /tmp/cc.s: No space left on device
b.c:1:1: error: cannot open
make: *** [b.o] Error 1""",
    ),
    "a missing program": (
        None,
        "> /bin/sh: 1: yacc: not found\nmake: *** [Makefile:5: parse.c] Error 127",
    ),
    "a parallel job that succeeds afterwards": (
        Kind.COMPILE,
        """> a.c:1:7: error: no
make: *** [Makefile:2: a.o] Error 1
make: *** Waiting for unfinished jobs....
-- Configuring done""",
    ),
    "a failed probe of setup.py": (
        None,
        """omp.c:1:10: fatal error: omp.h: No such file or directory
Traceback (most recent call last):
> RuntimeError: CUDA_HOME is not set""",
    ),
    "a script that went on": (
        None,
        "ModuleNotFoundError: No module named 'x'\nCopying files\n> cp: No such file or directory",
    ),
    "a test on a full GPU": (
        Kind.TESTS,
        "E   RuntimeError: CUDA error: out of memory\n> FAILED test_a.py::test_gpu - RuntimeError",
    ),
    "rustc without a code": (Kind.COMPILE, "> error: expected expression\n --> src/main.rs:1:2"),
    "a missing rule": (None, "> make: *** No rule to make target 'a.texi', needed by 'b'.  Stop."),
}


@pytest.mark.parametrize("name", OUTPUTS)
@pytest.mark.parametrize("before", ["", HARMLESS], ids=["alone", "after harmless errors"])
def test_the_line_that_stopped_the_command_is_found(name, before):
    kind, text = OUTPUTS[name]
    marked = f"{before}\n{text}".splitlines()
    lines = [line.removeprefix("> ") for line in marked]

    found = diagnostics.find(lines)

    assert (marked[found.index][:2], found.kind) == ("> ", kind), lines[found.index]
    excerpt = diagnostics.excerpt(lines, found)
    assert lines[found.index] in excerpt
    assert len(excerpt) <= diagnostics.MAX_LINES
    assert not any("Building CXX" in line for line in excerpt)


def test_harmless_errors_alone_are_no_cause():
    assert diagnostics.find([*HARMLESS.splitlines(), "make: *** [all] Error 1"]) is None
