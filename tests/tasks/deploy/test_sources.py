"""The label leaves downloads in the site's source path, as plain `eb` does."""

import functools
import hashlib
import http.server
import shutil
import subprocess
import threading

import pytest

from tests.support import builder_job
from tests.support.builder_bench import BuilderBench
from tests.support.easystacks import BASE, listing, package
from tests.support.services import LMOD, require


@pytest.fixture
def url(tmp_path):
    (tmp_path / "served").mkdir()
    for name in "App.bin", "ext.bin":
        (tmp_path / "served" / name).write_text(name)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def tree(top):
    return {
        p.relative_to(top): (p.stat().st_mode, p.is_file() and p.read_text())
        for p in top.rglob("*")
    }


@pytest.mark.slow_start
def test_they_are_kept_as_by_plain_eb_and_a_failure_can_be_retried(tmp_path, url):
    require(LMOD, "lmod")
    require("bwrap", "bubblewrap")
    more = f"""\
source_urls, sources = [{url!r}], ['%(name)s.bin']
checksums = [{hashlib.sha256(b"App.bin").hexdigest()!r}]
exts_defaultclass = 'Tarball'
exts_list = [('ext', '1', {{'source_urls': source_urls, 'sources': ['ext.bin']}})]"""
    bench, sources = BuilderBench(tmp_path), tmp_path / "site/sources"
    bench.env["EASYBUILD_SOURCEPATH"] = str(sources)
    bench.configure(easybuild={"options": "--skip-extensions"})
    bench.change(BASE, package("App", more=more, easyblock="Binary") | listing("App"))
    plain = [builder_job.EB, "--fetch", "--allow-use-as-root-and-accept-consequences"]
    subprocess.run([*plain, bench.repo / "easyconfigs/App-1.0.eb"], env=bench.env, check=True)
    expected = tree(sources)
    shutil.rmtree(sources.parent)
    assert bench.build() == {"App": "built"}
    assert len(expected) == 5 and not sources.exists()
    shutil.rmtree(bench.config.sources_dir)
    sources.parent.write_text("Not a directory.")
    bench.publish()

    bench.label()

    assert "📦 **Built and installed**" in bench.comments[0]
    assert "The sources were not kept." in bench.comments[-1]
    sources.parent.unlink()
    bench.label()
    assert tree(sources) == expected
    assert "|sources kept|" in bench.comments[0] and "were not kept." not in bench.comments[0]
