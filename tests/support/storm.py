"""Commands under seeded faults, and the check of the promise: one job for each target, one comment
for each job, one final result."""

import os
import random
import re
import signal
import socket
import subprocess
import time
from collections import Counter
from functools import partial

from tests.support.graph_storm import Graphs, Syncs
from tests.support.services import free_ports
from tests.support.site import SCRIPTED, node_types

COMMANDS_PER_PR = 25
# Beyond this the storm waits for the bot, so that faults meet it at work and not only at its start.
BACKLOG = 12

# A test arms one of these by making a file, and the wrapper that removes the file acts.
SBATCH = """armed() { rm "$here/$1" 2>/dev/null; }
armed kill-before-sbatch && { kill -9 $PPID; sleep 12; }
armed hang-sbatch && sleep "${HANG_S:-5}"
answer=$($real "$@") || exit
armed kill-after-sbatch && kill -9 $PPID
[[ $* == *_bot_jobs/1* ]] && armed kill-between-parts && kill -9 $PPID
armed lose-sbatch && { echo "Socket timed out on send/recv operation" >&2; exit 1; }
echo "$answer" """
SCONTROL = """[[ $* == *release* ]] && rm "$here/kill-before-release" 2>/dev/null &&
  exec kill -9 $PPID
exec $real "$@" """
SQUEUE = """rm "$here/hang-squeue" 2>/dev/null && sleep "${HANG_S:-5}"
exec $real "$@" """


class Storm:
    def __init__(self, site, seed, owns_cluster=False):
        self.site, self.github, self.random = site, site.github, random.Random(seed)
        self.tally = Counter()
        self.expected = []
        self._prs = []
        self._late = []
        self._bot = None
        self._next_write = None
        self._stopped_daemons = {}
        self._port = free_ports()
        self._url = f"http://127.0.0.1:{self._port}/"

        nodes = {name: {"cpu_subdir": name, "slurm_params": "--mem=50M"} for name in ("za", "zb")}
        nodes["graph"] = {"cpu_subdir": "graph", "slurm_params": "--mem=500M"}
        site.configure(
            github={"api_timeout": 2, "limit_writes": "no"},
            architecturetargets=node_types(**nodes),
            job_manager={"poll_interval": 3},
            profiling={"mode": "off"},
            reports={"summary": "auto"},
        )
        for program, script in (("sbatch", SBATCH), ("scontrol", SCONTROL), ("squeue", SQUEUE)):
            site.wrap(program, script)
        self.github.before_effect = partial(self._on_write, "before")
        self.github.before_answer = lambda served: self._on_write(
            "after", served.method, served.path
        )
        self._repo = self.github.create_repo("centre/stack", SCRIPTED)

        self._kills = [self._kill, self._kill, partial(self._kill, signal.SIGTERM)]
        self._kills += [
            partial(self._arm, f"kill-{moment}")
            for moment in ("after-sbatch", "after-sbatch", "before-sbatch", "before-release")
        ]
        self._kills += [
            partial(self._at_write, when, "kill") for when in ("after", "after", "before")
        ]
        self._faults = [
            *(partial(self._arm, name) for name in ("lose-sbatch", "hang-sbatch", "hang-squeue")),
            *(partial(self._at_write, when, "time out") for when in ("before", "after")),
            partial(self._github_fails, "5xx", status=502),
            partial(self._github_fails, "lost answer", status=502, after_effect=True),
            partial(self._github_fails, "rate limit", status=403, headers={"Retry-After": "2"}),
            self._expire_tokens,
            self._second_bot,
        ]
        if owns_cluster:
            self._faults += [self._requeue]
            self._faults += [partial(self._stop_daemon, each) for each in ("slurmctld", "slurmdbd")]

    def run(self, commands, graphs, syncs, kills, faults):
        self._graphs = Graphs(self.site, graphs, lambda: self._bot.kill())
        self._syncs = Syncs(self.site, syncs, lambda: self._bot.kill(), self.tally)
        events = [self._command] * commands + [self._graphs.ask] * graphs
        # In turn rather than by chance, so that even a short storm has every kind.
        events += [self._kills[n % len(self._kills)] for n in range(kills)]
        events += [self._faults[n % len(self._faults)] for n in range(faults)]
        self.random.shuffle(events)
        # Evenly from the start, so that the storm does not have to wait for the last one.
        for number in range(syncs):
            events.insert(number * len(events) // syncs, self._syncs.ask)
        self._keep_up(lambda: " polled " in self.site.log)
        self._prs = [
            self._repo.open_pr({"work.sh": f"sleep {number % 3}\n"})
            for number in range(0, commands, COMMANDS_PER_PR)
        ]
        for event in events:
            self._keep_up(lambda: self._backlog() < BACKLOG)
            event()
            time.sleep(self.random.random() * 0.3)
        while self._late:
            self.github.redeliver(self._late.pop())
        # The catch-up at a start finds what was never delivered.
        self._restart()
        self._keep_up(self._is_all_reported, timeout_s=600)

    def check(self):
        """The first few ways in which the promise was broken."""
        job_ids = self._graphs.check() | self._syncs.check()
        broken = self._graphs.broken + self._syncs.broken
        self.tally["kills during an installation"] = self._graphs.kills
        for pr, command, targets in self.expected:
            comments = self.site.job_comments(pr)
            for node, arch in targets:
                header = f"Building on: `{node}`\nBuilding for: `{arch}`\n"
                own = [each for each in comments if header in each.body]
                results = [each.body.count("|finished|") for each in own]
                if results != [1] or "**Built**" not in own[0].body:
                    broken.append(f"{arch} on {node}: {[each.body[-900:] for each in own]}")
                job_ids |= {self.site.job_id(each).partition(".")[0] for each in own}
            if command.reactions != ["eyes"]:
                broken.append(f"{command.body}: reactions {command.reactions}")
        prs = {pr for pr, _, _ in self.expected}
        for pr in prs:
            goals = {arch for its, _, targets in self.expected if its is pr for _, arch in targets}
            summaries = [each.body for each in pr.bot_comments if "Summary by" in each.body]
            # The three node types themselves are never built.
            right = f" {len(goals)} of {len(goals) + 3} targets built, 3 not tried"
            if [right in each for each in summaries] != [True]:
                broken.append(f"summaries: {summaries}")
        if (count := sum(len(pr.bot_comments) - 1 for pr in prs)) != self.tally["targets"]:
            broken.append(f"{count} comments for {self.tally['targets']} targets")
        if strays := self._jobs_in_accounting() ^ job_ids:
            broken.append(f"jobs without a comment, or comments without a job: {sorted(strays)}")
        broken += [f"left in the queue: {job}" for job in self.site.queue()]
        return broken[:10]

    def _command(self):
        number = self.tally["commands"]
        pr = self._prs[number // COMMANDS_PER_PR]
        nodes = self.random.choice([["za"], ["za"], ["zb"], ["zb"], ["za", "zb"]])
        is_packed = self.random.random() < 0.08
        archs = [f"c{number}", f"p{number}"][: 1 + is_packed]
        pack = " pack:on" if is_packed else ""
        text = "\n".join(f"bot: build on:arch={'|'.join(nodes)} for:arch={a}{pack}" for a in archs)
        fate = self.random.choice(["delivered"] * 5 + ["repeated", "late", "missing"])
        self.github.webhook_url = self._url if fate in ("delivered", "repeated") else None
        command = pr.comment(text, by="maintainer")
        self.github.webhook_url = self._url
        delivery = next(
            each
            for each in reversed(self.github.deliveries)
            if each.payload.get("comment", {}).get("id") == command.id
        )
        if fate == "repeated":
            self.github.redeliver(delivery)
        elif fate == "late":
            self._late.append(delivery)
        if len(self._late) > 2:
            self.github.redeliver(self._late.pop(self.random.randrange(len(self._late))))
        self.expected.append((pr, command, [(n, arch) for n in nodes for arch in archs]))
        self.tally.update(["commands", f"deliveries {fate}"], targets=len(nodes) * len(archs))

    def _keep_up(self, until, timeout_s=300):
        """Be the bot's supervisor, and Slurm's, until the condition holds."""
        deadline = time.monotonic() + timeout_s
        while True:
            if self._bot is None or self._bot.poll() is not None:
                status = self._bot.returncode if self._bot else None
                assert status in (None, 0, -signal.SIGKILL, -signal.SIGTERM), self.site.log[-3000:]
                self.tally["deaths"] += status is not None
                self._start()
            for daemon, due_at in list(self._stopped_daemons.items()):
                if time.monotonic() > due_at:
                    self.site.slurm.run(f"/usr/sbin/{daemon}")
                    del self._stopped_daemons[daemon]
            self._are_graphs_done = self._graphs.go_on()
            if until() or time.monotonic() > deadline:
                return
            time.sleep(0.2)

    def _start(self):
        self._bot = self.site.spawn("serve", "--host", "127.0.0.1", "--port", self._port)
        while self._bot.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self._port)) == 0:
                    return
            time.sleep(0.05)

    def _backlog(self):
        return self.site.query(
            """SELECT (SELECT count(*) FROM events WHERE state = 'waiting' AND not_before = 0)
            + (SELECT count(*) FROM jobs WHERE state IN ('new', 'held', 'ended'))
            + (SELECT count(*) / 3 FROM posts WHERE wanted > published AND failed_tries = 0)"""
        )[0][0]

    def _is_all_reported(self):
        (unfinished, finished), *_ = self.site.query(
            """SELECT (SELECT count(*) FROM events WHERE state = 'waiting')
            + (SELECT count(*) FROM posts WHERE wanted > published),
            (SELECT count(*) FROM builds WHERE NOT is_open AND repo = 'centre/stack')"""
        )
        is_busy = unfinished or self._stopped_daemons or not self._are_graphs_done
        return not is_busy and self._syncs.are_done and finished >= self.tally["targets"]

    def _jobs_in_accounting(self):
        listed = self.site.slurm.run("sacct", "-nXPD", "-S", "now-1day", "-o", "JobID,WorkDir")
        return set(re.findall(rf"^(\d+)\|{re.escape(str(self.site.directory))}/", listed, re.M))

    def _kill(self, signal_number=signal.SIGKILL):
        self._bot.send_signal(signal_number)
        self._bot.wait(60)
        self.tally[signal.Signals(signal_number).name] += 1

    def _restart(self):
        self._keep_up(lambda: True)
        self._kill(signal.SIGTERM)

    def _arm(self, name):
        (self.site.directory / name).touch()
        self.tally[f"armed {name}"] += 1

    def _at_write(self, when, action):
        self._next_write = when, action

    def _on_write(self, when, method, path):
        planned = self._next_write
        if planned and planned[0] == when and method == "POST" and path.endswith("/comments"):
            self._next_write = None
            self.tally[f"{planned[1]} {when} a comment is made"] += 1
            if planned[1] == "kill":
                self._bot.kill()
            # GitHub carries on, whether or not its client does.
            time.sleep(3 if planned[1] == "time out" or when == "before" else 0)

    def _github_fails(self, name, **failure):
        method = self.random.choice(["GET", "POST", "PATCH"])
        self.github.fail_next(method, ".", times=self.random.randint(1, 3), **failure)
        self.tally[name] += 1

    def _expire_tokens(self):
        self.github.expire_tokens()
        self.tally["expired tokens"] += 1

    def _second_bot(self):
        second = self.site.spawn("serve", "--host", "127.0.0.1", "--port", 0)
        # The first may be killed just now, and then the second rightly takes its place.
        while second.poll() is None and self._bot.poll() is None:
            time.sleep(0.1)
        self.tally["second bots refused"] += second.poll() == 1
        second.kill()
        second.wait()

    def _requeue(self):
        run = partial(subprocess.run, env=self.site.slurm.env, capture_output=True, text=True)
        running = (
            [] if self._stopped_daemons else run(["squeue", "-h", "-tR", "-o%i"]).stdout.split()
        )
        if running and run(["scontrol", "requeue", running[0]]).returncode == 0:
            self.tally["requeues"] += 1

    def _stop_daemon(self, daemon):
        if not self._stopped_daemons:
            pid = int((self.site.slurm.directory / "run" / f"{daemon}.pid").read_text())
            os.kill(pid, signal.SIGTERM)
            self._stopped_daemons[daemon] = time.monotonic() + self.random.uniform(5, 15)
            self.tally[f"{daemon} stopped"] += 1
