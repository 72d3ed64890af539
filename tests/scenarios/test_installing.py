"""From a comment to `module load`: the label installs what the bot's own builder has staged."""

import pytest

from tests.support import easystacks
from tests.support.easystacks import BASE, as_a_user, files_in, listing, package, results
from tests.support.services import require
from tests.support.site import node_types


@pytest.fixture
def live(site, tmp_path):
    require(easystacks.LMOD, "lmod")
    require("bwrap", "bubblewrap")
    site.configure(
        easybuild={"installpath": tmp_path / "live" / "{arch}", "max_jobs": 1},
        architecturetargets=node_types(zen4="-c 2 --mem=1G"),
        deploycfg={"deploy_permission": "maintainer"},
    )
    return tmp_path / "live" / "x86_64/amd/zen4"


def deploy(site, pr):
    """What the bot then replies, if anything."""
    before = len(pr.bot_comments)
    pr.labels.clear()
    pr.label("bot:deploy", by="maintainer")
    site.settle()
    return "".join(each.body for each in pr.bot_comments[before:])


@pytest.mark.slow_start
def test_the_label_installs_and_a_rebuild_replaces(site, live):
    def stamped(text):
        return package("Base", run=f"echo {text} >%(installdir)s/{text}")

    files = stamped("old") | package("Lib", ["Base"])
    pr = site.open_pr(files | listing("Lib"), BASE)
    comment = site.build(pr)
    assert not files_in(live)

    assert deploy(site, pr) == ""
    assert "|installed|2 modules in" in comment.body
    assert as_a_user(live / "modules/all", "Lib", "Lib").stdout == "Base\nLib\n"
    assert (live / "modules/tools/Lib/1.0.lua").resolve() == live / "modules/all/Lib/1.0.lua"
    assert deploy(site, pr) == ""

    site.repo.commit(files | listing("Lib"))
    known = site.build(site.open_pr(listing("Lib", "Base")))
    assert "**Nothing to build**, since the stack has `Base-1.0`" in known.body
    assert "SUCCESS" not in known.body
    on_top = site.open_pr(package("App", ["Lib"]) | listing("Lib", "App"))
    assert results(site.build(on_top)) == {"App-1.0": "built"}

    rebuild = site.open_pr(stamped("new"))
    assert "built, replaces the installed one" in site.build(rebuild).body
    assert (live / "software/Base/1.0/old").exists()
    assert deploy(site, rebuild) == ""
    assert [path.name for path in live.glob("software/Base/1.0/???") if path.is_file()] == ["new"]

    assert "What it was built against has changed since: `Base/1.0`" in deploy(site, on_top)
    assert not (live / "software/App").exists()
    assert results(site.build(on_top)) == {"App-1.0": "built"}
    assert deploy(site, on_top) == ""
    assert as_a_user(live / "modules/all", "App", "App").stdout == "Base\nLib\nApp\n"


@pytest.mark.slow_start
def test_a_hierarchy_of_modules(site, live):
    site.configure(easybuild={"options": "--module-naming-scheme=HierarchicalMNS --disable-rpath"})
    compiler = package("GCCcore", more="moduleclass = 'compiler'")

    def compiled(name, needs=()):
        more = "toolchain = {'name': 'GCCcore', 'version': '1.0'}"
        (text,) = package(name, needs, more=more).values()
        return {f"easyconfigs/{name}-1.0-GCCcore-1.0.eb": text}

    def entries(*names):
        return {easystacks.EASYSTACK: f"easyconfigs: {[f'{n}-1.0-GCCcore-1.0' for n in names]}"}

    files = compiler | compiled("Base") | entries("Base")
    pr = site.open_pr(files, BASE)
    assert set(results(site.build(pr)).values()) == {"built"}
    assert deploy(site, pr) == ""
    site.repo.commit(files)

    # Lib needs a live module, and App a staged one, of the same level.
    pr = site.open_pr(compiled("Lib", ["Base"]) | compiled("App", ["Lib"]) | entries("Base", "App"))
    assert list(results(site.build(pr)).values()) == ["built", "built"]
    assert deploy(site, pr) == ""

    assert as_a_user(live / "modules/all/Core", "GCCcore App", "App").stdout == "Base\nLib\nApp\n"
    assert (live / "modules/all/Compiler/GCCcore/1.0/App/1.0.lua").is_file()


@pytest.mark.slow_start
def test_a_sites_own_ways_and_what_goes_into_a_key(site, live, tmp_path):
    """Its collection is in EasyBuild's configuration, and one installation lies behind a link."""
    (tmp_path / "ecs").mkdir()
    (tmp_path / "ecs/Base-1.0.eb").write_text(*package("Base").values())
    site.env["EASYBUILD_ROBOT_PATHS"] = str(tmp_path / "ecs")
    first = site.open_pr(listing("Base"), BASE)
    site.build(first)
    assert deploy(site, first) == ""
    (live / "software/Base").rename(tmp_path / "elsewhere")
    (live / "software/Base").symlink_to(tmp_path / "elsewhere")
    site.repo.commit(listing("Base"))

    files = package("App", ["Base"]) | package("Tool", more="postinstallpatches = [('note', '.')]")
    files |= {"footer": "-- old\n", "easyconfigs/note": "old"}
    pr = site.open_pr(files | listing("Base", "App", "Tool", App="{modules-footer: footer}"))
    assert set(results(site.build(pr)).values()) == {"built"}
    pr.push({"footer": "-- new\n", "easyconfigs/note": "new"})

    assert results(site.build(pr)) == {"App-1.0": "built", "Tool-1.0": "built"}
