"""What all tests share: one Slurm cluster, the order of the run, and isolation from the user."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support.services import Slurm  # noqa: E402

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

_LAB = pytest.StashKey[Slurm]()


def pytest_configure(config: pytest.Config) -> None:
    # xdist would otherwise put its largest groups ahead of the slow_start tests.
    config.option.loadscopereorder = False

    if hasattr(config, "workerinput"):
        config.stash[_LAB] = Slurm(Path(config.workerinput["slurm_lab"]))
    else:
        # Not under TMPDIR, which may be long: a socket's path has at most 107 bytes.
        config.stash[_LAB] = lab = Slurm(Path(tempfile.mkdtemp(prefix="slurm-lab-", dir="/tmp")))
        config.add_cleanup(lab.remove)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node) -> None:
    node.workerinput["slurm_lab"] = str(node.config.stash[_LAB].directory)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items.sort(key=lambda item: item.get_closest_marker("slow_start") is None)


@pytest.fixture(scope="session")
def slurm(pytestconfig: pytest.Config) -> Slurm:
    """The run's cluster, or the running one whose directory EESSI_BOT_TEST_SLURM names."""
    if directory := os.environ.get("EESSI_BOT_TEST_SLURM"):
        lab = Slurm(Path(directory).resolve())
        if not (lab.directory / "run" / "slurmctld.pid").exists():
            pytest.fail(f"EESSI_BOT_TEST_SLURM: first run `scripts/dev/slurm-lab up {directory}`")
    else:
        lab = pytestconfig.stash[_LAB]
        lab.start()
    return lab


@pytest.fixture(scope="session", autouse=True)
def _isolated_from_the_user(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Hide the user's git configuration, and the Slurm defaults of a cluster's login node."""
    git_config = tmp_path_factory.mktemp("git") / "config"
    git_config.write_text(
        "[user]\nname = Test\nemail = test@example.org\n[init]\ndefaultBranch = main\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("GIT_", "SBATCH_", "SQUEUE_", "SACCT_")):
                patch.delenv(name)
        patch.setenv("GIT_CONFIG_GLOBAL", str(git_config))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield
