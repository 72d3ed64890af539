"""`from-commit`, `from-pr` and their forms for easyblocks, with real `eb`."""

import pytest

from tests.support import upstream as server
from tests.support.builder_bench import BuilderBench
from tests.support.easystacks import BASE, as_a_user, listing, package, patch
from tests.support.paths import PROJECT
from tests.support.services import LMOD, require

EASYBLOCK = """\
from easybuild.easyblocks.generic.bundle import Bundle
class Marking(Bundle):
    def install_step(self):
        open(self.installdir + "/mark", "w").write({!r})
"""


@pytest.fixture
def upstream(tmp_path):
    with server.serving(tmp_path) as running:
        yield running


@pytest.fixture
def bench(tmp_path, upstream):
    require(LMOD, "lmod")
    require("bwrap", "bubblewrap")
    bench = BuilderBench(tmp_path)
    bench.env |= upstream.env
    return bench


def easyconfigs(text):
    more = "postinstallpatches = [('fix.patch', 0)]"
    (app,) = package("App", ["Lib"], more=more, easyblock="Marking").values()
    (lib,) = package("Lib").values()
    return {"a/App/App-1.0.eb": app, "a/App/fix.patch": patch(text), "l/Lib/Lib-1.0.eb": lib}


def easyblocks(mark):
    return {"generic/marking.py": EASYBLOCK.format(mark)}


def installed(bench):
    return [(bench.live / "software/App/1.0" / e).read_text().strip() for e in ("patched", "mark")]


@pytest.mark.slow_start
@pytest.mark.parametrize("eb", [None, PROJECT / ".cache/easybuild-4/bin/eb"], ids=["5", "4.9"])
def test_from_a_commit(bench, upstream, eb):
    if eb:
        bench.configure(easybuild={"command": require(str(eb), "that .ci/run installs")})
        del bench.env["EB_PYTHON"]
    options = {
        "from-commit": upstream.commit("easyconfigs", easyconfigs("fixed")),
        "include-easyblocks-from-commit": upstream.commit("easyblocks", easyblocks("marked")),
    }
    bench.change(BASE | package("App", run="false"), listing("App", App=options))

    assert bench.build() == {"Lib": "built", "App": "built"}
    bench.label()

    assert installed(bench) == ["fixed", "marked"]
    assert as_a_user(bench.live / "modules/all", "App", "App").stdout == "Lib\nApp\n"
    assert sum("archive" in each for each in upstream.requests) == 2


@pytest.mark.slow_start
def test_a_pull_request_is_pinned_for_the_whole_build_and_belongs_to_its_key(bench, upstream):
    first, second = upstream.pull(easyconfigs("first")), upstream.pull(easyblocks("first"))
    options = {"from-pr": first, "include-easyblocks-from-pr": second}
    bench.change(BASE, listing("App", App=options))
    bench.comment("bot: build")
    bench.run_jobs()
    upstream.pulls[first], upstream.pulls[second] = easyconfigs("later"), easyblocks("later")
    upstream.requests.clear()

    bench.run_jobs()

    assert (bench.results, upstream.requests) == (["built"], [])
    (staged,) = bench.builds[0].staging.directory.glob("*/root/**/App/1.0/mark")
    assert (staged.read_text(), staged.with_name("patched").read_text()) == ("first", "first\n")
    upstream.pulls[first] = easyconfigs("first")
    assert bench.survey() == {"Lib": "dependency", "App": "added"}
    upstream.pulls[second] = easyblocks("first")
    assert bench.build() == {"Lib": "reused", "App": "reused"}
    assert bench.store.installations.counts(bench.builds[1].id) == {"cancelled": 2}


def test_a_commit_that_is_not_there_is_explained(bench):
    bench.change(BASE, listing("App", App={"from-commit": "a" * 40}))

    assert (bench.build(), bench.results) == ({}, ["failed"])
    assert f"easybuild-easyconfigs commit {'a' * 40}" in bench.comments[0].partition("|date|")[0]
