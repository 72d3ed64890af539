"""What version 1.1.0 staged can be installed: a rebuild of lib, a new app, and an alias for that.

The archive has the build, and the live stack before, during and after that version's installation.
"""

import subprocess
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from tests.support.easystacks import files_in
from tools.builder.install import Installer
from tools.builder.tarball import Tarball
from tools.common import trees
from tools.common.errors import BotError
from tools.model import Plan

ARCHIVE = Path(__file__).with_name("stores") / "1.1.0" / "staged.tar.gz"


def restored(top, moment):
    subprocess.run(["tar", "-xpf", ARCHIVE, "-C", top], check=True)
    subprocess.run(["cp", "-a", top / moment, top / "live"], check=True)
    plan = TypeAdapter(Plan).validate_json((top / "plan.json").read_text().replace("TOP", str(top)))
    return plan, Installer(top, lambda _: None)


def contents(top):
    paths = {name: top / name for name in files_in(top) if ".eessi-bot/" not in name}
    return {n: p.readlink() if p.is_symlink() else p.read_bytes() for n, p in paths.items()}


@pytest.mark.parametrize("moment", ["before", "interrupted", "installed"])
def test_the_label_leaves_what_that_version_would(tmp_path, moment):
    plan, installer = restored(tmp_path, moment)

    installer.finish_interrupted_of(plan, 1)
    checksum = installer.install(plan, 1, Tarball(tmp_path / "all.tar.gz", ""))

    assert contents(tmp_path / "live") == contents(tmp_path / "installed")
    assert len(checksum) == 64
    assert plan.replaces(plan.installations[0])


def test_its_receipts_count_when_the_staged_files_are_gone(tmp_path):
    plan, installer = restored(tmp_path, "installed")
    trees.remove(plan.staging)

    installer.install(plan, 1)

    trees.remove(tmp_path / "live/software/.eessi-bot")
    with pytest.raises(BotError, match="are gone"):
        installer.install(plan, 1)


@pytest.mark.parametrize(
    ("file", "said"),
    [
        ("live/software/base/1.0/bin/base", "built against has changed since: `base/1.0`"),
        ("staging/1/software/app/1.2/bin/app", "`app/1.2` have changed"),
    ],
)
def test_its_checks_still_hold(tmp_path, file, said):
    plan, installer = restored(tmp_path, "before")
    (tmp_path / file).write_text("changed")

    with pytest.raises(BotError, match=said):
        installer.install(plan, 1)
