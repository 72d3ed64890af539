"""Repositories without scripts, for the bot's own builder and real EasyBuild."""

import re
import subprocess
from pathlib import Path

from tests.support.services import LMOD

EASYSTACK = "easystacks/stack.yml"
BASE = {"README.md": "A stack.\n", EASYSTACK: "easyconfigs: []\n"}


def package(name, needs=(), run="true", version="1.0", more="", easyblock="Bundle"):
    """Its program `bin/NAME` prints its name, after running those of what it needs."""
    lines = ["#!/bin/sh", "set -e", *needs, f"echo {name}"]
    program = f"%(installdir)s/bin/{name}"
    script = "\\n".join(lines)
    make = f"mkdir -p %(installdir)s/bin && printf '{script}\\n' >{program} && chmod +x {program}"
    text = f"""\
easyblock = {easyblock!r}
name = {name!r}
version = {version!r}
homepage = 'https://example.org'
description = 'A package for a test'
toolchain = SYSTEM
dependencies = {[(each, "1.0") for each in needs]!r}
postinstallcmds = {[run, make]!r}
sanity_check_paths = {{'files': ['bin/{name}'], 'dirs': []}}
sanity_check_commands = [{name!r}]
moduleclass = 'tools'
{more}
"""
    return {f"easyconfigs/{name}-{version}.eb": text}


def patch(text):
    """At level 0, it makes the file `patched`."""
    return f"--- /dev/null\n+++ patched\n@@ -0,0 +1 @@\n+{text}\n"


def listing(*names, **options):
    """`options` has YAML for the entries that are named."""
    lines = [
        f"  - {name}-1.0.eb" + (f":\n      options: {options[name]}" if name in options else "")
        for name in names
    ]
    return {EASYSTACK: "\n".join(["easyconfigs:", *lines, ""])}


def results(comment):
    """From its table, by easyconfig: `built`, `reused` and so on."""
    return dict(re.findall(r"<tr><td><code>([^<]+)</code><br>[^\w\s]+ (\w+)", comment.body))


def jobs(comment):
    rows = r"<tr><td><code>([^<]+)</code><br>.*<td>(\d+)</td></tr>"
    return dict(re.findall(rows, comment.body))


def as_a_user(modulepath, modules, command):
    script = f'eval "$({LMOD} bash load {modules})" && {command}'
    env = {"PATH": "/usr/bin:/bin", "MODULEPATH": str(modulepath), "LMOD_IGNORE_CACHE": "1"}
    return subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)


def files_in(directory):
    paths = (path for path in Path(directory).rglob("*") if not path.is_dir())
    return sorted(str(path.relative_to(directory)) for path in paths)
