"""Like Jülich: a golden repository with an overlay for each system, own easyblocks and hooks, and
a default ACL on the stack."""

import subprocess

from tests.support.easystacks import as_a_user, package, results
from tests.support.services import require
from tests.support.site import FINISHED, node_types

EASYBLOCK = """\
from easybuild.easyblocks.generic.bundle import Bundle
from easybuild.tools.filetools import write_file


class SystemBundle(Bundle):
    def install_step(self):
        super().install_step()
        write_file(self.installdir + "/by-our-easyblock", "")
"""
HOOKS = """\
import os


def parse_hook(ec):
    ec["modextravars"] = dict(ec["modextravars"], BUILT_FOR=os.environ["EESSI_BOT_NODE_TYPE"])
"""
SYSTEMS = {"jureca": "x86_64/amd/zen2", "juwels": "x86_64/intel/skylake_avx512"}


def under(tree, name, **options):
    (text,) = package(name, **options).values()
    return {f"{tree}/{name[0].lower()}/{name}/{name}-1.0.eb": text}


def test_from_an_empty_directory_to_module_load_on_two_systems(centre):
    base = {
        "Custom_EasyBlocks/generic/systembundle.py": EASYBLOCK,
        "Custom_Hooks/eb_hooks.py": HOOKS,
        **under("Golden_Repo", "Comm"),
        **under("Overlays/juwels_overlay", "Comm", run="touch %(installdir)s/tuned"),
        **under("Overlays/jureca_overlay", "Driver"),
    }
    centre.repo = centre.github.create_repo("juelich/JSC", base)
    apps = centre.own(centre.apps)
    subprocess.run([require("setfacl", "acl"), "-m", "default:group:staff:rwx", apps], check=True)

    said = centre.init()

    assert centre.settings["easybuild"]["options"] == (
        "--include-easyblocks=Custom_EasyBlocks/generic/*.py --hooks=Custom_Hooks/eb_hooks.py"
    )
    assert "`Comm-1.0.eb` is in several trees" in said
    assert "`robot_paths = Overlays/juwels_overlay:Golden_Repo`" in said
    nodes = {
        name: {
            "cpu_subdir": cpu,
            "slurm_params": "-p build -c 2 --mem=1G",
            "easybuild": {"robot_paths": f"Overlays/{name}_overlay:Golden_Repo"},
        }
        for name, cpu in SYSTEMS.items()
    }
    centre.configure(
        architecturetargets=node_types(**nodes),
        buildenv={"default_targets": "jureca juwels"},
        deploycfg={"deploy_permission": "maintainer"},
    )
    checked = centre.passes_doctor()
    assert "2 easyconfigs in `Overlays/jureca_overlay`" in checked["builds juelich/JSC for jureca"]
    assert "1 easyconfig in `Overlays/juwels_overlay`" in checked["builds juelich/JSC for juwels"]

    pr = centre.open_pr(under("Golden_Repo", "Solver", needs=["Comm"], easyblock="SystemBundle"))
    centre.say(pr, "bot: build")
    for comment in centre.job_comments(pr):
        centre.wait_for(comment, FINISHED)
        assert results(comment) == {"Comm-1.0": "built", "Solver-1.0": "built"}, comment.body
    assert centre.deploy(pr) == ""

    for name, cpu in SYSTEMS.items():
        ran = as_a_user(apps / cpu / "modules/all", "Solver", "Solver && echo $BUILT_FOR")
        assert ran.stdout == f"Comm\nSolver\n{name}\n"
        software = apps / cpu / "software"
        assert (software / "Solver/1.0/by-our-easyblock").exists()
        assert (software / "Comm/1.0/tuned").exists() == (name == "juwels")
        for path in software / "Solver/1.0/bin/Solver", apps / cpu / "modules/all/Solver/1.0.lua":
            assert "group:staff:rwx" in subprocess.check_output(["getfacl", "-p", path], text=True)
