"""What keeps a new forge from being forgotten somewhere."""

import ast
import os
import re
from pathlib import Path
from typing import get_args

import pytest

from tasks.admin.init import platform_for
from tasks.site.confinement import secret_paths
from tests.support.paths import PROJECT
from tools.common.environment import ForgeSecret, job_environment, take_forge_secrets
from tools.common.errors import BotError
from tools.config.model import FORGES, Config
from tools.config.sections import Git
from tools.forge.connect import PLATFORMS
from tools.model import PullRef

NAMES = "|".join(PLATFORMS)
SITE = {
    "buildenv": {"jobs_base_dir": "/jobs"},
    "architecturetargets": {"node_type_map": {"zen4": {"cpu_subdir": "zen4"}}},
}


def sources(*folders):
    return (path for folder in folders for path in sorted((PROJECT / folder).rglob("*.py")))


def names_a_forge(node):
    """Its name as a value, its section of app.cfg, its package, or a test of which it is."""
    if isinstance(node, ast.Compare | ast.Match):
        return "hosting_platform" in ast.unparse(node)
    if isinstance(node, ast.Import | ast.ImportFrom):
        return re.search(rf"tools\.forge\b.*\b({NAMES})\b", ast.unparse(node))
    word = node.value if isinstance(node, ast.Constant) else getattr(node, "attr", None)
    return isinstance(word, str) and word.lower() in PLATFORMS


def test_only_the_forges_and_their_sections_know_a_forge_by_name():
    allowed = "tools/forge/", "tools/config/sections.py", "tools/config/model.py"
    found = [
        f"{path}:{node.lineno}"
        for path in sources("eessi_bot", "tasks", "tools")
        if not str(path.relative_to(PROJECT)).startswith(allowed)
        if re.search(f"(?i){NAMES}|hosting_platform", text := path.read_text())
        for node in ast.walk(ast.parse(text))
        if names_a_forge(node)
    ]
    assert found == []
    assert {*PLATFORMS} == {*FORGES} == {*get_args(Git.model_fields["hosting_platform"].annotation)}


def test_a_forge_has_no_secret_that_a_job_would_inherit(monkeypatch):
    readers = [
        e for e in sources("tools/forge") if re.search(r"\b(environ|getenv)\b", e.read_text())
    ]
    assert readers == []
    for secret in ForgeSecret:
        monkeypatch.setenv(secret.value, "")
    assert job_environment().keys().isdisjoint(ForgeSecret)
    take_forge_secrets()
    assert os.environ.keys().isdisjoint(ForgeSecret)


@pytest.mark.parametrize("name", FORGES)
def test_every_file_in_a_forges_section_is_hidden_from_builds(name):
    fields = FORGES[name].model_fields
    files = {key: Path("/keys", key) for key in fields if "Path" in str(fields[key].annotation)}
    assert files and {*files.values()} <= {
        *secret_paths(Config.model_validate(SITE | {name: files}))
    }


@pytest.mark.parametrize(
    ("name", "keys", "url"),
    [
        ("github", {}, "https://github.com/a/b/pull/1#issuecomment-2"),
        ("gitea", {"url": "https://h/"}, "https://h/a/b/pulls/1#issuecomment-2"),
        (
            "gitlab",
            {"instance_url": "https://h/x/api/v4/"},
            "https://h/x/a/b/-/merge_requests/1#note_2",
        ),
    ],
)
def test_each_forge_has_its_own_links(name, keys, url):
    config = Config.model_validate(SITE | {name: keys})
    assert PLATFORMS[name].page_url(config, PullRef("a/b", 1), 2) == url


def test_the_flags_of_init_must_name_one_forge():
    assert platform_for(["--token-file", "--gitlab-url"]) == "gitlab"
    with pytest.raises(BotError, match="for different forges"):
        platform_for(["--gitea-url", "--gitlab-url"])
    with pytest.raises(BotError, match="GitLab takes `--gitlab-url`, `--token-file`"):
        platform_for(["--token-file"])
