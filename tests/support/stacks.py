"""Pull requests to the example stack, as `{path: text}` to lay over its base."""

import re
from pathlib import Path

from tools.common.bundled import EXAMPLES

BASE = EXAMPLES / "stack" / "base"
PULL_REQUEST = EXAMPLES / "stack" / "pull-request"
EASYSTACK = "easystacks/stack.yml"


def files(directory: Path) -> dict[str, str]:
    """The text of `BASE` or `PULL_REQUEST`. Whoever writes it out makes `bot/*.sh` executable."""
    return {
        str(path.relative_to(directory)): path.read_text()
        for path in sorted(directory.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }


def adding(
    name_version: str, build_command: str = "true", test_command: str | None = None
) -> dict[str, str]:
    """Adds one easyconfig, such as "PyTorch-2.6.0", to the easystack."""
    source = f"{name_version}.txt"
    return _package(name_version, source, "Nothing to compile.\n", build_command, test_command)


def compile_error(name_version: str) -> dict[str, str]:
    """Adds an easyconfig whose C source gcc refuses, since `answer` is undeclared."""
    source = f"{name_version}.c"
    program = "int main(void) {\n    return answer;\n}\n"
    return _package(name_version, source, program, f"sleep 2 && gcc -o program {source}", None)


def _package(
    name_version: str, source: str, text: str, build_command: str, test_command: str | None
) -> dict[str, str]:
    name, version = re.split(r"-(?=\d)", name_version, maxsplit=1)
    easyconfig = f"""\
easyblock = 'Commands'
name = {name!r}
version = {version!r}
homepage = 'https://example.org'
description = 'A package for a test'
toolchain = SYSTEM
sources = [{source!r}]
build_cmd = {build_command!r}
test_cmd = {test_command!r}
"""
    return {
        EASYSTACK: (BASE / EASYSTACK).read_text() + f"  - {name_version}.eb\n",
        f"easyconfigs/{name_version}.eb": easyconfig,
        f"sources/{source}": text,
    }
