"""What a job of the bot's own builder refuses, and what it gives EasyBuild."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import builder_job
from tests.support.builder_job import run_job, written
from tests.support.easystacks import package
from tests.support.paths import PROJECT
from tests.support.services import LMOD, require
from tools.builder import staged
from tools.common.bundled import JOB_SCRIPTS


@pytest.fixture(autouse=True)
def _programs():
    require(LMOD, "lmod")
    require("bwrap", "bubblewrap")


def test_one_upstream_easyconfig_of_each_easyblock_gets_through_the_first_job(tmp_path):
    require(str(builder_job.COLLECTION.parents[2] / "easybuild-4/bin/eb"), "that .ci/run installs")
    paths = builder_job.one_for_each_easyblock()

    build = builder_job.survey_upstream(tmp_path, paths)

    assert len(build.installations) >= len(paths) > 200
    assert builder_job.problems(build) == {}


def test_it_keeps_no_file_open_for_an_easyconfig(tmp_path):
    names = written(tmp_path, {k: v for n in range(60) for k, v in package(f"P{n}").items()})

    build = run_job(tmp_path, names, before=["prlimit", "--nofile=45"])

    assert [each.stage for each in build.installations] == ["waiting"] * 60


def test_a_write_that_cannot_be_its_own_fails_the_build_and_is_named(tmp_path):
    live = tmp_path / "live"
    for name in "Other", "Sibling":
        (live / "modules/all" / name).mkdir(parents=True)
        (live / "modules/all" / name / "0.9.lua").write_text("-- old\n")
    runs = {
        "Module": f"mkdir {live}/modules/all/Else && touch {live}/modules/all/Else/1.lua",
        "Sibling": f"echo >>{live}/modules/all/Sibling/0.9.lua",
        "Setuid": "touch %(installdir)s/su && chmod 4755 %(installdir)s/su",
        "Denied": f"echo >>{live}/modules/all/Other/0.9.lua",
    }
    files = {k: v for name, run in runs.items() for k, v in package(name, run=run).items()}

    build = run_job(tmp_path, written(tmp_path, files), builds=True)

    module, sibling, setuid, denied = build.installations
    assert module.cause.story.startswith(f"it changed `{live}/modules/all/Else/1.lua`")
    assert sibling.cause.story.startswith(f"it changed `{live}/modules/all/Sibling/0.9.lua`")
    assert setuid.cause.story.startswith(f"`{live}/software/Setuid/1.0/su` is setuid")
    assert denied.stage == "failed"
    assert "Other/0.9.lua: Read-only file system" in "".join(
        each.read_text() for each in tmp_path.glob("repo/_bot_logs/Denied*/**/out.txt")
    )
    assert not any(Path(each.directory).exists() for each in build.installations)
    assert [each.read_text() for each in live.rglob("*.lua")] == ["-- old\n"] * 2


@pytest.mark.parametrize(
    ("arch", "options", "expected"),
    [
        ("x86_64/generic nvidia/cc70+nvidia/cc80", "", ["GENERIC", ["7.0", "8.0"], None]),
        (
            "x86_64/generic amd/gfx90a",
            "--optarch=march=x86-64-v2",
            ["march=x86-64-v2", [], "gfx90a"],
        ),
    ],
)
def test_a_target_gets_code_for_that_target(tmp_path, arch, options, expected):
    """`mpirun` would start through Slurm if it saw the job's variables."""
    (tmp_path / "hooks.py").write_text(
        "import json, os\nfrom easybuild.tools.config import build_option as get\n"
        "def pre_configure_hook(self):\n"
        "    amd = ''.join(get('amdgcn_capabilities') or '') or None\n"
        "    found = [get('optarch'), list(get('cuda_compute_capabilities') or []), amd]\n"
        "    print('FOUND', json.dumps([found, [e for e in os.environ if 'SLURM' in e]]))\n"
    )
    options += f" --hooks={tmp_path}/hooks.py"

    run_job(tmp_path, written(tmp_path, package("App")), builds=True, arch=arch, options=options)

    said = (tmp_path / "job.out").read_text().partition("FOUND")[2].splitlines()[0]
    assert json.loads(said) == [expected, []]


@pytest.mark.parametrize(
    ("more", "settings", "said"),
    [
        ("group = 'no-such-group'", {}, "is not in such a group"),
        ("", {"arch": "x86_64/intel/haswell"}, "would get code for this node's own CPU"),
        ("", {"arch": "x86_64/generic", "options": "--optarch=Intel:xAVX"}, "also for GCC"),
        ("", {"options": "--configfiles=own.cfg"}, "outside the install path"),
    ],
)
def test_what_only_an_admin_can_change_is_refused_in_the_first_job(tmp_path, more, settings, said):
    names = written(tmp_path, package("App", more=more))
    written(tmp_path, {"own.cfg": f"[config]\ninstallpath-modules = {tmp_path}/else\n"})

    build = run_job(tmp_path, names, **settings)

    assert said in build.staging.cause.story
    assert "n admin has to" in build.staging.cause.story


@pytest.mark.slow_start
def test_an_easyconfig_that_never_finishes_parsing_is_refused(tmp_path):
    names = written(tmp_path, package("App", more="__import__('time').sleep(600)"))

    assert run_job(tmp_path, names).staging.cause.story.startswith(
        "`App-1.0.eb` was still being read after"
    )


@pytest.mark.parametrize(
    ("action", "said"),
    [
        ("os.system('chgrp games ' + self.installdir)", "tried to give files to another"),
        ("open(self.installdir + '/../../../installed.log', 'a')", "hooks or settings write there"),
    ],
)
def test_a_hook_of_the_site_that_cannot_work_here_is_for_the_admin(tmp_path, action, said):
    (tmp_path / "live").mkdir()
    (tmp_path / "hooks.py").write_text(f"import os\ndef post_module_hook(self):\n    {action}\n")
    names = written(tmp_path, package("App"))

    (app,) = run_job(
        tmp_path, names, builds=True, options=f"--hooks={tmp_path}/hooks.py"
    ).installations

    assert (app.stage, said in app.cause.story) == ("failed", True)


def test_an_alias_that_led_to_a_dependency_is_among_what_it_rests_on(tmp_path):
    modules = tmp_path / "live/modules/all"
    files = {"java/11.1.lua": "", "java/.modulerc.lua": 'module_version("java/11.1", "11")\n'}
    files |= {"Tool/1.0.lua": 'load("java/11")\nsetenv("EBROOTTOOL", "/usr")\n'}
    for name, text in files.items():
        (modules / name).parent.mkdir(parents=True, exist_ok=True)
        (modules / name).write_text(text)
    names = written(tmp_path, package("App", more="dependencies = [('Tool', '1.0')]"))

    (app,) = run_job(tmp_path, names, builds=True).installations

    assert set(staged.read(app).changes.rests_on) == {modules / name for name in files}


def test_a_digest_does_not_depend_on_how_python_decodes_names(tmp_path):
    (tmp_path / "größe").symlink_to("é")
    code = "import sys, copying, live; print(copying.copy(sys.argv[1]), live.state_of(sys.argv[1]))"
    env = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [sys.executable, "-B", "-c", code, tmp_path]

    said = subprocess.check_output(command, cwd=JOB_SCRIPTS / "builder", env=env, text=True)

    assert said.split() == [staged.copy(tmp_path), staged.state_of(tmp_path)]


def test_the_sites_easyblocks_and_configuration_belong_to_the_key(tmp_path):
    names = written(tmp_path, package("App"))
    block, settings = tmp_path / "bundle.py", tmp_path / "home/.config/easybuild/config.cfg"
    settings.parent.mkdir(parents=True)
    settings.write_text(f"[config]\ninclude-easyblocks = {block}\n")
    block.write_text(
        "from easybuild.framework.easyblock import EasyBlock\nclass Bundle(EasyBlock): pass\n"
    )
    keys = []
    for file, line in (block, ""), (block, ""), (block, "# new"), (settings, "[override]\nrpath=0"):
        file.write_text(file.read_text() + line)
        keys.append(run_job(tmp_path, names).installations[0].key)

    assert keys[0] == keys[1]
    assert len(set(keys)) == 3


def test_the_sites_easybuild_does_not_get_the_bots_python_from_path(tmp_path):
    old = Path(require(str(PROJECT / ".cache/easybuild-4/bin/eb"), "that .ci/run installs"))
    (packages,) = old.parents[1].glob("lib/python3*/site-packages")
    eb = shutil.copy(old, tmp_path)
    variables = f"PATH={builder_job.EB.parent}:/usr/bin:/bin", f"PYTHONPATH={packages}"
    names = written(
        tmp_path, package("A", more=f"assert __import__('sys').prefix != {sys.prefix!r}")
    )

    build = run_job(tmp_path, names, before=["env", "-u", "EB_PYTHON", *variables], command=eb)

    assert (build.staging.cause, [each.stage for each in build.installations]) == (
        None,
        ["waiting"],
    )
