import pytest

from tests.support.github import GitHub
from tests.support.site import Site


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
