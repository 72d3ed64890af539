"""A site's own ways, on real Slurm: settings for each target, `after_install`, and a stack that the
bot only reads."""

import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.support.easystacks import BASE, as_a_user, files_in, listing, package, results
from tests.support.services import LMOD
from tests.support.site import FINISHED, node_types

pytestmark = pytest.mark.slow_start


def test_each_target_has_its_own_overlay_options_and_name(site, live, tmp_path):
    def node(name, **easybuild):
        return {"cpu_subdir": f"x86_64/{name}", "slurm_params": "--mem=1G", "easybuild": easybuild}

    def moved(files, top):
        return {path.replace("easyconfigs", top): text for path, text in files.items()}

    hooks = "import os\ndef parse_hook(ec):\n    ec['description'] = os.environ['EESSI_BOT_ARCH']\n"
    (tmp_path / "hooks.py").write_text(hooks)
    site.configure(
        easybuild={
            "robot_paths": "Overlays/{arch}:Golden",
            "options": f"--hooks={tmp_path}/hooks.py",
        },
        architecturetargets=node_types(
            a=node("a"), b=node("b", installpath=str(tmp_path / "b"), options="--module-syntax=Tcl")
        ),
        buildenv={"default_targets": "a b"},
    )
    files = moved(package("App", ["Lib"]), "Golden") | moved(package("Only"), "Overlays/x86_64/a")
    files |= moved(package("Lib", run="touch %(installdir)s/for-a"), "Overlays/x86_64/a")
    pr = site.open_pr(files, moved(package("Lib"), "Golden"))

    site.say(pr, "bot: build")

    a, b = (site.wait_for(each, FINISHED) for each in site.job_comments(pr))
    assert sorted(results(a)) == ["App-1.0", "Lib-1.0", "Only-1.0"]
    assert sorted(results(b)) == ["App-1.0", "Lib-1.0"]
    assert "Not built for this target: `Overlays/x86_64/a/Lib-1.0.eb`" in b.body
    assert site.deploy(pr) == ""
    assert (tmp_path / "live/x86_64/a/software/Lib/1.0/for-a").exists()
    assert not (tmp_path / "b/software/Lib/1.0/for-a").exists()
    assert (
        "Description: x86_64/a" in (tmp_path / "live/x86_64/a/modules/all/App/1.0.lua").read_text()
    )
    assert "Description: x86_64/b" in (tmp_path / "b/modules/all/App/1.0").read_text()


def test_after_the_label_spider_finds_it_in_the_system_cache(site, live, tmp_path):
    updater = Path(LMOD).with_name("update_lmod_system_cache_files")
    (tmp_path / "lmodrc.lua").write_text(
        f"scDescriptT = {{{{dir = '{tmp_path}/cache', timestamp = '{tmp_path}/stamp'}}}}\n"
    )
    (live / "modules/all/Old").mkdir(parents=True)
    (live / "modules/all/Old/1.lua").write_text("")
    arguments = ["-d", f"{tmp_path}/cache", "-t", f"{tmp_path}/stamp"]
    subprocess.run([updater, *arguments, live / "modules/all"], check=True)

    def spider():
        env = {"MODULEPATH": f"{live}/modules/all", "LMOD_RC": f"{tmp_path}/lmodrc.lua"}
        env |= {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
        done = subprocess.run([LMOD, "bash", "-t", "spider"], env=env, capture_output=True)
        return done.stderr.decode().split()

    site.configure(easybuild={"after_install": "sh -c 'echo a secret; exit 3'"})
    pr = site.open_pr(package("App") | listing("App"), BASE)
    comment = site.build(pr)

    assert "`after_install` failed. It ended with exit status 3" in site.deploy(pr)
    assert "⚠️ **Built and installed, but `after_install` failed**" in comment.body
    assert "a secret" in site.log and "a secret" not in "".join(e.body for e in pr.bot_comments)
    assert "Old/1" in spider() and "App/1.0" not in spider()

    site.configure(easybuild={"after_install": f"{updater} {' '.join(arguments)} {{modulepath}}"})
    assert site.deploy(pr) == ""
    assert "App/1.0" in spider()
    assert "📦 **Built and installed**" in comment.body
    assert "Installed already" in site.deploy(pr)
    assert comment.body.count("|after install|") == 1


def test_a_stack_that_it_only_reads_gets_a_tarball(site, live, tmp_path):
    first = site.open_pr(package("Lib") | listing("Lib"), BASE)
    site.build(first)
    site.deploy(first)
    first.close(merged=True)
    before = files_in(live)
    take = 'cp "$EESSI_BOT_TARBALL" taken.tgz; echo $EESSI_BOT_MODULES $EESSI_BOT_NODE_TYPE >told'
    site.configure(easybuild={"install": "false", "after_install": f"sh -c '{take}'"})
    pr = site.open_pr(package("App", ["Lib"]) | listing("Lib", "App"))

    comment = site.build(pr)

    assert results(comment) == {"App-1.0": "built"} and "makes its tarball" in comment.body
    assert site.deploy(pr) == ""
    assert (
        "📦 **Built and packed**" in comment.body and "|packed|1 module in `eessi-" in comment.body
    )
    assert (files_in(live), (site.directory / "told").read_text()) == (before, "App/1.0 zen4\n")
    with tarfile.open(site.directory / "taken.tgz") as tarball:
        tarball.extractall(live, filter="tar")
    assert as_a_user(live / "modules/all", "App", "App").stdout == "Lib\nApp\n"
    assert "**Up to date**" in site.build(pr).body


def test_a_variant_stays_while_its_pull_request_is_open_and_not_longer(site, live, tmp_path):
    (tmp_path / "upstream").mkdir()
    (tmp_path / "upstream/Lib-1.0.eb").write_text(*package("Lib").values())
    site.configure(easybuild={"robot_paths": tmp_path / "upstream"})
    variant = site.open_pr(package("Lib", run="touch %(installdir)s/variant"), {"README.md": ""})
    site.build(variant)
    site.deploy(variant)
    pr = site.open_pr(package("App", ["Lib"]))
    assert results(site.build(pr)) == {"App-1.0": "built"}

    variant.close()
    site.settle()

    assert results(site.build(pr)) == {"Lib-1.0": "built", "App-1.0": "built"}
    assert site.deploy(pr) == ""
    assert not (live / "software/Lib/1.0/variant").exists()
