import pytest

from tests.support.github import GitHub
from tests.support.services import LMOD, require
from tests.support.site import Site, node_types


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
