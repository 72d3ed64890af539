import pytest

from tests.support.repo import Repo


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "a repo")
