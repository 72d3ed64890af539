"""A site that tests with ReFrame, whose admin repeats a failure by hand. It compiles real C."""

import os
import pty
import select
import shlex
import sys

import pytest

from tests.support.easystacks import as_a_user, results
from tests.support.paths import PROJECT
from tests.support.services import require
from tests.support.site import node_types, visible_text

SEQ = "int length(const char *s) { return __builtin_strlen(s); }\n"
GC = 'int gc(const char *s) { return __builtin_strspn(s, "GC"); }\n'
SEQSTAT = """\
#include <stdio.h>
int length(const char *), gc(const char *);
int main(int n, char **words) { printf("%d bases, %d GC\\n", length(words[1]), gc(words[1])); }
"""
CHECK = """\
import reframe as rfm
import reframe.utility.sanity as sn

@rfm.simple_test
class counts_bases(rfm.RunOnlyRegressionTest):
    valid_systems, valid_prog_environs = ['*'], ['*']
    prerun_cmds = ['module load seqstat/1.0']
    executable, executable_opts = 'seqstat', ['GCAT']

    @sanity_function
    def is_right(self):
        return sn.assert_eq(sn.extractsingle(r'(\\d+) bases', self.stdout, 1, int), 4)
"""


def software(name, source, build, file, more=""):
    easyconfig = f"""\
easyblock = 'CmdCp'
name, version, toolchain = {name!r}, '1.0', SYSTEM
homepage, description = 'https://example.org', 'For sequences'
sources = [{{'filename': '{name}.c', 'extract_cmd': 'cp %s .'}}]
cmds_map = [('.*', {build!r})]
files_to_copy = [([{file.split("/")[1]!r}], {file.split("/")[0]!r})]
sanity_check_paths = {{'files': [{file!r}], 'dirs': []}}
{more}
"""
    return {f"easyconfigs/{name}-1.0.eb": easyconfig, f"easyconfigs/{name}.c": source}


def seqlib(source):
    return software("seqlib", source, "gcc -shared -fPIC -o libseq.so seqlib.c", "lib/libseq.so")


def seqstat(source):
    more = "dependencies = [('seqlib', '1.0')]\nsanity_check_commands = ['seqstat GCAT']"
    return software("seqstat", source, "gcc -o seqstat seqstat.c -lseq", "bin/seqstat", more)


def typed(centre, job, *lines):
    """What the terminal shows. Each line is typed at a new prompt, not at a redrawn one."""
    words = [*centre.as_the_bot, sys.executable, "-m", "eessi_bot", "shell", job]
    pid, terminal = pty.fork()
    if not pid:
        os.chdir(centre.directory)
        os.execvpe(words[0], words, centre.env | {"TERM": "dumb"})
    shown = b""
    for number, line in enumerate([*lines, "exit"]):
        while shown.count(b"\n(build) ") <= number:
            assert select.select([terminal], [], [], 200)[0], shown.decode()
            try:
                shown += os.read(terminal, 4096)
            except OSError:
                pytest.fail(shown.decode())
        os.write(terminal, f"{line}\n".encode())
    assert os.waitpid(pid, 0)[1] == 0, shown.decode()
    os.close(terminal)
    return shown.decode()


def test_nothing_broken_reaches_users_and_a_compile_error_is_fixed_by_hand(centre):
    require("gcc", "gcc")
    reframe = require(str(PROJECT / ".cache/reframe/bin/reframe"), "that .ci/run installs")
    (packages,) = PROJECT.glob(".cache/reframe/lib/python3*/site-packages")
    own = centre.own(centre.top / "reframe")
    centre.command("cp", "-r", f"{packages}/.", reframe, own)
    centre.own(centre.apps)
    centre.init()
    centre.configure(
        architecturetargets=node_types(zen4="-c 2 --mem=1G"),
        easybuild={"installpath": centre.apps},
        buildenv={"default_targets": "zen4"},
        deploycfg={"deploy_permission": "maintainer"},
    )
    script = f"PYTHONPATH={shlex.quote(str(own))} python3 -c 'from reframe.frontend.cli import main"
    base = {"bot/test.sh": f"{script}; main()' -c checks -r\n", "checks/seq.py": CHECK}

    pr = centre.open_pr(seqlib(SEQ + GC) | seqstat(SEQSTAT.replace("; }", " }")), base)
    failed = centre.build(pr)
    job = centre.job_id(failed)
    assert f"eessi-bot shell {job}" in visible_text(failed)
    screen = typed(centre, job, "sed -i 's/) }/); }/' seqstat.c", "\x1b[A\x1b[A", "./seqstat GCAT")
    print(screen)
    assert "4 bases, 2 GC" in screen

    pr.push(seqstat(SEQSTAT.replace("length(words[1])", "5")))
    wrong = centre.build(pr, "bot: retry")
    print(visible_text(wrong))
    assert "Built, but the tests failed" in wrong.body
    assert "5 != 4" in visible_text(wrong)
    assert "failed its tests" in centre.deploy(pr)
    done = centre.run("shell", centre.job_id(wrong), "--", "seqstat", "GGG")
    assert (done.stdout, done.returncode) == ("5 bases, 3 GC\n", 0), done.stderr

    pr.push(seqstat(SEQSTAT))
    assert "The repository's own tests have passed" in visible_text(centre.build(pr, "bot: retry"))
    assert centre.deploy(pr) == ""
    centre.repo.commit(seqlib(SEQ + GC) | seqstat(SEQSTAT) | {"bot/test.sh": "true\n"})

    rebuild = centre.open_pr(seqlib(SEQ))
    stopped = centre.build(rebuild)
    print(visible_text(stopped))
    assert results(stopped) == {"seqlib-1.0": "built"}
    assert "it breaks the installed `seqstat/1.0`" in stopped.body
    assert "undefined symbol: gc" in visible_text(stopped)
    assert "failed its tests" in centre.deploy(rebuild)
    assert (
        as_a_user(centre.apps / "modules/all", "seqstat", "seqstat GC").stdout == "2 bases, 2 GC\n"
    )
