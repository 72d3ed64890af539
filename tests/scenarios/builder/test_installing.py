"""From a comment to `module load`: the label installs what the bot's own builder has staged."""

import grp
import os

import pytest
import requests

from tests.support import easystacks
from tests.support.easystacks import BASE, as_a_user, files_in, listing, package, results
from tests.support.site import FINISHED


@pytest.mark.slow_start
def test_the_label_installs_and_a_rebuild_replaces(site, live):
    def stamped(text):
        return package("Base", run=f"echo {text} >%(installdir)s/{text}")

    files = stamped("old") | package("Lib", ["Base"])
    pr = site.open_pr(files | listing("Lib"), BASE)
    comment = site.build(pr)
    assert not files_in(live)

    assert site.deploy(pr) == ""
    assert "|installed|2 modules in" in comment.body
    assert as_a_user(live / "modules/all", "Lib", "Lib").stdout == "Base\nLib\n"
    assert (live / "modules/tools/Lib/1.0.lua").resolve() == live / "modules/all/Lib/1.0.lua"
    assert "installed nothing.\n\nInstalled already" in site.deploy(pr)
    assert comment.body.count("|installed|") == 1

    site.repo.commit(files | listing("Lib"))
    known = site.build(site.open_pr(listing("Lib", "Base")))
    assert "✅ **Up to date**: the stack has `Base-1.0`" in known.body
    on_top = site.open_pr(package("App", ["Lib"]) | listing("Lib", "App"))
    assert results(site.build(on_top)) == {"App-1.0": "built"}

    rebuild = site.open_pr(stamped("new"))
    assert "built, replaces the installed one" in site.build(rebuild).body
    assert (live / "software/Base/1.0/old").exists()
    assert site.deploy(rebuild) == ""
    assert [path.name for path in live.glob("software/Base/1.0/???") if path.is_file()] == ["new"]

    assert "Its dependencies have changed since the build: `Base/1.0`" in site.deploy(on_top)
    again = site.wait_for(site.job_comments(on_top)[1], "|installed|")
    assert results(again) == {"App-1.0": "built"}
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
    assert site.deploy(pr) == ""
    site.repo.commit(files)

    # Lib needs a live module, and App a staged one, of the same level.
    pr = site.open_pr(compiled("Lib", ["Base"]) | compiled("App", ["Lib"]) | entries("Base", "App"))
    assert list(results(site.build(pr)).values()) == ["built", "built"]
    assert site.deploy(pr) == ""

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
    assert site.deploy(first) == ""
    (live / "software/Base").rename(tmp_path / "elsewhere")
    (live / "software/Base").symlink_to(tmp_path / "elsewhere")
    site.repo.commit(listing("Base"))

    files = package("App", ["Base"]) | package("Tool", more="postinstallpatches = [('note', '.')]")
    files |= {"footer": "-- old\n", "easyconfigs/note": "old"}
    pr = site.open_pr(files | listing("Base", "App", "Tool", App="{modules-footer: footer}"))
    assert set(results(site.build(pr)).values()) == {"built"}
    pr.push({"footer": "-- new\n", "easyconfigs/note": "new"})

    assert results(site.build(pr)) == {"App-1.0": "built", "Tool-1.0": "built"}


@pytest.mark.slow_start
def test_an_edit_of_the_sites_hooks_or_fresh_on_stops_reuse(site, live, tmp_path):
    def hooks(text):
        source = f"def parse_hook(ec):\n    ec['modextravars'] = {{'FROM': {text!r}}}\n"
        (tmp_path / "hooks.py").write_text(source)

    hooks("old hook")
    site.env["EASYBUILD_HOOKS"] = str(tmp_path / "hooks.py")
    pr = site.open_pr(package("App") | listing("App"), BASE)
    site.build(pr)
    assert results(site.build(pr)) == {"App-1.0": "reused"}
    assert results(site.build(pr, "bot: build fresh:on")) == {"App-1.0": "built"}
    hooks("new hook")

    assert results(site.build(pr)) == {"App-1.0": "built"}
    assert site.deploy(pr) == ""
    assert "new hook" in (live / "modules/all/App/1.0.lua").read_text()


@pytest.mark.slow_start
def test_failures_that_are_not_the_pull_requests_and_a_log_that_is_for_one_group(site, live):
    group, go = grp.getgrgid(os.getgid()).gr_name, live / "software/Base/1.0/go"
    first = site.open_pr(package("Base") | listing("Base"), BASE)
    site.build(first)
    site.deploy(first)
    site.repo.commit(package("Base") | listing("Base"))
    waits = f"touch %(installdir)s/started; until [ -e {go} ]; do sleep 0.1; done; false"
    pr = site.open_pr(package("App", ["Base"], waits) | listing("Base", "App"))

    comment = site.running_build(pr)
    site.wait_until(lambda: list(site.jobs_dir.rglob("started")), "the build")
    go.touch()

    site.wait_for(comment, FINISHED)
    assert "`Base/1.0` was replaced in the live stack during this build" in comment.body
    assert "pushed a fix" not in comment.body

    run = "echo licence key $((6 * 7))$((6 * 7))$((6 * 7))x && false"
    pr.push(package("App", run=run, more=f"group = {group!r}"))
    comment = site.build(pr)
    site.say(pr, "bot: log")
    assert f"Only the group `{group}` may read its log" in comment.body
    assert "424242x" not in "".join(each.body for each in pr.bot_comments)
    assert any("424242x" in each.read_text() for each in site.jobs_dir.rglob("out.txt"))


# Python runs this when the bot starts. The bot then dies before it moves the first module file.
DIES = """\
import os
def replace(source, destination, real=os.replace):
    if str(destination).endswith(".lua") and os.path.exists("die"):
        os.rename("die", "stuck")
        os._exit(0)
    if str(destination).endswith(".lua") and os.path.exists("stuck"):
        raise OSError(116, "Stale file handle", str(destination))
    real(source, destination)
os.replace = replace
"""


@pytest.mark.slow_start
def test_an_interrupted_installation_shows_and_is_finished_whatever_is_pushed(site, live, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(DIES)
    site.env["PYTHONPATH"] = str(tmp_path)
    pr = site.open_pr(package("App") | listing("App"), BASE)
    comment = site.build(pr)
    (site.directory / "die").touch()
    pr.label("bot:deploy", by="maintainer")
    site.wait_until((site.directory / "stuck").exists, "the bot's end")
    site.stop(kill=True)
    pr.push({"README.md": "Another head.\n"})

    site.start()
    site.settle()
    site.wait_until(lambda: "installer: " in requests.get(site.url + "healthz").text, "/healthz")
    assert "is not installed yet" in pr.bot_comments[-1].body
    (site.directory / "stuck").unlink()

    site.wait_for(comment, "|installed|1 module in")
    assert as_a_user(live / "modules/all", "App", "App").stdout == "App\n"
    site.wait_until(lambda: requests.get(site.url + "healthz").text == "ok\n", "/healthz")
