import json
import time

import pytest

from eessi_bot.web.dashboard.access import Access
from eessi_bot.web.dashboard.app import create_app
from tasks.site.targets import native_target
from tests.support.records import add_build
from tools.config.load import ConfigFile
from tools.model import (
    BranchRef,
    Change,
    FinalReport,
    JobRef,
    LogEntry,
    PullRef,
    Source,
    StackRow,
    StackView,
    Target,
)
from tools.store.store import Store

_CONFIG = """[github]
app_id = 1
private_key = unused.pem
[bot_control]
command_permission = alice
[buildenv]
jobs_base_dir = jobs
[architecturetargets]
node_type_map = %s
"""
_MAIN, _PULL = BranchRef("centre/stack", "main"), PullRef("centre/stack", 7)


class Dashboard:
    """A store that a test fills, and the app that shows it."""

    def __init__(self, directory):
        self.directory, self.config_path = directory, directory / "app.cfg"
        self.has_node_types("zen4")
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

    def has_node_types(self, *names):
        nodes = {name: {"cpu_subdir": f"x86_64/amd/{name}"} for name in names}
        self.config_path.write_text(_CONFIG % json.dumps(nodes))

    def compare(self, node, states, origin=_MAIN, at=None):
        """By name: a state, or what follows the module in a `StackRow`."""
        target = native_target(self.config(), node)
        view = StackView(origin, target, self.directory / node, "c" * 40, at or time.time(), 1)
        rows = [
            StackRow(f"{name}-1.eb", f"{name}/1", *((e, "", True) if isinstance(e, str) else e))
            for name, e in states.items()
        ]
        self.store.stack_views.replace(view, rows)

    def log(self, node, module, action="install", origin=_PULL, by="alice", **more):
        stack, target = self.directory / node, native_target(self.config(), node)
        entry = LogEntry(
            *(time.time(), action, stack, stack / "modules/all", module, "x.eb", target, origin),
            *("d" * 40, 1, by, "bob"),
            **more,
        )
        self.store.stack_log.add([entry])
        return entry

    def text(self, path):
        response = self.client.get(path)
        assert response.status_code == 200
        return response.text


@pytest.fixture
def dashboard(tmp_path):
    return Dashboard(tmp_path)
