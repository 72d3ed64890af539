"""What a real GitLab has sent to other projects. The files are not ours, so they may be absent."""

import json

import pytest

from tests.support.paths import SHARED_DATA


def recorded(name):
    path = SHARED_DATA / "gitlab" / name
    if not path.exists():
        pytest.skip(f"needs the recording {path}")
    return json.loads(path.read_text())
