"""docs/walk.md, from the wheel and without privileges."""

import tempfile
from pathlib import Path

from tests.support.gitea import gitea_server
from tests.support.site import visible_text
from tests.support.walk import reader
from tools.common import trees


def test_the_walk_leads_from_an_empty_directory_to_a_module(slurm):
    seen = {}
    # Not in tmp_path, which only the account of the tests can enter.
    top = Path(tempfile.mkdtemp(prefix="walk-", dir="/tmp"))
    try:
        with gitea_server() as gitea, reader(gitea, slurm, top) as you:
            printed = you.follow(lambda name, comment: seen.update({name: visible_text(comment)}))
    finally:
        trees.remove(top)

    assert "error: expected" in seen["walk-failed"]
    assert printed == "Hello, cluster\n"
