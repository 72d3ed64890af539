import pytest

from eessi_bot.web.dashboard.access import Access
from eessi_bot.web.dashboard.app import create_app
from tools.config.load import ConfigFile
from tools.model import Build, JobRef, JobState, PullRef, Report, Source, Target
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

    def add(self, *, pr=7, repo="centre/stack", node="zen4", branch="main", **fields):
        job_id = str(next(self._jobs))
        directory = self.directory / job_id
        directory.mkdir()
        usual = {"state": JobState.FINISHED, "report": Report("SUCCESS")}
        usual["job"] = JobRef(job_id, directory)
        build = Build(
            PullRef(repo, pr),
            "alice",
            Target(node, "default", "x86_64/generic"),
            directory,
            Source("a" * 40, "b" * 40, branch, "c" * 40, ""),
            **usual | fields,
        )
        self.store.builds.add(build)
        return build

    def text(self, path):
        response = self.client.get(path)
        assert response.status_code == 200
        return response.text


@pytest.fixture
def dashboard(tmp_path):
    return Dashboard(tmp_path)
