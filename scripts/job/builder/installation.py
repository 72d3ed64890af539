"""Build one easyconfig into its staging directory."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from typing import Dict, List, Optional, Tuple

import copying
import kept
import sources
from changes import Changes
from eb import Eb
from files import Json, Problem, SiteProblem, lies_in, read_untrusted_json, remove, write_json
from live import state_of
from logs import Logs
from questions import without_fetching
from reuse import relative_to
from stack import Places, group_name
from staged import Staged
from staged_stack import private_modulepath
from view import View
from view_sandbox import ViewSandbox


class DependencyReplaced(Problem):
    kind = "REPLACED"


class Installation:
    """One easyconfig's build. `below` has its staged dependencies, direct and indirect."""

    def __init__(
        self, settings: Json, plan: Json, build: Json, below: List[Json], part: int
    ) -> None:
        self.settings, self.plan, self.build = settings, plan, build
        self.places, self.staged = Places(settings, plan, build), Staged(build["directory"])
        staged = {each["easyconfig"]: Staged(each["directory"]) for each in below}
        self.needs = [staged[name] for name in build["needs"]]
        # A sync has installed most of them by now, and then they need no mounts.
        self.below = [
            e for e in below if not (settings["sync"] and staged[e["easyconfig"]].is_live)
        ]
        self.staged_below = {each["easyconfig"]: staged[each["easyconfig"]] for each in self.below}
        self.logs = Logs(build["easyconfig"], build["group"])
        self.outcome: Json = {"state": "building", "start": time.time(), "part": part}
        self.sampler: Optional[subprocess.Popen[bytes]] = None
        self.eb: Optional[Eb] = None
        # The copies of installed files whose group this account can't give, with that group.
        self.ungrouped: Dict[str, Tuple[tuple, int]] = {}
        # While it is open, no directory that EasyBuild makes in its place can get its inode.
        self.copy_of_installed: Optional[int] = None

    def start(self, scratch: str, cores: int, order: Json) -> None:
        """One that shares its job has its own sampler, and keeps its output to itself."""
        self.record()
        remove(self.staged.directory)
        # Keep others out, because EasyBuild restricts the permissions only in its last step.
        os.mkdir(self.staged.directory, 0o700)
        self.scratch = tempfile.mkdtemp(dir=scratch, prefix="")
        first = [] if self.build["has_parallel"] else ["--parallel=%d" % cores]
        options = [*first, *self.build["defaults"], *self.settings["options"]]
        self.eb = Eb(self.settings, scratch, without_fetching([*options, *self.build["options"]]))
        self.downloads = self.eb.directory("sources")
        sources.bring(self.settings, self.build["files"], self.downloads)
        where = self.use_private_prefix() if self.plan["test_only"] else self.use_view()
        mark = "%s.%s" % (os.getpid(), self.build["key"])
        self.eb.environment["EESSI_BOT_INSTALLATION"] = mark
        with self.logs.open(is_echoed=not order["is_parallel"]) as output:
            self.child = self.eb.start([*where, *self.arguments(), self.build["path"]], output)
        if order["is_parallel"] and order["interval_s"]:
            words = [sys.executable, "-IS", os.path.abspath("_bot_sampler.py")]
            words += [os.path.join(self.logs.directory, "profile.txt"), str(order["interval_s"])]
            words += [str(self.child.pid), "EESSI_BOT_INSTALLATION=" + mark]
            self.sampler = subprocess.Popen(words, stdin=subprocess.PIPE)

    def arguments(self) -> List[str]:
        build, eb = self.build, self.eb
        observer = eb.bring(eb.directory("observer"), "observer.py", "live.py")
        in_checkout = os.path.join(self.settings["checkout"], "sources")
        sourcepaths = [self.downloads, in_checkout, *build["sourcepaths"][build["kind"]]]
        return [
            "--robot-paths=" + ":".join(build["robot_paths"]),
            "--sourcepath%s=%s" % ("-data" * (build["kind"] == "data"), ":".join(sourcepaths)),
            "--include-module-naming-schemes=" + ",".join([*build["naming_schemes"], observer]),
            *(
                "--%s=%s" % (e.replace("_", "-"), eb.directory("tmp/" + e))
                for e in build["elsewhere"]
            ),
            *(
                ["--include-easyblocks=" + ",".join(build["easyblocks"])]
                * bool(build["easyblocks"])
            ),
            "--rebuild",
            "--hidden" if build["hidden"] else "--disable-hidden",
        ]

    def use_view(self) -> List[str]:
        self.view = View(self.scratch, self.places, self.staged, list(self.staged_below.values()))
        self.view.make()
        self.copy_installed()
        box = ViewSandbox(self.eb.work, self.build["group"])
        self.eb.confine(box, list(self.plan["roots"].values()))
        self.view.show_in(box, os.path.dirname(self.settings["staging"]))
        return ["--installpath=" + self.settings["installpath"]]

    def use_private_prefix(self) -> List[str]:
        """Without a sandbox it can't be built at its final path, so it is only a test."""
        builds = [*self.below, self.build]
        self.eb.environment["MODULEPATH"] = private_modulepath(self.places, builds)
        os.makedirs(self.staged.path_of(self.places.parent))
        self.copy_installed()
        roots = {kind: self.staged.path_of(path) for kind, path in self.plan["roots"].items()}
        return [
            "--installpath=" + self.staged.path_of(self.settings["installpath"]),
            *(
                "--installpath-%s=%s" % (k, roots[k])
                for k in {"software", "modules", self.build["kind"]}
            ),
            "--ignore-locks",
            "--repository=FileRepository",
            "--repositorypath=" + self.eb.directory("archive"),
            "--disable-package",
        ]

    def copy_installed(self) -> None:
        """EasyBuild decides whether it removes what is there, or goes on from it."""
        installed, lost = self.places.installation, {}
        if not os.path.isdir(installed):
            return
        copy = self.staged.path_of(installed)
        try:
            copying.copy(installed, copy, on_lost_group=lost.__setitem__, inherits=False)
        except PermissionError as error:
            raise SiteProblem(
                "the bot's account can't read `%s`, so it can't rebuild that. An admin has to "
                "allow it" % error.filename
            ) from None
        self.copy_of_installed = os.open(copy, os.O_RDONLY)
        self.ungrouped = {path: (identity(path), gid) for path, gid in lost.items()}

    def is_running(self) -> bool:
        status = self.child.poll()
        has_news, is_unpacked = self.logs.follow()
        # Now, since a job that is killed gets no chance at its end.
        if is_unpacked:
            sources.keep(self.settings, self.build["files"], self.downloads, is_unpacked=True)
        return status is None or has_news

    def finish(self) -> None:
        if self.sampler:
            self.sampler.communicate()
        if self.child.returncode:
            kept.keep(self.settings, self.staged, self.places, self.eb.work, self.logs.output)
            self.free()  # before the rest, because it may have filled the disk
            sources.keep(self.settings, self.build["files"], self.downloads, is_unpacked=False)
            self.logs.keep(os.path.join(self.eb.work, "tmp"))
            self.logs.keep_tool_logs(os.path.join(self.eb.work, "build"))
        rests_on, also_used = self.used()
        replaced = [path for path in sorted(rests_on) if state_of(path) != rests_on[path]]
        if replaced:
            raise DependencyReplaced(
                "`%s` was replaced in the live stack during this build"
                % self.places.name_of(replaced[0])
            )
        if self.child.returncode:
            self.logs.explain()
            self.record(state="failed", end=time.time())
            return
        self.logs.check_success()
        changes = self.collect(rests_on)
        changes.update(rests_on=rests_on, also_used=also_used, before=self.build["before"])
        changes["after"] = {path: self.state_after(path, changes) for path in self.build["before"]}
        changes["needs"] = [each.digest for each in self.needs]
        changes["lock"] = self.places.lock if self.build["takes_lock"] else ""
        changes["inputs"] = self.build["inputs"]
        sources.keep(self.settings, self.build["files"], self.downloads, is_unpacked=True)
        changes["sources"] = sources.stage(self.settings, self.plan, self.build)
        self.staged.write(changes)
        if os.geteuid() != self.settings["bot_uid"]:
            os.chmod(self.staged.directory, 0o755)
        self.record(state="built", end=time.time(), digest=self.staged.digest)

    def collect(self, rests_on: Dict[str, str]) -> Json:
        for path, (copied, gid) in self.ungrouped.items():
            if os.path.lexists(path) and identity(path) == copied:
                raise SiteProblem(
                    "`%s` has the group `%s`, which it would lose. An admin has to add the bot's "
                    "account to that group" % (self.places.installation, group_name(gid))
                )
        if self.plan["test_only"]:
            if not any(
                map(os.path.exists, map(self.staged.path_of, self.places.module_directories))
            ):
                raise Problem("EasyBuild ended without making its module")
            item = {"path": "", "how": "replace", "digest": copying.copy(self.staged.path_of(""))}
            return {"directories": [], "items": [item], "removed": []}
        found = Changes(self.view, self.staged)
        changes = found.collect()
        for item in changes["items"]:
            item["inherits"] = not self.is_copy_of_installed(self.staged.path_of(item["path"]))
        rests_on.update({path: state_of(path) for path in found.rewritten()})
        return changes

    def is_copy_of_installed(self, path: str) -> bool:
        if self.copy_of_installed is None:
            return False
        with contextlib.suppress(OSError):  # on NFS, if it has been removed
            return os.path.samestat(os.fstat(self.copy_of_installed), os.lstat(path))
        return False

    def state_after(self, path: str, changes: Json) -> str:
        if os.path.lexists(self.staged.path_of(path)) or path in changes["removed"]:
            return state_of(self.staged.path_of(path))
        return self.build["before"][path]

    def used(self) -> Tuple[Dict[str, str], Dict[str, str]]:
        """The states of what it has loaded from the live stack, and of all else that it used."""
        noted = read_untrusted_json(os.path.join(self.eb.work, "observer", "used.json"))
        ours = {*self.build["before"], *(path for e in self.below for path in e["before"])}
        items = (item for each in self.staged_below.values() for item in each.changes["items"])
        ours |= {item["path"] for item in items if item["path"]}
        checkout = os.path.realpath(self.settings["checkout"])
        staging, rests_on, also_used = os.path.dirname(self.settings["staging"]), {}, {}
        for kind in "loaded", "read":
            found = noted.get(kind)
            for written, state in found.items() if isinstance(found, dict) else ():
                path = self.places.as_named(os.path.normpath(written))
                is_passing = lies_in(path, self.eb.work) or lies_in(path, staging)
                is_plain = isinstance(state, str) and os.path.isabs(path) and path.isprintable()
                if is_passing or not is_plain or any(lies_in(path, each) for each in ours):
                    continue
                if kind == "loaded" and self.places.root_of(path):
                    rests_on[path] = state
                else:
                    also_used[relative_to(checkout, path)] = state
        return rests_on, also_used

    def free(self) -> None:
        if self.eb:
            self.eb.stop()
        remove(self.staged.directory)

    def close(self) -> None:
        if self.copy_of_installed is not None:
            os.close(self.copy_of_installed)
        if self.eb:
            self.eb.close()
            remove(self.scratch)

    def record(self, **news: object) -> None:
        self.outcome.update(news)
        write_json(self.staged.directory + ".json", self.outcome)


def identity(path: str) -> tuple:
    """A directory that was removed and made again may get the same inode, but not the same time."""
    status = os.lstat(path)
    return status.st_ino, status.st_mtime_ns, status.st_size
