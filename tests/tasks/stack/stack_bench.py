"""The bench with a live stack. What `eb` would stage is written here."""

import hashlib
import itertools
import json
import os
from pathlib import Path

from tasks.deploy import after_install
from tasks.site.branches import pinned_branch
from tasks.stack import rollback
from tasks.stack.install import install_queue
from tasks.stack.start import add_builds, targets_named
from tests.support.graph_bench import GraphBench
from tools.builder import staged
from tools.builder.staged import Changes, Directory, Item
from tools.git.run import git
from tools.model import Installation, Job, Staging, Sync


class Crash(BaseException):
    pass


def write(top, module, text, suffix=".lua", *, default=False, loads=""):
    """As `eb` does, with a link in the class directory. Returns the paths."""
    name, version = module.split("/")
    files = {f"software/{module}/{each}": text for each in ("a", f"easybuild/{text}.log")}
    files[f"modules/all/{module}{suffix}"] = f'-- {text}\nload("{loads}")\n'
    links = {f"modules/tools/{module}{suffix}": f"../../all/{module}{suffix}"}
    links |= {f"modules/all/{name}/default": f"{version}{suffix}"} if default else {}
    for path in files | links:
        (top / path).parent.mkdir(parents=True, exist_ok=True)
        (top / path).write_text(files[path]) if path in files else (top / path).symlink_to(
            links[path]
        )
    (top / "software" / module).chmod(0o555)
    return [f"software/{module}", f"modules/all/{module}{suffix}", *links]


class StackBench(GraphBench):
    def __init__(self, directory):
        super().__init__(directory)
        git("branch", "--force", "main", "HEAD", cwd=self.repo)
        self.stack, self._numbers = directory / "live", itertools.count()
        self.roots = {kind: str(self.stack / kind) for kind in ("software", "modules")}
        self.roots["locks"] = str(self.stack / "software/.locks")
        self.configure(easybuild={"installpath": self.stack})
        self.origin, self.source = pinned_branch(self.bot, self.forge.ref.repo)

    def stage(self, directory, module, text="new", suffix=".lua", lines=None, mode=None, **more):
        """Returns the digest. `lines` has what it adds to each `.modulerc`, and `mode` is a new
        one for the directory of all its versions."""
        live, top = self.stack, directory / "root" / self.stack.relative_to("/")
        paths = write(top, module, text, suffix, **more)
        items = [Item(path=live / e, how="replace", digest=staged.copy(top / e)) for e in paths]
        for name, added in (lines or {}).items():
            path = f"modules/all/{module.split('/')[0]}/{name}"
            base = (live / path).read_text() if (live / path).exists() else ""
            (top / path).write_text(base + added)
            digest = staged.copy(top / path)
            items.append(Item(path=live / path, how="append", digest=digest, base_bytes=len(base)))
        parents = {
            each for item in items for each in item.path.parents if each.is_relative_to(live)
        }
        directories = [Directory(path=each, mode=0o755, gid=-1) for each in sorted(parents)]
        directories.append(Directory(path=self.roots["locks"], mode=0o755, gid=-1))
        if mode:
            parent = items[0].path.parent
            directories.append(Directory(path=parent, mode=mode, gid=-1, is_changed=True))
        own = [paths[0], *(f"modules/all/{module}{each}" for each in ("", ".lua"))]
        other = [live / f"modules/{e}/{module}{'' if suffix else '.lua'}" for e in ("tools", "all")]
        changes = Changes(
            directories=directories,
            items=items,
            removed=[each for each in other if each.exists()],
            before={live / each: staged.state_of(live / each) for each in own},
            after={live / each: staged.state_of(top / each) for each in own},
            lock=f"{self.roots['locks']}/{module.replace('/', '_')}.lock",
        ).model_dump_json()
        (directory / "changes.json").write_text(changes)
        return hashlib.sha256(changes.encode()).hexdigest()

    def add_sync(self):
        targets = targets_named(self.config, ())
        with self.store.transaction():
            add_builds(self.bot, self.origin, self.source, targets, "root", Sync(installs=True))

    def install(self, *arguments, **more):
        one = self.add_built(*arguments, **more)
        install_queue(self.bot)()
        return self.store.installations.get(one.id)

    def add_built(self, module, text="new", **more):
        """The quick way: one more easyconfig in a sync that has no jobs and never ends."""
        if not self.builds:
            self.add_sync()
        directory = self.directory / f"staged/{next(self._numbers)}"
        one = Installation(f"{directory.name}.eb", (), "added", module, str(directory), "")
        one.stage, one.replaces = "built", (self.stack / "software" / module).exists()
        one.digest = self.stage(directory, module, text, **more)
        with self.store.builds.edit(self.build.id) as build:
            build.staging = Staging(directory, self.stack, roots=self.roots, modules_suffix="all")
        self.store.installations.add(build.id, [one])
        return one

    def roll_back(self, module, *, force=False):
        (planned,) = rollback.planned(self.bot, module, (), "", "", force=force)
        rollback.roll_back(self.bot, planned, "admin")

    def sync(self, needs):
        """The whole way, up to the end of the first job."""
        self.add_sync()
        self.go()
        self.write_survey(needs)
        file = self.build.staging.directory / "plan.json"
        plan = json.loads(file.read_text()) | {"roots": self.roots, "suffix": "all"}
        for each in plan["builds"]:
            each["module"] += "/1"
        file.write_text(json.dumps(plan))
        self.end(self.live[""])
        self.go()

    def write_outcome(self, job: Job, name, state, **more):
        super().write_outcome(job, name, state, **more)
        directory = Path(self.build.staging.directory, name)
        if state == "built":
            file = directory.with_suffix(".json")
            digest = self.stage(directory, f"{name}/1")
            file.write_text(json.dumps(json.loads(file.read_text()) | {"digest": digest}))

    def settle(self):
        """It fails if the installer has work for ever."""
        queue = install_queue(self.bot)
        assert not all(queue() for _ in range(10))
        after_install.run_waiting(self.bot)
        self.go()

    @property
    def builds(self):
        return self.store.builds.of(self.origin)

    @property
    def log(self):
        """The oldest first."""
        return [f"{e.action} {e.module}" for e in self.store.stack_log.newest_first()][::-1]

    def tree(self):
        """All that a user could tell apart."""
        found = {}
        for path in self.stack.rglob("*"):
            status, names = path.lstat(), os.listxattr(path, follow_symlinks=False)
            content = path.readlink() if path.is_symlink() else path.is_file() and path.read_text()
            acls = {name: os.getxattr(path, name, follow_symlinks=False) for name in names}
            found[str(path.relative_to(self.stack))] = status.st_mode, status.st_gid, acls, content
        return found
