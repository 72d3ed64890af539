"""After the label, the stack is what plain `eb` would have left. benchmarks/ has longer runs."""

import shutil
from pathlib import Path

import pytest

from tests.support import ordinary_user, random_stacks
from tests.support.beside_eb import differences
from tests.support.paths import PROJECT
from tests.support.services import LMOD, require

CASES = Path(__file__).with_name("cases")
TOOLS = PROJECT / ".cache"


@pytest.fixture(autouse=True)
def _programs():
    require(LMOD, "lmod")
    require("bwrap", "bubblewrap")
    require("setfacl", "acl")
    if not ordinary_user.has_groups():
        pytest.skip(f"needs root, or an account in the groups {ordinary_user.GROUPS}")


def written(directory, text):
    shutil.copy(CASES / "lib.sh", directory)
    (directory / "case.sh").write_text(text)
    return directory / "case.sh"


@pytest.mark.parametrize("name", sorted({each.stem for each in CASES.iterdir()} - {"lib"}))
def test_a_case(name, tmp_path):
    assert differences(CASES / f"{name}.sh", tmp_path) == []


@pytest.mark.parametrize("seed", [3, 8])
def test_a_random_stack(seed, tmp_path):
    assert differences(written(tmp_path, random_stacks.case(seed)), tmp_path) == []


@pytest.mark.parametrize("name", ["aliases", "licensed"])
def test_with_easybuild_4(name, tmp_path):
    eb = require(str(TOOLS / "easybuild-4/bin/eb"), "that .ci/run installs")
    assert differences(CASES / f"{name}.sh", tmp_path, eb) == []


@pytest.mark.parametrize("name", ["aliases", "reach"])
def test_with_environment_modules(name, tmp_path):
    require(str(TOOLS / "environment-modules/libexec/modulecmd.tcl"), "that .ci/run installs")
    variables = {
        "MODULESHOME": str(TOOLS / "environment-modules"),
        "EASYBUILD_MODULES_TOOL": "EnvironmentModules",
        "EASYBUILD_MODULE_SYNTAX": "Tcl",
    }
    assert differences(CASES / f"{name}.sh", tmp_path, LMOD_CMD="", **variables) == []


def test_the_comparison_notices_a_difference(tmp_path):
    case = written(tmp_path, "change() { software a-1 '$ date +%N >now'; list a-1; }")

    (line,) = differences(case, tmp_path)

    assert line.startswith("apps/software/a/1/now: eb has")
