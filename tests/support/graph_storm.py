"""The storm's builds by the bot's own builder: graphs with real EasyBuild, and their install."""

import threading

from tests.support.easystacks import BASE, as_a_user, jobs, listing, package, results

# So many that a kill can meet the installation while it copies.
FILES = 1500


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
        for module in self._live.glob("modules/all/*/1.0.lua"):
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


def _graph(name):
    run = f"cd %(installdir)s && seq {FILES} | sed s/^/file/ | xargs touch"
    left, right, app = f"{name}Left", f"{name}Right", f"{name}App"
    return (
        package(left, run=run)
        | package(right, run=run)
        | package(app, [left, right], run)
        | listing(app)
    )
