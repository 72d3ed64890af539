"""What `doctor` and `init` say about a repository, the site's real `eb` and the stack."""

import json

import pytest

from tasks.admin.doctor import builder, repository, stack
from tasks.admin.doctor.branch import default_branch
from tests.support.repo import Repo
from tests.support.site import BIN
from tools.config.load import load_config
from tools.forge.checks import GitAccess

EASYBLOCK = "from easybuild.framework.easyblock import EasyBlock\nclass EB_A(EasyBlock): 1 / 0\n"
HOOKS = "raise SystemExit\ndef parse_hook(ec): pass\n"
# Shared, so that `eb` starts once for each distinct command.
EB = builder.SiteEb()


@pytest.fixture
def configured(tmp_path, monkeypatch):
    monkeypatch.setenv("EASYBUILD_PREFIX", str(tmp_path / "prefix"))

    def configured(easybuild="", **nodes):
        node_types = {
            name: {"cpu_subdir": f"x86_64/{name}", "easybuild": own}
            for name, own in (nodes or {"a": {}}).items()
        }
        (tmp_path / "app.cfg").write_text(
            "[github]\napp_id = 1\nprivate_key = key\n[bot_control]\ncommand_permission = a\n"
            "[buildenv]\njobs_base_dir = jobs\n[deploycfg]\ndeploy_permission = a\n"
            f"[architecturetargets]\nnode_type_map = {json.dumps(node_types)}\n"
            f"[easybuild]\ncommand = {BIN / 'eb'}\n{easybuild}\n"
        )
        return load_config(tmp_path / "app.cfg")

    return configured


@pytest.fixture
def remote(tmp_path):
    def remote(files):
        repo = Repo(tmp_path / "repo")
        if files:
            repo.commit(files)
        return GitAccess("o/r", repo.path.as_uri(), "")

    return remote


def by_check(findings):
    return {e.check.replace(" o/r", ""): f"{e.status}: {e.found} {e.mend}" for e in findings}


def looked_at(config, remote):
    return by_check(repository.findings(config, EB, [remote]))


def clear_settings(config, remote):
    with default_branch(remote, ()) as branch:
        return repository.Repository(remote.name, branch).clear_settings(config, EB)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, "warning: Its default branch has no easyconfig"),
        ({"__archive__/A-1.eb": ""}, "warning: Its default branch has no easyconfig"),
        ({"bot/build.sh": "", "hooks.py": HOOKS}, "ok: It is built by its own `bot/build.sh`."),
        ({"a/A/A-1.eb": "", "b/B/B-1.eb": "", "x/C-1.eb": ""}, "3 easyconfigs in `.`, `x`"),
    ],
)
def test_what_is_built_from(configured, remote, files, expected):
    config, repo = configured(), remote(files)
    said = looked_at(config, repo)
    assert list(said) == ["builds"] and expected in said["builds"]
    assert clear_settings(config, repo) == {}


def test_a_repository_that_cannot_be_fetched(configured, tmp_path):
    said = looked_at(configured(), GitAccess("o/r", (tmp_path / "gone").as_uri(), ""))
    assert said["builds"].startswith("failed: `git clone` failed.")


def test_each_fault_of_the_easystacks(configured, remote, tmp_path):
    (tmp_path / "second/u/Up").mkdir(parents=True)
    (tmp_path / "second/u/Up/Up-1.eb").touch()
    entries = [
        *("Own-1.eb", "Up-1.eb", "Lost-1.eb"),
        {"New-1.eb": {"options": {"from-pr": 1}}},
        {"Up-1.eb": {"options": {"installpath": "/x"}}},
    ]
    files = {
        "easystacks/good.yml": json.dumps({"easyconfigs": entries, "robot": True}),
        "easystacks/broken.yml": "easyconfigs: A.eb\n",
        "easyconfigs/Own-1.eb": "",
    }
    config = configured(f"robot_paths = easyconfigs:easyconfgs:{tmp_path}/second")

    said = looked_at(config, remote(files))

    expected = {
        "builds": f"2 easystacks with 4 entries, and the robot paths `easyconfigs`, `{tmp_path}/se",
        "robot paths": "has no directory `easyconfgs`",
        "entries": "can see has `Lost-1.eb`.",
        "easystacks": "easystacks/broken.yml:1: `easyconfigs` must be a list",
        "easystack keys": "ignores the top-level key `robot`",
        "entry options": "the option `installpath` is refused",
    }
    assert list(said) == list(expected)
    for check, words in expected.items():
        assert words in said[check]


def test_the_lines_that_it_gives_are_enough(configured, remote):
    files = {"stack.yml": "easyconfigs: [A-1.eb]", "easybuild/easyconfigs/a/A/A-1.eb": ""}
    files |= {"easyconfigs/B-1.eb": "", "my blocks/a.py": EASYBLOCK, "hooks.py": HOOKS}
    files |= {"tests/blocks.py": EASYBLOCK, "scripts/git.py": "def commit_hook(): pass\n"}
    config, repo = configured(), remote(files)
    keys = {
        "robot_paths": "easyconfigs:easybuild/easyconfigs",
        "options": "'--include-easyblocks=my blocks/*.py' --hooks=hooks.py",
    }

    said = looked_at(config, repo)

    assert f"`robot_paths = {keys['robot_paths']}`" in said["trees"]
    assert f"`options = {keys['options']}`" in said["easyblocks and hooks"]
    assert clear_settings(config, repo) == keys
    pasted = configured("\n".join(f"{key} = {value}" for key, value in keys.items()))
    assert list(looked_at(pasted, repo)) == ["builds"]


def test_overlays_and_two_hooks_files_are_left_to_the_admin(configured, remote):
    files = {"Golden/A-1.eb": "", "Golden/B-1.eb": "", "Over/a/A-1.eb": "", "Over/b/C-1.eb": ""}
    repo = remote(files | {"one.py": HOOKS, "two.py": HOOKS})

    said = looked_at(configured(), repo)

    assert "`robot_paths = Over/a:Golden`" in said["overlays"]
    assert "only one hooks file" in said["easyblocks and hooks"]
    assert clear_settings(configured(), repo) == {}

    site = "robot_paths = Golden\noptions = --hooks one.py"
    other = {"robot_paths": "Over/b:Golden", "options": "--hooks=three.py"}
    said = looked_at(configured(site, a={}, b=other, c={}), repo)
    assert list(said) == ["builds for a, c", "builds for b", "options for b"]
    assert "3 easyconfigs in `Over/b`, `Golden`" in said["builds for b"]
    assert said["options for b"].startswith("failed: `eb` will not start")


def test_code_that_an_entry_or_easybuild_itself_names(configured, remote, tmp_path, monkeypatch):
    entry = {"A-1.eb": {"options": {"include-easyblocks": "./blocks/a.py"}}}
    files = {"stack.yml": json.dumps({"easyconfigs": [entry]}), "easyconfigs/A-1.eb": ""}
    repo = remote(files | {"blocks/a.py": EASYBLOCK, "hooks.py": HOOKS})
    (tmp_path / "eb.cfg").write_text(f"[config]\nhooks = {tmp_path}/repo/hooks.py\n")

    said = looked_at(configured(f"options = --configfiles={tmp_path}/eb.cfg"), repo)

    assert list(said) == ["builds"]


def test_each_target_s_easybuild_is_tried(configured, tmp_path, monkeypatch):
    # EasyBuild offers a Git repository only where it can import GitPython.
    (tmp_path / "git.py").write_text("class GitCommandError(Exception): pass\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    options = "--package --repository=GitRepository --modules-tool=EnvironmentModulesTcl"
    options += f" --sourcepath={tmp_path}/app.cfg/sources:/other --include-easyblocks=b/*.py"
    config = configured(
        a={"options": f"--repositorypath={tmp_path}/app.cfg/archive"},
        b={"options": f"{options} --module-syntax=Tcl"},
        c={"command": "/nowhere/eb"},
    )

    said = by_check(builder.findings(config, EB))

    assert said.pop("EasyBuild for a, b").startswith("ok")
    assert "--disable-package" in said.pop("EasyBuild package for b")
    assert "--repository=FileRepository" in said.pop("EasyBuild repository for b")
    assert "use EnvironmentModulesTcl, which is not found" in said.pop("modules tool for b")
    assert f"downloads in `{tmp_path}/app.cfg/sources`" in said.pop("sourcepath for b")
    assert "`/nowhere/eb --version` fails" in said.pop("EasyBuild for c")
    assert "can't make its archive" in said.pop("repositorypath for a")
    assert said == {}


def test_the_stack_and_what_follows_the_label(configured, tmp_path):
    def said(keys):
        return by_check(stack.findings(configured(keys)))

    assert "set `install = false`" in said("installpath = app.cfg/x")["installpath"]
    unmounted = said("installpath = cvmfs\ninstall = false")
    assert unmounted["installpath"].startswith(f"warning: `{tmp_path}/cvmfs` does not exist")
    assert "nothing takes it" in unmounted["tarball"]
    assert said(f"installpath = {tmp_path}\ninstall = false\nafter_install = true {{tarball}}") == {
        "installpath": f"ok: `{tmp_path}` can be read. ",
        "after_install": "ok: Found `true`. Nothing was run. ",
    }
    lost = said("after_install = ./{arch}.sh")["after_install"]
    assert lost.startswith(f"failed: There is no program `{tmp_path}/x86_64/a.sh`")
