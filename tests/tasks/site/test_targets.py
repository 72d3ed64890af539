import json

import pytest

from tasks.site.targets import native_command, requested_targets
from tools.comments.commands import find_commands, parse_arguments
from tools.config.model import Config

NODES = {
    "generic": {"cpu_subdir": "x86_64/generic", "repo_targets": ["2023", "2025", "no-section"]},
    "rome": {"cpu_subdir": "x86_64/amd/zen2", "repo_targets": ["2025", "EESSI"]},
    "genoa": {"cpu_subdir": "x86_64/amd/zen4", "repo_targets": ["2025"]},
    "hopper": {"cpu_subdir": "x86_64/amd/zen4", "accel": "nvidia/cc90", "repo_targets": ["2025"]},
    "old": {"cpu_subdir": "x86_64/intel/skylake", "accel": "None", "repo_targets": ["2023"]},
    "unused": {"cpu_subdir": "x86_64/amd/zen4"},
}


@pytest.fixture
def configured(tmp_path):
    (tmp_path / "repos.cfg").write_text("[2023]\n[2025]\n")

    def config(targets, default_targets=None, **repo_targets):
        return Config.model_validate(
            {
                "buildenv": {"jobs_base_dir": tmp_path, "default_targets": default_targets},
                "architecturetargets": {key: json.dumps(value) for key, value in targets.items()},
                "repo_targets": {"repos_cfg_dir": tmp_path, **repo_targets},
            }
        )

    return config


def targets(config, text):
    (line,) = find_commands(text if text.startswith("bot:") else f"bot: build {text}")
    return requested_targets(config, parse_arguments(line))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("for:arch=x86_64/generic", "generic x86_64/generic/2023, generic x86_64/generic/2025"),
        ("for:arch=x86_64/amd/zen4", "genoa x86_64/amd/zen4/2025"),
        ("for:arch=x86_64/amd/zen4,accel=nvidia/cc90", "hopper x86_64/amd/zen4/nvidia/cc90/2025"),
        ("on:arch=zen2 for:arch=x,accel=nvidia/cc80 repo:2025", "rome x/nvidia/cc80/2025"),
        ("on:arch=amd-zen[2-4] for:arch=x repo:^2", "rome x/2025, genoa x/2025"),
        ("on:arch=x86 for:arch=x arch:amd arch:2$", "rome x/2025, rome x/EESSI"),
        ("on:arch=zen4 for:arch=x accel:nvidia=cc90", "hopper x/2025"),
        ("for:arch=x86_64/intel/skylake", ""),
        ("on:arch=skylake,accel=None for:arch=x", "old x/2023"),
        ("for:arch=x86_64/amd/zen2,accel=nvidia/cc80", ""),
        ("", "hopper x86_64/amd/zen4/nvidia/cc90/2025, old x86_64/intel/skylake/2023"),
        ("repo:2023", "old x86_64/intel/skylake/2023"),
    ],
)
def test_one_target_for_each_matching_node_type_and_repository(configured, text, expected):
    config = configured({"node_type_map": NODES}, default_targets="hopper old")

    assert ", ".join(f"{each.node_type} {each}" for each in targets(config, text)) == expected


def test_the_hook_gets_the_node_side_accelerator_as_typed(configured):
    config = configured({"node_type_map": NODES})

    assert targets(config, "on:arch=zen4,accel=cc9 for:arch=x")[0].accelerator_pattern == "cc9"
    assert targets(config, "on:arch=zen4 for:arch=x,accel=y")[0].accelerator_pattern is None


@pytest.mark.parametrize("name", ["generic", "genoa", "hopper", "old"])
def test_a_suggested_command_builds_on_its_node_type(configured, name):
    config = configured({"node_type_map": NODES})

    suggested = targets(config, native_command(config.node_types[name]))

    assert {target.node_type for target in suggested} == {name}


def test_the_old_format_searches_the_whole_key_and_copies_the_accelerator(configured):
    keys = ["linux/x86_64/generic", "linux/x86_64/amd/zen2", "linux/aarch64/generic"]
    config = configured(
        {"arch_target_map": dict.fromkeys(keys, "")},
        repo_target_map=json.dumps({key: ["2023"] for key in keys[:2]}),
    )

    assert list(map(str, targets(config, ""))) == ["x86_64/generic/2023", "x86_64/amd/zen2/2023"]
    assert list(map(str, targets(config, "arch:linux-x86_64-amd accel:nvidia/cc80"))) == [
        "x86_64/amd/zen2/nvidia/cc80/2023"
    ]


@pytest.mark.parametrize(
    ("wanted", "built", "meant"),
    [
        ("for:arch=x86_64/amd/zen", [], "`bot: build for:arch=x86_64/amd/zen4` or"),
        ("for:arch=x86_64-amd-zen4c", [], "`bot: build for:arch=x86_64/amd/zen4c`?"),
        ("for:arch=x86_64/amd/zen4,accel=nvidia/cc8", [], "zen4,accel=nvidia/cc80`?"),
        ("for:arch=x86_64/amd/zen4", ["zen4"], ""),
        ("for:arch=x86_64/amd/zen4,accel=nvidia/cc80", ["gpu"], ""),
        ("on:arch=zen4c for:arch=x86_64/amd/zen", ["zen4c"], ""),
    ],
)
def test_a_target_that_is_only_part_of_a_nodes_name_gets_no_job(bench, wanted, built, meant):
    nodes = {name: {"cpu_subdir": f"x86_64/amd/{name}"} for name in ("zen4", "zen4c")}
    nodes["gpu"] = nodes["zen4"] | {"accel": "nvidia/cc80"}
    bench.configure(architecturetargets={"node_type_map": nodes})
    bench.comment(f"bot: build {wanted}")
    bench.run(bench.inbox)

    assert [each.target.node_type for each in bench.builds] == built
    assert ["Did you mean" in each and meant in each for each in bench.comments] == [True] * (
        not built
    )
