"""Which modules need another, in the files that EasyBuild writes."""

import subprocess

import pytest

from tests.support import builder_job
from tests.support.services import LMOD, require
from tools.builder.staged import modules_needing as needing

OF_GCC = "{'name': 'GCCcore', 'version': '%s'}"
# Each has its easyblock, its toolchain and its dependencies.
SOFTWARE = {
    "GCCcore-1": ("Bundle", "SYSTEM", []),
    "GCCcore-2": ("Bundle", "SYSTEM", []),
    "Java-11.0": ("Bundle", "SYSTEM", []),
    "Java-11": ("ModuleRC", "SYSTEM", [("Java", "11.0")]),
    "Lib-1-GCCcore-1": ("Bundle", OF_GCC % 1, []),
    "Lib-1-GCCcore-2": ("Bundle", OF_GCC % 2, []),
    "App-1-GCCcore-2": ("Bundle", OF_GCC % 2, [("Lib", "1")]),
}


def installed(top, names, *options):
    require(LMOD, "lmod")
    for each in names:
        (name, version, *_), (easyblock, toolchain, needs) = each.split("-"), SOFTWARE[each]
        (top / f"{each}.eb").write_text(
            f"easyblock = {easyblock!r}\nname = {name!r}\nversion = {version!r}\n"
            f"toolchain = {toolchain}\ndependencies = {needs}\nhomepage = description = 'None'\n"
            f"moduleclass = {'compiler' if name == 'GCCcore' else 'tools'!r}\n"
        )
    command = [builder_job.EB, f"--prefix={top}", f"--robot={top}", "--module-only", "--force"]
    command += ["--allow-use-as-root-and-accept-consequences", "--disable-rpath", *options]
    files = [top / f"{each}.eb" for each in names]
    subprocess.run([*command, *files], env=builder_job.environment(top), cwd=top, check=True)
    return top / "modules/all"


def test_in_a_hierarchy_a_name_means_the_module_of_its_own_toolchain(tmp_path):
    """test_rollback.py has a hierarchy in Lua."""
    names = [each for each in SOFTWARE if "GCCcore" in each]
    options = "--module-syntax=Tcl", "--module-naming-scheme=HierarchicalMNS"
    top = installed(tmp_path, names, *options)

    assert needing(top, "Compiler/GCCcore/2/Lib/1") == ["Compiler/GCCcore/2/App/1"]
    assert needing(top, "Compiler/GCCcore/1/Lib/1") == []
    assert needing(top, "Core/GCCcore/1") == ["Compiler/GCCcore/1/Lib/1"]


def test_a_module_is_found_by_a_name_with_its_class(tmp_path):
    top = installed(
        tmp_path,
        ["GCCcore-1", "Lib-1-GCCcore-1"],
        "--module-naming-scheme=CategorizedModuleNamingScheme",
    )

    assert needing(top, "compiler/GCCcore/1") == ["tools/Lib/1-GCCcore-1"]


@pytest.mark.parametrize("syntax", ["Lua", "Tcl"])
def test_a_toolchain_is_needed_and_so_is_what_an_alias_stands_for(tmp_path, syntax):
    names = "GCCcore-1", "Lib-1-GCCcore-1", "Java-11.0", "Java-11"
    top = installed(tmp_path, names, f"--module-syntax={syntax}")

    assert needing(top, "GCCcore/1") == ["Lib/1-GCCcore-1"]
    assert needing(top, "Java/11.0") == ["Java/11"]
    assert needing(top, "Lib/1-GCCcore-1") == []
