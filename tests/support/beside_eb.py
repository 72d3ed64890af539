"""One change, installed at the same path by plain `eb` and by the bot, and the two trees compared.

A case is a bash file that uses the `lib.sh` beside it. Run as a program, this takes the case, a
directory to work in, and the `eb` to use, and prints what differs as JSON.
"""

import hashlib
import json
import os
import re
import shlex
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from eessi_bot.service.trial import _work_until_done
from tasks.bot import Bot
from tasks.deploy.install import install
from tests.support import ordinary_user
from tests.support.builder_job import EB
from tests.support.paths import PROJECT
from tests.support.services import LMOD, NO_DOWNLOADS
from tools.common import trees
from tools.config.model import Config
from tools.forge.events import Commented
from tools.forge.local import LocalBranch
from tools.model import Result
from tools.scheduler.local import LocalProcesses
from tools.store.inbox import Received
from tools.store.store import Store

_TIME = r"\d{8}[.-]?\d{6}(_\d+)?"
# These have times, or the paths of build directories. Their names and permissions still count.
_OF_ONE_RUN = re.compile(
    r"/easybuild/(.*\.log(\.bz2|\.gz)?|.*_test_report\.md|.*-devel|reprod/.*\.env)$"
)


def differences(case, directory, eb=EB, **variables):
    """Lines for people, as an ordinary user."""
    home = directory / "home"
    command = [sys.executable, "-B", "-m", __name__, str(case), str(home), str(eb)]
    env = {"PATH": "/usr/bin:/bin:/usr/sbin", "LANG": "C.UTF-8", "LMOD_CMD": LMOD, **NO_DOWNLOADS}
    done = subprocess.run(
        ordinary_user.command_for(command, home),
        cwd=PROJECT,
        env=env | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-6000:]
    return json.loads(done.stdout)


class Comparison:
    def __init__(self, case, home, eb):
        self.case, self.home, self.eb = case, home, eb
        self.repo, self.top = home / "repo", home / "top"
        self.repo.mkdir()
        self.top.mkdir()

    def shell(self, commands, group=None):
        env = {"EB": self.eb, "TOP": str(self.top), "APPS": str(self.top / "apps")}
        env["EB_PYTHON"] = str(Path(self.eb).with_name("python"))
        script = f"set -e; . {self.case.with_name('lib.sh')}; . {self.case}; {commands}"
        command = ["bash", "-c", script]
        done = subprocess.run(
            ["sg", group, shlex.join(command)] if group else command,
            cwd=self.repo,
            env=os.environ | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, f"{commands}:\n{done.stdout[-5000:]}"
        return done.stdout

    def plain_eb(self):
        """As at any site, its logs are moved from another file system, and so take on the group."""
        with tempfile.TemporaryDirectory(dir="/dev/shm") as tmp:
            command = f"plain_eb --experimental --easystack stack.yml --tmpdir={tmp}"
            try:
                self.shell(command)
            except AssertionError as error:
                if not (group := re.search(r"using\s+'newgrp\s+(\w+)'", str(error))):
                    raise
                trees.remove(self.top)
                self.shell('cp -a "$TOP.before" "$TOP"')
                self.shell(command, group[1])

    def differences(self):
        commit = "git add -A; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a"
        self.shell(
            f"git init -qb main; before; {commit}; git checkout -qb change; change; {commit}"
        )
        # The earlier stack itself is put back, since a copy might lose something.
        self.shell('mv "$TOP" "$TOP.before"; cp -a "$TOP.before" "$TOP"')
        self.plain_eb()
        expected = listing(self.top, self.repo)
        trees.remove(self.top)
        self.shell('mv "$TOP.before" "$TOP"')
        os.umask(0o027)
        refusal, checkout = self.build_and_install()
        found = listing(self.top, checkout)
        return (
            [refusal]
            if refusal
            else [
                f"{path}: eb has {expected.get(path)}, and the bot {found.get(path)}"
                for path in sorted(expected | found)
                if expected.get(path) != found.get(path)
            ]
        )

    def build_and_install(self):
        (self.home / "bot").mkdir()
        easybuild = {"command": self.eb, "installpath": self.top / "apps"}
        settings = {
            "bot_control": {"command_permission": ["me"]},
            "buildenv": {"jobs_base_dir": self.home / "jobs", "min_free_space": 0},
            "architecturetargets": {"node_type_map": {"node": {"cpu_subdir": "x86_64/native"}}},
            "job_manager": {"poll_interval": 1},
            "profiling": {"mode": "off", "plots": "off"},
            "deploycfg": {"deploy_permission": ["me"]},
            "easybuild": easybuild | {"options": self.shell('echo "$options"').strip()},
        }
        config = Config.model_validate(settings, context={"directory": self.home / "bot"})
        branch = LocalBranch(self.repo, "main", self.home / "bot")
        bot = Bot(lambda: config, Store(config.state_dir), branch, LocalProcesses(), False)
        command = Commented(branch.ref, "me", 1, "bot: build", time.time())
        bot.store.inbox.add("1", command)
        _work_until_done(bot)
        (build,) = bot.store.builds.of(branch.ref)
        if build.result(require_tests=True) is not Result.BUILT:
            return "\n".join(each.body for each in branch.comments(branch.ref)), self.repo
        return install(bot, Received(1, "1", command, time.time(), 0), build), build.directory


def listing(top, checkout):
    paths = sorted(top.rglob("*"))
    first_names, found = {}, {}
    for path in paths:
        name, status = re.sub(_TIME, "TIME", str(path.relative_to(top))), path.lstat()
        if re.search(r"\.bak_TIME|__pycache__", name):
            continue
        facts = [stat.filemode(status.st_mode), f"group {status.st_gid}"]
        if path.is_symlink():
            facts.append(f"to {path.readlink()}")
        else:
            facts += [(each, os.getxattr(path, each).hex()) for each in sorted(os.listxattr(path))]
        if stat.S_ISREG(status.st_mode) and not _OF_ONE_RUN.search(name):
            facts.append(_content(path, checkout))
            facts += ["sparse"] if status.st_blocks * 1024 < status.st_size else []
            first = first_names.setdefault(status.st_ino, name)
            facts += [f"also {first}"] if first != name else []
        found[name] = facts
    return found


def _content(path, checkout):
    content = path.read_bytes()
    if path.suffix == ".eb":
        content = re.sub(rb"(?s)^# Built with .*?\n|\n# Build statistics.*", b"", content)
    content = content.replace(bytes(checkout), b"REPO")
    return (
        content.decode(errors="replace")
        if len(content) < 1500
        else hashlib.sha256(content).hexdigest()
    )


if __name__ == "__main__":
    print(json.dumps(Comparison(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]).differences()))
