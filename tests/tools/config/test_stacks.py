"""Code for one CPU or accelerator never lands in another's stack."""

import json

import pytest

from tools.common.errors import BotError
from tools.config.load import check_config, load_config
from tools.config.stacks import sharing_stack
from tools.model import Target

ZEN4 = {"cpu_subdir": "x86_64/amd/zen4", "repo_targets": ["a"]}
ICELAKE = {"cpu_subdir": "x86_64/intel/icelake", "repo_targets": ["a"]}
GRACE = {"cpu_subdir": "aarch64/nvidia/grace"}
GPU = ZEN4 | {"accel": "nvidia/cc90"}
GENERIC = "/apps\noptions = --optarch=GENERIC"
REPOS = {"repo_targets": "repos_cfg_dir = /repos"}


def site(installpath, other):
    nodes = json.dumps({"zen4": ZEN4 | {"accel": "nvidia/cc80"}, "other": other})
    return {
        "architecturetargets": f"node_type_map = {nodes}",
        "easybuild": f"installpath = {installpath}",
    }


@pytest.mark.parametrize(
    ("installpath", "other"),
    [("/apps", ICELAKE), ("/apps/{repo_id}", ICELAKE), ("/apps/{arch}", GPU), (GENERIC, GRACE)],
)
def test_different_nodes_in_one_stack_are_an_error(write, installpath, other):
    path = write(**site(installpath, other))

    (error,) = check_config(path).errors

    assert path.read_text().splitlines()[error.line - 1].startswith("installpath")
    assert "`zen4` and `other` have different CPUs or accelerators" in error.text
    with pytest.raises(BotError, match="has errors"):
        load_config(path)


@pytest.mark.parametrize(
    ("installpath", "other", "more"),
    [
        ("", ICELAKE, {}),
        ("/apps/{arch}", ICELAKE, {}),
        ("/apps/{arch}/{accelerator}", GPU, {}),
        ("/apps/{arch}", ZEN4, {}),
        ("/apps", ZEN4 | {"slurm_params": "-p large", "accel": "None"}, {}),
        (GENERIC, ICELAKE, {}),
        ("/apps", ICELAKE, {"buildenv": "build_job_script = /own.slurm"}),
        ("/apps/{repo_id}", ICELAKE | {"repo_targets": ["b"]}, REPOS),
        ("/apps", GRACE, REPOS),
    ],
)
def test_these_mix_nothing(write, installpath, other, more):
    assert check_config(write(**site(installpath, other), **more)).errors == []


@pytest.mark.parametrize(
    ("installpath", "arch", "accelerator", "sharing"),
    [
        ("/apps", "x86_64/amd/zen4", "", []),
        ("/apps", "x86_64/generic", "", ["zen4"]),
        ("/apps/{arch}", "x86_64/generic", "", []),
        ("/apps/{arch}", "x86_64/amd/zen4", "nvidia/cc80", []),
        ("", "x86_64/amd/zen4", "nvidia/cc80", []),
    ],
)
def test_a_cross_build_may_reach_a_nodes_stack(load, installpath, arch, accelerator, sharing):
    config = load(easybuild=f"installpath = {installpath}")

    assert sharing_stack(config, Target("zen4", "default", arch, accelerator)) == sharing
