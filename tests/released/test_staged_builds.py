"""What version 1.1.0 staged can be installed: a rebuild of lib, a new app, and an alias for that.

The archive has the build, and the live stack before, during and after that version's installation.
"""

import json
import subprocess

import pytest

from tests.released.kept import MID_FLIGHT, STORES, database, query
from tests.support.easystacks import files_in
from tools.builder.install import Installer
from tools.builder.staged import StagedBuild
from tools.builder.tarball import Tarball
from tools.common import trees
from tools.common.errors import BotError
from tools.store.store import Store

ARCHIVE = STORES / "1.1.0" / "staged.tar.gz"


def restored(top, moment):
    """The archive has only the build's plan, so that takes the place of another in an old store."""
    subprocess.run(["tar", "-xpf", ARCHIVE, "-C", top], check=True)
    subprocess.run(["cp", "-a", top / moment, top / "live"], check=True)
    plan = json.loads((top / "plan.json").read_text().replace("TOP", str(top)))
    path = database(MID_FLIGHT["up_to_date"]["store"], top / "state/bot.sqlite")
    with_plan = "UPDATE builds SET data = json_set(data, '$.plan', json(?)) WHERE id = 1"
    query(path, with_plan, json.dumps(plan))
    store = Store(path.parent)
    build = StagedBuild(1, store.builds.get(1).staging, store.installations.of(1))
    return build, Installer(top, top / "replaced", lambda _: None)


def contents(top):
    paths = {name: top / name for name in files_in(top) if ".eessi-bot/" not in name}
    return {n: p.readlink() if p.is_symlink() else p.read_bytes() for n, p in paths.items()}


@pytest.mark.parametrize("moment", ["before", "interrupted", "installed"])
def test_the_label_leaves_what_that_version_would(tmp_path, moment):
    build, installer = restored(tmp_path, moment)

    installer.finish_interrupted_of(build)
    checksum = installer.install(build, "alice", Tarball(tmp_path / "all.tar.gz", ""))

    assert contents(tmp_path / "live") == contents(tmp_path / "installed")
    assert len(checksum) == 64
    assert [each.replaces for each in build.installations] == [True, False, False]


def test_its_receipts_count_when_the_staged_files_are_gone(tmp_path):
    build, installer = restored(tmp_path, "installed")
    trees.remove(build.staging.directory)

    installer.install(build, "alice")

    trees.remove(tmp_path / "live/software/.eessi-bot")
    with pytest.raises(BotError, match="are gone"):
        installer.install(build, "alice")


@pytest.mark.parametrize(
    ("file", "said"),
    [
        ("live/software/base/1.0/bin/base", "changed since the build: `base/1.0`"),
        ("staging/1/software/app/1.2/bin/app", "`app/1.2` have changed"),
    ],
)
def test_its_checks_still_hold(tmp_path, file, said):
    build, installer = restored(tmp_path, "before")
    (tmp_path / file).write_text("changed")

    with pytest.raises(BotError, match=said):
        installer.install(build, "alice")
