"""Like Fred Hutch: easyconfigs under letters, no easystack, and an inventory after installing."""

import hashlib
import io
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.easystacks import as_a_user, results
from tests.support.services import require
from tests.support.site import node_types

SOURCES = {
    "seqlib": {
        "seq.h": "int length(const char *);\n",
        "seq.c": "#include <string.h>\nint length(const char *s) { return strlen(s); }\n",
        "Makefile": "libseq.a: seq.o\n\tar rc $@ $^\n",
    },
    "seqcount": {
        "seqcount.c": "#include <stdio.h>\n#include <seq.h>\nint main(int n, char **words) {\n"
        '    printf("%d bases\\n", length(words[1]) + 1);\n}\n',
        "Makefile": "LDLIBS = -lseq\nseqcount: seqcount.c\n",
    },
}
PATCH = """\
Count no base too many.
--- seqcount-1.0.orig/seqcount.c
+++ seqcount-1.0/seqcount.c
@@ -3,3 +3,3 @@
 int main(int n, char **words) {
-    printf("%d bases\\n", length(words[1]) + 1);
+    printf("%d bases\\n", length(words[1]));
 }
"""
INVENTORY = """\
#!/bin/sh
cd "$EESSI_BOT_MODULEPATH" && ls */*.lua | sed 's/.lua$//' >"$EESSI_BOT_INSTALLPATH/inventory.txt"
"""


@pytest.fixture
def downloads(tmp_path):
    """The address of a server that has the sources, and their checksums."""
    checksums = {}
    for name, files in SOURCES.items():
        path = tmp_path / f"{name}-1.0.tar.gz"
        with tarfile.open(path, "w:gz") as archive:
            for file, text in files.items():
                member = tarfile.TarInfo(f"{name}-1.0/{file}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        checksums[name] = hashlib.sha256(path.read_bytes()).hexdigest()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", checksums
        server.shutdown()


def easyconfig(name, url, checksums, more):
    return f"""\
easyblock = 'MakeCp'
name = {name!r}
version = '1.0'
homepage = 'https://example.org'
description = 'A program for a test'
toolchain = SYSTEM
source_urls = [{url!r}]
sources = [SOURCE_TAR_GZ]
checksums = {checksums!r}
{more}
moduleclass = 'bio'
"""


def test_from_an_empty_directory_to_module_load(centre, downloads):
    require("gcc", "gcc")
    url, sums = downloads
    library = easyconfig(
        "seqlib",
        url,
        [sums["seqlib"]],
        "files_to_copy = [(['libseq.a'], 'lib'), (['seq.h'], 'include')]\n"
        "sanity_check_paths = {'files': ['lib/libseq.a'], 'dirs': []}",
    )
    program = easyconfig(
        "seqcount",
        url,
        [sums["seqcount"], hashlib.sha256(PATCH.encode()).hexdigest()],
        "patches = ['seqcount-1.0_count.patch']\n"
        "dependencies = [('seqlib', '1.0')]\n"
        "files_to_copy = [(['seqcount'], 'bin')]\n"
        "sanity_check_paths = {'files': ['bin/seqcount'], 'dirs': []}",
    )
    base = {
        "README.md": "Life sciences.\n",
        "easyconfigs/s/seqlib/seqlib-1.0.eb": library,
        "easyconfigs/__archive__/s/seqlib/seqlib-1.0.eb": "It would not parse.\n",
    }
    centre.repo = centre.github.create_repo("hutch/life-sciences", base)
    apps = centre.own(centre.apps)
    # The site has had this script all along.
    inventory = centre.top / "inventory.sh"
    inventory.write_text(INVENTORY)
    inventory.chmod(0o755)

    said = centre.init()

    assert "It has 1 easyconfig in `easyconfigs`, and no easystack" in said
    assert f"`installpath = {apps}` extends that stack" in said
    centre.configure(
        architecturetargets=node_types(gizmo="-p build -c 2 --mem=1G"),
        buildenv={"default_targets": "gizmo"},
        easybuild={"installpath": apps, "after_install": inventory},
        deploycfg={"deploy_permission": "maintainer"},
    )
    assert centre.passes_doctor("--job")["EasyBuild gizmo"].startswith("ok")

    pr = centre.open_pr(
        {
            "easyconfigs/s/seqcount/seqcount-1.0.eb": program,
            "easyconfigs/s/seqcount/seqcount-1.0_count.patch": PATCH,
            "easyconfigs/__archive__/s/seqcount/seqcount-0.9.eb": "It would not parse.\n",
        }
    )
    comment = centre.build(pr)
    assert results(comment) == {"seqlib-1.0": "built", "seqcount-1.0": "built"}, comment.body
    assert centre.deploy(pr) == ""

    assert as_a_user(apps / "modules/all", "seqcount", "seqcount GATTACA").stdout == "7 bases\n"
    assert (apps / "inventory.txt").read_text() == "seqcount/1.0\nseqlib/1.0\n"
    assert (apps / "sources/s/seqcount/seqcount-1.0.tar.gz").exists()
    assert (apps / "software/seqcount/1.0").stat().st_uid != 0
