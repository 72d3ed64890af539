"""Valid files, and what they mean."""

import codecs
import re
from pathlib import Path

import pytest

from tests.support.paths import PROJECT
from tools.common.errors import BotError
from tools.config.load import check_config, load_config
from tools.config.repos import read_repositories
from tools.config.sections import ChatLevel, NodeType

TOP = PROJECT


def sample(name):
    path = TOP.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs {path}")
    return check_config(path)


def test_five_keys_are_enough(load):
    config = load()
    assert config.build_permission == ("alice", "bob")
    assert config.deploycfg.deploy_permission == ()
    assert config.default_targets == ("zen4",)
    assert config.state_dir == Path("/jobs/.state")
    assert read_repositories(config).built_on(config.node_types["zen4"]) == ["default"]


def test_an_empty_list_is_nobody_and_another_empty_value_the_default(load):
    config = load(buildenv="build_permission =\ndefault_targets =\nsubmit_command =")
    assert config.build_permission == config.default_targets == ()
    assert config.buildenv.submit_command == ("sbatch",)


@pytest.mark.parametrize(("written", "seconds"), [("", 60), ("0", 60), ("-5", 60), ("45 s", 45)])
def test_poll_interval(load, written, seconds):
    assert load(job_manager=f"poll_interval = {written}").job_manager.poll_interval == seconds


def test_a_site_of_0_9():
    checked = sample("site-app.cfg")
    config = checked.config
    assert checked.errors == checked.warnings == []
    assert config.bot_control.command_permission[-2:] == ("fcc-dmitri", "fcc-guest")
    assert config.buildenv.https_proxy == config.buildenv.http_proxy != ""
    assert config.buildenv.local_tmp == "/localscratch/$USER/${SLURM_JOB_ID}/stack"
    assert 'slurm-%j.out --comment="stack build #bot"' in config.buildenv.slurm_params
    assert config.begin_delay_s == 112
    assert config.job_manager.scontrol_command[1] == "--clusters=%(cluster)s"
    assert list(config.node_types)[:3] == ["cpu_generic", "rome-ib", "genoa"]
    assert config.default_targets == ()
    prefix = config.deploycfg.artefact_prefix["fjordvik-2025.06-compat"]
    assert prefix == "tarballs/${legacy_aws_path}"
    assert "@{upstream}" in config.download_pr_comments.git_apply_tip


def test_a_site_of_0_8():
    checked = sample("site-app-legacy.cfg")
    config = checked.config
    assert config.is_legacy
    assert len(config.default_targets) == 5
    assert config.deploycfg.bucket_name == "stack-staging"
    assert config.node_types["linux/x86_64/amd/zen2"].repo_targets[1] == "EESSI-pilot"
    assert ["linux/aarch64/generic" in each.text for each in checked.warnings] == [True]


def test_the_0_8_format(load):
    config = load(
        architecturetargets='node_type_map =\narch_target_map = {"linux/x86_64/generic": "-p a"}',
        repo_targets='repo_target_map = {"linux/x86_64/generic": ["r"]}',
    )
    node = NodeType(cpu_subdir="x86_64/generic", slurm_params="-p a", repo_targets=("r",))
    assert config.node_types == {"linux/x86_64/generic": node}


def test_the_keys_of_0_10_to_0_13(write):
    checked = check_config(
        write(
            github="api_timeout = 10",
            git="hosting_platform = github",
            gitlab="api_timeout = 10\nbot_name =\ninstance_url =",
            buildenv="cancel_command = /bin/scancel -M a\nallowed_job_env_vars = []\n"
            'allowed_submit_args = [{"value": "--mem=\\\\d+G"}]',
            submitted_job_comments="commit_sha = At `{commit_sha}`",
            download_pr_comments="make_dirs_failure = No {room}\nmake_dirs_tip = Wait",
        )
    )
    assert checked.errors == checked.warnings == []
    site = checked.config.buildenv
    assert site.cancel_command == ("/bin/scancel", "-M", "a")
    assert site.allowed_job_env_vars == ()
    assert site.allowed_submit_args[0].value == r"--mem=\d+G"


def test_the_instance_is_named_in_bot_control_or_as_before(load):
    on_gitlab = {"git": "hosting_platform = GitLab", "github": "app_name = old"}
    server = "instance_url = https://gitlab.example.org/"
    assert load().instance_name == "eessi-bot"
    assert load(**on_gitlab, gitlab=server).instance_name == "old"
    on_gitlab["gitlab"] = f"{server}\nbot_name = theirs"
    assert load(**on_gitlab).instance_name == "theirs"
    config = load(**on_gitlab, bot_control="instance_name = ours")
    assert (config.instance_name, config.profiling.plots) == ("ours", "image")


def test_what_was_written_for_a_shell(load, monkeypatch):
    monkeypatch.setenv("TOOLS", "/opt")
    config = load(
        buildenv="submit_command = '$TOOLS/my sbatch' --comment='a|b'\n"
        "cancel_command = SLURM_CONF=/etc/b.conf scancel",
        deploycfg="endpoint_url = 'https://s3.example'\nmetadata_prefix = a/'${x}'\n"
        'signing = {"r": {"script": "s", "key": "k", "container_runtime": ""}}',
    )
    assert config.buildenv.submit_command == ("/opt/my sbatch", "--comment=a|b")
    assert config.buildenv.cancel_command == ("env", "SLURM_CONF=/etc/b.conf", "scancel")
    assert config.deploycfg.endpoint_url == "https://s3.example"
    assert config.deploycfg.metadata_prefix == "a/${x}"
    assert config.deploycfg.signing["r"].key == config.directory / "k"
    assert config.deploycfg.signing["r"].container_runtime == ()


def test_a_template_keeps_its_lines_even_those_that_look_like_a_section(write):
    lines = "command_response_fmt =\n  [github](url) 100%%\n\n  {app_name}\nChatLevel: Chatty"
    checked = check_config(write(bot_control=lines))
    assert checked.warnings == []
    assert checked.config.bot_control.command_response_fmt == "[github](url) 100%\n\n{app_name}"
    assert checked.config.bot_control.chatlevel == ChatLevel.CHATTY


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("latin-1"),
        lambda text: text.replace("[buildenv]", "[ BuildEnv ]").encode(),
    ],
)
def test_how_a_file_was_saved_makes_no_difference(write, save):
    path = write(running_job_comments="running_job = kjører")
    expected = load_config(path)
    path.write_bytes(save(path.read_text()))
    assert load_config(path) == expected


def test_repos_cfg(load, tmp_path):
    config = load(repo_targets="repos_cfg_dir = .")
    path = tmp_path / "repos.cfg"
    path.write_text("[DEFAULT]\nrepo_name = n\n[Site]\nrepo_version = 1\ncontainer = a%%20\n[half]")
    repositories = read_repositories(config)
    node = NodeType(cpu_subdir="a", repo_targets=("site", "gone", "EESSI", "site"))
    assert repositories.built_on(node) == ["site", "EESSI"]
    assert repositories.settings("site") == {
        "container": "a%20",
        "repo_name": "n",
        "repo_version": "1",
    }
    with pytest.raises(BotError, match="lacks `container`, `repo_version`"):
        repositories.settings("half")
    path.write_text("[site]\ncontainer = a%20")
    with pytest.raises(BotError, match=r"repos.cfg:2: `container` holds a single `%`"):
        read_repositories(config)


def test_the_example_loads_also_with_every_key_switched_on(tmp_path):
    example = TOP / "app.cfg.example"
    assert check_config(example).errors == check_config(example).warnings == []
    path = tmp_path / "app.cfg"
    path.write_text(re.sub(r"(?m)^#(?=\w+ =)", "", example.read_text()))
    checked = check_config(path)
    assert checked.config.deploycfg.deploy_permission == ("alice",)
    assert [each.text for each in checked.warnings] == [
        "node type `zen4` has no `repo_targets` and is never used"
    ]
