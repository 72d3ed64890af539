from contextlib import ExitStack

import pytest

from tests.support.forge_sites import GitHubSite, GitLabSite
from tests.support.gitea import GiteaSite, Repo, gitea_server
from tests.support.github import GitHub
from tests.support.gitlab import GitLab
from tests.support.services import LMOD, require
from tests.support.site import SCRIPTED, Site, node_types


@pytest.fixture
def site(tmp_path, slurm, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", slurm.env["SLURM_CONF"])
    (tmp_path / "site").mkdir()
    with GitHub(tmp_path / "github") as github:
        site = Site(tmp_path / "site", github, slurm)
        yield site
        site.close()
        print(site.log[-20_000:])
    assert site.expects_traceback or "Traceback" not in site.log


@pytest.fixture
def live(site, tmp_path):
    """The stack of a site that is set up for the bot's own builder."""
    require(LMOD, "lmod")
    require("bwrap", "bubblewrap")
    site.configure(
        easybuild={"installpath": tmp_path / "live" / "{arch}", "max_jobs": 1},
        architecturetargets=node_types(zen4="-c 2 --mem=1G"),
        deploycfg={"deploy_permission": "maintainer"},
    )
    return tmp_path / "live" / "x86_64/amd/zen4"


@pytest.fixture(scope="session")
def gitea():
    """The tests that use it are in the xdist group `gitea`, so that it starts once."""
    with gitea_server() as server:
        yield server


@pytest.fixture
def site_on(request, slurm, tmp_path):
    """Makes a site on the forge with this name, with a private repository."""

    def make(forge, files=SCRIPTED):
        (directory := tmp_path / "site").mkdir()
        if forge == "gitea":
            server = request.getfixturevalue("gitea")
            repo = Repo(server, tmp_path.name, files, tmp_path / "work-tree")
            stack.callback(repo.api, "DELETE", "")
            site = GiteaSite(directory, repo, slurm)
        else:
            server, kind = {"github": (GitHub, GitHubSite), "gitlab": (GitLab, GitLabSite)}[forge]
            site = kind(directory, stack.enter_context(server(tmp_path / forge)), slurm, files)
        stack.callback(close, site)
        return site

    def close(site):
        site.close()
        print(site.log)
        assert "Traceback" not in site.log and site.token not in site.log

    with ExitStack() as stack:
        yield make
