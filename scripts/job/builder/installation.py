"""Build one easyconfig into its staging directory."""

import contextlib
import glob
import os
import shutil
import subprocess
import sys
import time
from typing import List, Optional

import checksums
import module_files
import sandbox
import sources
from eb import Eb
from files import IN_PLACE, Json, Problem, is_regular, lies_in, make_plain, remove, write_json

UNPACKED = b"\n== preparing..."


class Installation:
    """`below` has all that it needs among the staged ones, directly or not."""

    def __init__(
        self, settings: Json, plan: Json, build: Json, below: List[Json], part: int
    ) -> None:
        self.settings, self.plan, self.build, self.below = settings, plan, build, below
        self.logs = os.path.abspath(os.path.join("_bot_logs", build["easyconfig"]))
        self.log = os.path.join(self.logs, "output.txt")
        self.staged = build["directory"]
        self.outcome: Json = {"state": "building", "start": time.time(), "part": part}
        self.own_module = os.path.join(plan["suffix"], build["module"])
        self.sampler: Optional[subprocess.Popen[bytes]] = None
        self.is_in_place = bool(IN_PLACE & set(build["options"]))
        self.read_bytes, self.last_read = 0, b""

    def start(self, scratch: str, cores: int, order: Json) -> None:
        """One that shares its job has its own sampler, and keeps its output to itself."""
        self.is_alone = not order["is_parallel"]
        self.record()
        remove(self.staged)
        os.makedirs(self.logs, exist_ok=True)
        self.eb = Eb(self.settings, scratch, self.build["options"])
        self.downloads = self.eb.directory("sources")
        sources.bring(self.settings, self.build["files"], self.downloads)
        top = self.staged if self.plan["test_only"] else self.settings["installpath"]
        in_checkout = os.path.join(self.settings["checkout"], "sources")
        last = [
            "--installpath=" + top,
            "--installpath-software=" + os.path.join(top, self.plan["software_dir"]),
            "--installpath-modules=" + os.path.join(top, self.plan["modules_dir"]),
            "--sourcepath=" + ":".join([self.downloads, in_checkout, *self.build["sourcepaths"]]),
            "--rebuild",
            *(["--hidden"] if self.build["hidden"] else []),
        ]
        os.makedirs(os.path.dirname(self.software_in(self.staged)))
        live = self.software_in(self.settings["installpath"])
        if self.is_in_place and os.path.isdir(live):
            shutil.copytree(live, self.software_in(self.staged), symlinks=True)
        if self.plan["test_only"]:
            self.use_private_prefix()
        else:
            self.mount_at_final_path()
        first = [] if "EASYBUILD_PARALLEL" in os.environ else ["--parallel=%d" % cores]
        mark = "%s.%s" % (os.getpid(), self.build["key"])
        self.eb.environment["EESSI_BOT_INSTALLATION"] = mark
        with open(self.log, "wb") as output:
            self.child = self.eb.start(self.build["path"], first, last, output)
        if order["is_parallel"] and order["interval_s"]:
            words = [sys.executable, "-IS", os.path.abspath("_bot_sampler.py")]
            words += [os.path.join(self.logs, "profile.txt"), str(order["interval_s"])]
            words += [str(self.child.pid), "EESSI_BOT_INSTALLATION=" + mark]
            self.sampler = subprocess.Popen(words, stdin=subprocess.PIPE)

    def software_in(self, top: str, build: Optional[Json] = None) -> str:
        return os.path.join(top, self.plan["software_dir"], (build or self.build)["subdir"])

    def modules_in(self, top: str) -> str:
        return os.path.join(top, self.plan["modules_dir"])

    def use_private_prefix(self) -> None:
        top = self.settings["installpath"]
        modules = [(each["directory"], each["module"]) for each in reversed(self.below)]
        modules += [(top, name) for each in [self.build, *self.below] for name in each["live"]]
        paths = []
        for prefix, module in [*modules, (top, "Core/any/any")]:
            tree = os.path.join(self.modules_in(prefix), self.plan["suffix"])
            # In a hierarchy, a compiler's module knows only the levels in its own prefix.
            paths += [tree, os.path.normpath(os.path.join(tree, module, "../.."))]
        paths += os.environ.get("MODULEPATH", "").split(":")
        self.eb.environment["MODULEPATH"] = ":".join(filter(os.path.isdir, dict.fromkeys(paths)))

    def mount_at_final_path(self) -> None:
        """Only the installations that it needs are mounted, since a thousand would take seconds."""
        top, box = self.settings["installpath"], self.eb.confine()
        software, modules = os.path.join(top, self.plan["software_dir"]), self.modules_in(top)
        if not (os.path.isdir(software) and os.path.isdir(modules)):
            box.only(top, os.listdir(top))
        box.empty(software)
        real = os.path.realpath(software)
        live = sandbox.first_names(self.eb.needed, real, depth=2)
        for module in {each for build in [self.build, *self.below] for each in build["live"]}:
            paths = self.plan["against"][module]["paths"][:-2]
            live |= {os.path.relpath(path, self.plan["software_dir"]) for path in paths}
        for name in live:
            box.place(os.path.join(software, name), os.path.join(real, name))
        for each in self.below:
            box.place(self.software_in(each["directory"], each), os.path.join(real, each["subdir"]))
        # EasyBuild removes its directory and makes it again, so that can't be a mount itself.
        own = os.path.join(real, self.build["subdir"])
        for path in [path for path in box.mounts if lies_in(path, own)]:
            del box.mounts[path]
        staged = os.path.dirname(self.software_in(self.staged))
        box.place(staged, os.path.dirname(own), writable=True)

        self.view, shown_at = self.eb.directory("modules"), self.eb.directory("live-modules")
        trees = [self.modules_in(each["directory"]) for each in self.below]
        module_files.make_view(
            self.view, modules, shown_at, trees, self.own_module, self.plan["suffix"]
        )
        # Without its module, EasyBuild would skip nothing.
        for name in (self.own_module, self.own_module + ".lua") if self.is_in_place else ():
            if is_regular(os.path.join(modules, name)):
                shutil.copyfile(os.path.join(modules, name), os.path.join(self.view, name))
        self.aliases = module_files.aliases_beside(self.view, self.own_module)
        box.show(modules, at=shown_at)
        box.show(self.view, at=modules, writable=True)

    def is_running(self) -> bool:
        status = self.child.poll()
        with open(self.log, "rb") as log:
            log.seek(self.read_bytes)
            news = log.read(2**24)
        self.read_bytes += len(news)
        if self.is_alone:
            sys.stdout.buffer.write(news)
            sys.stdout.buffer.flush()
        # Now, since a job that is killed gets no chance at its end.
        if UNPACKED in self.last_read + news:
            sources.keep(self.settings, self.build["files"], self.downloads, is_unpacked=True)
        self.last_read = (self.last_read + news)[1 - len(UNPACKED) :]
        return status is None or bool(news)

    def finish(self) -> None:
        if self.sampler:
            self.sampler.communicate()
        try:
            if self.child.returncode:
                sources.keep(self.settings, self.build["files"], self.downloads, is_unpacked=False)
                self.keep_logs()
                self.record(state="failed", end=time.time())
            else:
                self.keep_only_own_files()
                self.record(state="built", end=time.time(), digest=checksums.of_tree(self.staged))
        finally:
            self.eb.close()

    def keep_only_own_files(self) -> None:
        own = self.software_in(self.staged)
        for name in set(os.listdir(os.path.dirname(own))) - {os.path.basename(own)}:
            remove(os.path.join(os.path.dirname(own), name))
        if os.path.islink(own):
            raise Problem("its installation is only a link")
        modules = self.modules_in(self.staged)
        if not self.plan["test_only"]:
            final = self.modules_in(self.settings["installpath"])
            module_files.keep_own(self.view, modules, self.own_module, final, self.aliases)
        module_files.check_made(modules, self.own_module)
        make_plain(self.staged)

    def keep_logs(self) -> None:
        """EasyBuild's log and its commands' output lie on the node, where nobody can read them."""
        tmp = os.path.join(self.eb.work, "tmp")
        for pattern in "eb-*/*.log", "eb-*/run-shell-cmd-output/*/*":
            for path in glob.glob(os.path.join(glob.escape(tmp), pattern)):
                if is_regular(path) and os.path.realpath(path) == path:
                    copy = os.path.join(self.logs, os.path.relpath(path, tmp))
                    os.makedirs(os.path.dirname(copy), exist_ok=True)
                    with contextlib.suppress(OSError):
                        shutil.copyfile(path, copy)
        with open(self.log, "rb") as old, open(self.log + ".draft", "wb") as new:
            for line in iter(lambda: old.readline(2**20), b""):
                new.write(line.replace(os.fsencode(tmp), os.fsencode(self.logs)))
        os.replace(new.name, self.log)

    def record(self, **news: object) -> None:
        self.outcome.update(news)
        write_json(self.staged + ".json", self.outcome)
