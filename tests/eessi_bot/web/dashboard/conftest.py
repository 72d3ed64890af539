import pytest

from eessi_bot.web.dashboard.access import Access
from eessi_bot.web.dashboard.app import create_app
from tests.support.records import add_build
from tools.config.load import ConfigFile
from tools.model import Change, FinalReport, JobRef, PullRef, Source, Target
from tools.store.store import Store

_CONFIG = """[github]
app_id = 1
private_key = unused.pem
[bot_control]
command_permission = alice
[buildenv]
jobs_base_dir = jobs
[architecturetargets]
node_type_map = {"zen4": {"cpu_subdir": "x86_64/amd/zen4"}}
"""


class Dashboard:
    """A store that a test fills, and the app that shows it."""

    def __init__(self, directory):
        self.directory, self.config_path = directory, directory / "app.cfg"
        self.config_path.write_text(_CONFIG)
        self.config = ConfigFile(self.config_path)
        self.store = Store(self.config().state_dir)
        self.app = create_app(self.config, self.store.directory)
        self.client = self.app.test_client()
        self.token = Access(self.store.directory).token()
        self.client.get(f"/?token={self.token}")
        self._jobs = iter(range(1001, 9999))

    def add(
        self, *, pr=7, repo="centre/stack", node="zen4", branch="main", easyconfigs=(), **named
    ):
        """The build's job, which has succeeded unless `named` says otherwise."""
        usual = {
            "ref": JobRef(str(next(self._jobs)), self.directory),
            "report": FinalReport("SUCCESS"),
        }
        job = add_build(
            *(self.store, self.directory, PullRef(repo, pr)),
            Target(node, "default", "x86_64/generic"),
            Source("a" * 40, "b" * 40, branch, "c" * 40, ""),
            change=Change(tuple(easyconfigs)),
            **usual | named,
        )
        job.directory.mkdir(parents=True)
        return job

    def text(self, path):
        response = self.client.get(path)
        assert response.status_code == 200
        return response.text


@pytest.fixture
def dashboard(tmp_path):
    return Dashboard(tmp_path)
