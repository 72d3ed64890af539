"""Each mistake is named in plain words, at its line."""

import pytest

from tests.support.site import eessi_bot
from tools.common.errors import BotError
from tools.config.load import check_config

NODES = "architecturetargets"


def nodes(entry):
    return (
        'node_type_map = {\n  "a": {"cpu_subdir": "x", "slurm_params": ""},\n\n  # next\n'
        f'  "b": {{\n    {entry}\n  }}}}'
    )


def own(key):
    return nodes(f'"cpu_subdir": "y", "easybuild": {{{key}}}')


def only(problems, path):
    (problem,) = problems
    return path.read_text().splitlines()[problem.line - 1], problem.text


@pytest.mark.parametrize(
    ("section", "lines", "at", "words"),
    [
        ("github", "app_id = my app", "app_id", "should be the number on the App's settings"),
        ("github", "app_id =", "app_id", "needs a value"),
        ("github", "api_url = host", "api_url", "should be an `https://` address, not `host`"),
        ("github", "app_name = a\nAPP_NAME = b", "APP_NAME", "already set on line 4"),
        ("github", "just words", "just words", "not `key = value`"),
        ("git", "hosting_platform = svn", "hosting", "`github`, `gitea` or `gitlab`"),
        ("gitlab", "instance_url = https://h/a/b/-/tree", "instance_url", "only the server's"),
        ("event_handler", "repositories = a/../b", "repositories", "like `owner/name`"),
        ("bot_control", "chatlevel = loud", "chatlevel", "`basic` or `chatty`"),
        ("buildenv", 'jobs_base_dir = "/a"', "jobs_base", "without quotes"),
        ("buildenv", "jobs_base_dir = $NOT_SET/a", "jobs_base", "`NOT_SET` is not set"),
        ("buildenv", "clone_depth = 1 # few", "clone", "whole number, not `1 # few`; a comment"),
        ("buildenv", "cancel_on_push = maybe", "cancel", "`true` or `false`, not `maybe`"),
        ("buildenv", "job_name = ab", "job_name", "at least 3 characters"),
        ("buildenv", "slurm_params = -o %j", "slurm", "write `%%`"),
        ("buildenv", "slurm_params = -p 'a", "slurm", "left open"),
        ("buildenv", "submit_command = a && sbatch", "submit", "`&&` needs a shell"),
        ("buildenv", "default_targets = zen5", "default", "not a node type; there are zen4"),
        ("buildenv", 'allowed_exportvars = "A=1"', "allowed", "should be a list"),
        ("buildenv", "allowed_exportvars = ['A=1']", "allowed", "plain double quotes"),
        ("buildenv", 'allowed_submit_args = [{"value": "("}]', "allowed", "item 1 > value: `(`"),
        ("deploycfg", 'signing = {"r": {"script": "s"}}', "signing", "r > key: is missing"),
        ("deploycfg", 'bucket_name = {"r": 1}', "bucket", "for `r` should be text"),
        ("deploycfg", "upload_policy = new", "upload", "`once` or `none`, not `new`"),
        ("running_job_comments", "running_job = {id}", "{id}", "there are `{job_id}`"),
        ("running_job_comments", "running_job = {job_id:{x}}", "running", "format is not valid"),
        (NODES, nodes('"cpu_subdir": "../x"'), "../x", "b > cpu_subdir: should be like"),
        (NODES, nodes('"os": "linux"'), '"b"', "b > cpu_subdir: is missing"),
        (NODES, nodes('"cpu_subdir": "y" "os": "l"'), '"y"', "a comma or a closing bracket"),
        (NODES, nodes('"cpu_subdir": "y", "slurm_params": "gpu"'), "gpu", "`gpu` is not an option"),
        (NODES, nodes('"cpu_subdir": "%j"'), "node_type_map", "write `%%`"),
        (NODES, 'node_type_map = {"a": {"cpu_subdir": "y"},}', "node_type_map", "no comma may"),
        (NODES, own('"installpath": ""'), "installpath", "easybuild > installpath: is empty"),
        (NODES, own('"installpath": "/{cpu}"'), "installpath", "can use only `{arch}`, "),
        (NODES, own('"command": ""'), "command", "easybuild > command: is empty"),
        (NODES, own('"options": ["parallel=3"]'), "options", "should be options of `eb`"),
        (NODES, own('"robot_paths": "a,b"'), "robot_paths", "needs a colon"),
        (NODES, own('"robot_paths": "a:../b"'), "robot_paths", "or inside the checkout"),
        ("easybuild", "robot_paths = a\n  b", "robot_paths", "needs a colon"),
        ("easybuild", "after_install = a {modules}", "after_install", "and `{tarball}`"),
        ("easybuild", "after_install = a && b", "after_install", "`&&` needs a shell"),
        ("easybuild", "sync_on_merge = always", "sync_on_merge", "`true` or `false`"),
        (NODES, "node_type_map = {", "node_type_map", "ends too soon"),
        (NODES, "node_type_map = {}", NODES, "at least one node type"),
        (NODES, 'arch_target_map = {"linux/a": ""}', NODES, "keep one of the two"),
    ],
)
def test_errors(write, section, lines, at, words):
    path = write(**{section: lines})
    checked = check_config(path)
    line, text = only(checked.errors, path)
    assert checked.config is None
    assert at in line
    assert words in text


@pytest.mark.parametrize(
    ("section", "lines", "at", "words"),
    [
        ("buildenv", "job_nme = abc", "job_nme", "did you mean `job_name`?"),
        ("buildenv", "chatlevel = basic", "chatlevel", "belongs in [bot_control]"),
        ("buildenv", "slurm_params = -A $PROJECT", "-A", "`$PROJECT` is passed on as written"),
        ("easybuild", "after_install = a $B", "after_install", "`$B` is passed on as written"),
        ("profilng", "mode = off", "profilng", "did you mean `profiling`?"),
        ("buildenv", "build_permission = a # b", "build_p", "a comment needs a line of its own"),
        ("buildenv", "build_permission = @a", "build_p", "`@a` can't be a login"),
        ("buildenv", "load_modules = a\n  job_name = abc", "job_name", "`job_name` is indented"),
        (NODES, own('"robot-paths": "a"'), "robot-paths", "did you mean `robot_paths`?"),
        (NODES, nodes('"cpu_subdir": "y", "acel": "g"'), "acel", "did you mean `accel`?"),
        (NODES, nodes('"cpu_subdir": "y"').replace('"b"', '"a"'), '"a"', "is repeated"),
    ],
)
def test_warnings(write, section, lines, at, words):
    path = write(**{section: lines})
    checked = check_config(path)
    line, text = only(checked.warnings, path)
    assert checked.config is not None
    assert at in line
    assert words in text


def test_files_that_are_no_configuration(tmp_path):
    path = tmp_path / "app.cfg"
    with pytest.raises(BotError, match="eessi-bot init"):
        check_config(path)
    with pytest.raises(BotError, match="Is a directory"):
        check_config(tmp_path)
    path.write_bytes(b"\x7fELF\0")
    with pytest.raises(BotError, match="not a text file"):
        check_config(path)
    path.write_text("")
    assert len(check_config(path).errors) == 5


def test_check_config_lists_everything_at_once(write):
    path = write(github="app_id =\napp_nam = x", buildenv="default_targets = a\nclone_depth = -1")
    done = eessi_bot("check-config", cwd=path.parent)
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        "app.cfg:3: error: [github] app_id: this key needs a value",
        "app.cfg:4: warning: [github] `app_nam` is unknown and ignored; did you mean `app_name`?",
        "app.cfg:10: error: [buildenv] default_targets: `a` is not a node type; there are zen4",
        "app.cfg:11: error: [buildenv] clone_depth: should be greater than or equal to 0, not `-1`",
        "app.cfg can't be used: 3 errors, 1 warning.",
    ]


def test_check_config_only_warns_of_a_variable_that_this_machine_lacks(write):
    done = eessi_bot("check-config", "--config", write(buildenv="jobs_base_dir = $NOT_SET/jobs"))
    assert done.returncode == 0
    assert "warning: [buildenv] jobs_base_dir: the variable `NOT_SET` is not set" in done.stderr
    assert "is valid" in done.stdout
