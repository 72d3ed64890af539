"""Run a command as an account without privileges that has two more groups.

Under root, the account exists only in a mount namespace, so the machine's files stay as they are.
"""

import grp
import os
import shlex
import sys
from pathlib import Path

from tests.support.paths import PROJECT

NAME, UID, GROUPS = "builder", 54321, ("games", "staff")


def has_groups():
    own = {grp.getgrgid(each).gr_name for each in os.getgroups()}
    return os.geteuid() == 0 or own >= set(GROUPS)


def command_for(command, home: Path):
    """`home` is made for it."""
    home.mkdir()
    home.parent.chmod(0o755)
    if os.geteuid() != 0:
        return ["env", f"HOME={home}", *command]
    accounts = home.with_name("accounts")
    accounts.mkdir()
    own = {"passwd": f"x:{UID}:{UID}::{home}:/bin/sh", "group": f"x:{UID}:", "gshadow": "!::"}
    lines = ["set -e"]
    for name, entry in own.items():
        rows = Path("/etc", name).read_text().splitlines()
        rows = rows if name == "passwd" else map(_with_member, rows)
        (accounts / name).touch(0o600 if name == "gshadow" else 0o644)
        (accounts / name).write_text("\n".join([*rows, f"{NAME}:{entry}", ""]))
        lines.append(f"mount --bind {shlex.quote(str(accounts / name))} /etc/{name}")
    os.chown(home, UID, UID)
    lines += _opened([Path(sys.base_prefix), PROJECT, home.parent], accounts)
    lines.append(f'exec setpriv --reuid={UID} --regid={UID} --init-groups "$@"')
    variables = f"HOME={home}", f"USER={NAME}", f"LOGNAME={NAME}"
    return ["unshare", "--mount", "sh", "-c", "\n".join(lines), "sh", "env", *variables, *command]


def _with_member(row):
    return row + ("," if row[-1] != ":" else "") + NAME if row.split(":")[0] in GROUPS else row


def _opened(needed, spare):
    """Shell lines that replace each closed parent by one that has only what is needed."""
    by_parent = {}
    for path in map(Path.resolve, needed):
        closed = [each for each in path.parents if not each.stat().st_mode & 0o001]
        if closed:
            by_parent.setdefault(closed[-1], []).append(path)
    for parent, paths in by_parent.items():
        yield f"new=$(mktemp -d -p {shlex.quote(str(spare))})"
        yield "mount -t tmpfs -o mode=755 tmp $new"
        for path in paths:
            inside = f"$new/{shlex.quote(str(path.relative_to(parent)))}"
            yield f"mkdir -p {inside} && mount --bind {shlex.quote(str(path))} {inside}"
        yield f"mount --rbind $new {shlex.quote(str(parent))}"
