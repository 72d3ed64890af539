"""The storm's builds by the bot's own builder: graphs with real EasyBuild, and their install.
Also syncs and rollbacks."""

import queue
import threading
import time

from tests.support.easystacks import BASE, as_a_user, jobs, listing, package, results

# So many that a kill can meet the installation while it copies.
FILES = 1500
_FILLS = f"cd %(installdir)s && seq {FILES} | sed s/^/file/ | xargs touch"


class Graphs:
    def __init__(self, site, count, kill):
        self._site, self._kill, self._live = site, kill, site.directory / "live/graph"
        site.configure(
            easybuild={"installpath": self._live.with_name("{arch}")},
            deploycfg={"deploy_permission": "maintainer"},
        )
        repo = site.github.create_repo("centre/plain", BASE)
        self._unasked = [(f"G{n}", repo.open_pr(_graph(f"G{n}"))) for n in range(count)]
        self._asked, self._labelled, self.broken, self.kills = [], set(), [], 0
        self._is_over = threading.Event()
        threading.Thread(target=self._kill_installs, daemon=True).start()

    def ask(self):
        self._asked.append(self._unasked.pop())
        self._asked[-1][1].comment("bot: build for:arch=graph", by="maintainer")
        (self._site.directory / "kill-between-parts").touch()

    def go_on(self):
        """Label what is built. True once all is installed or refused."""
        bodies = {pr: "".join(each.body for each in pr.bot_comments) for _, pr in self._asked}
        for pr, body in bodies.items():
            if "|finished|" in body and pr not in self._labelled:
                self._labelled.add(pr)
                pr.label("bot:deploy", by="maintainer")
        return all("installed" in body.partition("|finished|")[2] for body in bodies.values())

    def _kill_installs(self):
        """Once for each label, so that each gets through in the end."""
        seen = 0
        while not self._is_over.wait(0.01):
            if seen < len(self._labelled) and any(self._live.glob("software/*Right/.eessi-bot-*")):
                seen, self.kills = seen + 1, self.kills + 1
                self._kill()
                self._check_live_stack()

    def _check_live_stack(self):
        for module in self._live.glob("modules/all/G*/1.0.lua"):
            name = module.parent.name
            files = len(list(self._live.glob(f"software/{name}/1.0/file*")))
            if files != FILES or as_a_user(self._live / "modules/all", name, name).returncode:
                self.broken.append(f"{name} is half installed")

    def check(self):
        """Adds to `broken`, and returns the ids of the jobs that the comments name."""
        self._is_over.set()
        self._check_live_stack()
        ids = set()
        for name, pr in self._asked:
            # The label also replies, since it leaves the storm's other node types out.
            comment, *more = self._site.job_comments(pr)
            rows = [comment.body.count(f"|{status}|") for status in ("finished", "installed")]
            if more or rows != [1, 1] or list(results(comment).values()) != ["built"] * 3:
                self.broken.append(f"{name}: {[each.body[-900:] for each in pr.bot_comments]}")
            if not (self._live / f"modules/all/{name}App/1.0.lua").exists():
                self.broken.append(f"{name} is not installed")
            ids |= {self._site.job_id(comment), *jobs(comment).values()}
        return ids


class Syncs:
    """In each round, a sync replaces a library that was installed by hand, and adds what needs it.
    Then the library is rolled back. Both are killed on their way."""

    def __init__(self, site, count, kill, tally):
        self._site, self._kill, self._tally = site, kill, tally
        self._live, self._count = site.directory / "live/graph", count
        self._repo = site.github.create_repo("centre/synced", BASE)
        self._asked, self.broken = queue.SimpleQueue(), []
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def ask(self):
        self._asked.put(None)

    @property
    def are_done(self):
        return not self._thread.is_alive()

    def _run(self):
        for number in range(self._count):
            self._asked.get()
            lib, app = f"S{number}Lib", f"S{number}App"
            self._sync(lib, app)
            self._check(lib, app, ["install"])
            self._roll_back(lib)
            self._check(lib, app, ["install", "rollback"])
            self._tally["syncs and rollbacks"] += 1

    def _sync(self, lib, app):
        self._install_by_hand(lib)
        commit = self._repo.commit(
            package(lib, run=_FILLS) | package(app, [lib], _FILLS) | listing(lib, app)
        )
        query = f"SELECT is_open FROM builds WHERE pr IS NULL AND instr(data, '{commit}')"
        # The command fails while the bot or GitHub is down.
        while not self._site.query(query):
            self._stack("sync", "--force").wait()
        spared = {lib, app}
        while any(is_open for (is_open,) in self._site.query(query)):
            for _ in range(50):
                for name in [each for each in spared if self._has_draft(each)]:
                    self._kill()
                    spared.remove(name)
                    self._tally["kills during a sync's installation"] += 1
                    self._check_loads(lib, app)
                time.sleep(0.01)

    def _roll_back(self, lib):
        """It is killed while it copies, and then once it has begun to rename."""
        old = self._live / f"software/{lib}/1.0/by-hand"
        for is_due in (lambda: self._has_draft(lib)), old.exists:
            self._wait_for_the_journal(lib)
            if old.exists():
                return
            command = self._stack("rollback", f"{lib}/1.0")
            while command.poll() is None and not is_due():
                time.sleep(0.002)
            command.kill()
            self._tally["kills of a rollback"] += command.wait() < 0
            self._check_loads(lib)
        self._wait_for_the_journal(lib)

    def _wait_for_the_journal(self, lib):
        """The bot finishes or undoes it."""
        while any(self._live.glob(f"software/.locks/*_{lib}_*")):
            time.sleep(0.1)

    def _stack(self, *arguments):
        return self._site.spawn("stack", *arguments, "--repo=centre/synced", "--target=graph")

    def _has_draft(self, name):
        return any(self._live.glob(f"software/{name}/.eessi-bot-*"))

    def _install_by_hand(self, lib):
        top = self._live / f"software/{lib}/1.0"
        files = {top / f"file{number}": "" for number in range(FILES)}
        files[top / "by-hand"], files[top / f"bin/{lib}"] = "", "#!/bin/sh\n"
        (files[top / f"easybuild/{lib}-1.0.eb"],) = package(lib).values()
        files[self._live / f"modules/all/{lib}/1.0.lua"] = f'prepend_path("PATH", "{top}/bin")\n'
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        (top / f"bin/{lib}").chmod(0o755)

    def _check_loads(self, *names):
        for name in names:
            is_there = (self._live / f"modules/all/{name}/1.0.lua").exists()
            if is_there and as_a_user(self._live / "modules/all", name, name).returncode:
                self.broken.append(f"{name} does not load")

    def _check(self, lib, app, actions):
        self._check_loads(lib, app)
        for name, expected in (lib, actions), (app, ["install"]):
            query = f"SELECT data ->> 'action' FROM stack_log WHERE module = '{name}/1.0'"
            logged = [action for (action,) in self._site.query(f"{query} ORDER BY id")]
            top = self._live / f"software/{name}/1.0"
            found = logged, len(list(top.glob("file*"))), (top / "by-hand").exists()
            if found != (expected, FILES, "rollback" in expected) or self._has_draft(name):
                self.broken.append(f"{name} after {actions}: its log, files and origin are {found}")

    def check(self):
        """Adds to `broken`, and returns the ids of its jobs."""
        if self._tally["syncs and rollbacks"] != self._count:
            self.broken.append("a sync or a rollback has not ended")
        query = """SELECT jobs.data ->> '$.ref.id' FROM jobs JOIN builds ON builds.id = build
            WHERE builds.pr IS NULL"""
        return {job for (job,) in self._site.query(query) if job}


def _graph(name):
    left, right, app = f"{name}Left", f"{name}Right", f"{name}App"
    return (
        package(left, run=_FILLS)
        | package(right, run=_FILLS)
        | package(app, [left, right], _FILLS)
        | listing(app)
    )
