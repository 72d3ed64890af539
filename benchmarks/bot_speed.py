"""The real bot, from webhook to result: real Slurm, the default poll interval, and a stand-in for
GitHub that takes 100 ms for each API request.

    python benchmarks/bot_speed.py [MEASUREMENT...]
"""

import os
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.github import GitHub
from tests.support.services import Slurm
from tests.support.site import FINISHED, SCRIPTED, Site, hook, node_types

ROUNDS = 5
FILES = 2000
HISTORY_MB = 22
ONE = "bot: build for:arch=z0"
# Four easyconfigs of 50 s, in EasyBuild's words, so that there is progress to show.
BUILD_OF_200_S = """for name in A B C D; do
  echo "== processing EasyBuild easyconfig /e/$name-1.eb"; echo "== building..."; sleep 50
  echo "== COMPLETED: Installation ended successfully"
done"""


@contextmanager
def own_cluster():
    running = os.environ.get("EESSI_BOT_TEST_SLURM")
    slurm = Slurm(Path(running or tempfile.mkdtemp(prefix="slurm-lab-", dir="/tmp")))
    try:
        slurm.start()
        yield slurm
    finally:
        if not running:
            slurm.remove()


@contextmanager
def new_site(slurm, large_repository=True):
    with tempfile.TemporaryDirectory() as name, GitHub(Path(name, "github"), False) as github:
        Path(name, "site").mkdir()
        site = Site(Path(name, "site"), github, slurm)
        github.permissions["statuses"] = "write"
        nodes = {f"z{n}": {"cpu_subdir": f"z{n}"} for n in range(8)}
        site.configure(architecturetargets=node_types(**nodes))
        site.repo = github.create_repo("centre/stack", SCRIPTED)
        if large_repository:
            noise = random.Random(1)
            site.repo.commit(
                {f"e/{n % 40}/{n}.eb": noise.randbytes(600).hex() for n in range(FILES)}
            )
            for _ in range(HISTORY_MB - 1):
                site.repo.commit({"old.bin": noise.randbytes(10**6)})
            site.repo.commit({"old.bin": None})
        github.latency_s = 0.1
        try:
            yield site
        finally:
            site.close()


def eight_jobs(*numbers):
    """For each number. The commands differ, since the same one twice builds only once."""
    return "\n".join(f"bot: build on:arch=z for:arch=x{each}" for each in numbers)


def tell(what, values, unit="s"):
    values = values if isinstance(values, list) else [values]
    spread = f" (from {min(values):.3g} to {max(values):.3g})" if len(values) > 1 else ""
    print(f"{what}: {statistics.median(values):.3g} {unit}{spread}", flush=True)


def comment(site, pr, text):
    """When it was made, and how long its webhook took."""
    began, sent = time.time(), len(site.github.deliveries)
    pr.comment(text, by="maintainer")
    own = (each for each in site.github.deliveries[sent:] if text in each.body.decode())
    return began, next(own).duration_s


def megabytes(site):
    """Resident memory, with pages that its processes share counted once."""
    pages = (Path(f"/proc/{each.pid}/smaps_rollup").read_text() for each in site._processes)
    fields = [dict(line.split()[:2] for line in text.splitlines()[1:]) for text in pages]
    shared = [int(each["Rss:"]) - int(each["Anonymous:"]) for each in fields]
    return (sum(int(each["Anonymous:"]) for each in fields) + max(shared)) * 1024 / 1e6


def submission(slurm):
    with new_site(slurm) as site:
        site.keep_jobs_queued()
        site.wrap("sbatch", '$real "$@"; date +%s.%N >>"$here/submitted"')
        pr = site.open_pr()
        answers, latencies = [], []
        for number in range(ROUNDS + 1):
            began, answered = comment(site, pr, eight_jobs(number))
            site.settle()
            answers.append(answered * 1000)
            latencies.append(float((site.directory / "submitted").read_text().split()[-1]) - began)
        tell("webhook answered, 8 jobs", answers, "ms")
        tell("comment to last sbatch, 8 jobs, first fetch", latencies[0])
        tell("comment to last sbatch, 8 jobs", latencies[1:])
        directory = site.job_dir(site.job_comments(pr)[-1])
        usage = subprocess.check_output(["du", "-s", "--block-size=1", directory], text=True)
        tell("disk for a further job", int(usage.split()[0]) / 1e6, "MB")


def start_and_end(slurm):
    with new_site(slurm) as site:
        pr = site.open_pr({"work.sh": "date +%s.%N >began; sleep 6; date +%s.%N >ended"})
        answers, starts, ends = [], [], []
        for _ in range(ROUNDS + 1):
            began, answered = comment(site, pr, ONE)
            site.settle()
            job = site.wait_for(site.job_comments(pr)[-1], FINISHED)
            ends.append(time.time() - float((site.job_dir(job) / "ended").read_text()))
            starts.append(float((site.job_dir(job) / "began").read_text()) - began)
            answers.append(answered * 1000)
            assert "mermaid" in job.body
        tell("webhook answered, 1 job", answers, "ms")
        tell("comment to job start, first fetch", starts[0])
        tell("comment to job start", starts[1:])
        tell("job end to result", ends)
        site.settle()
        tell("idle memory after these builds, serve", megabytes(site), "MB")
        site.stop()
        site.start("event-handler").spawn("job-manager")
        site.build(pr, ONE)
        site.settle()
        tell("idle memory after a build, event-handler and job-manager", megabytes(site), "MB")


def neighbours(slurm):
    """One pull request is in trouble with 14 targets. How long does another wait?"""
    fourteen = "\n".join(f"bot: build on:arch=z0 for:arch=t{n}" for n in range(14))
    entries = "".join(f"- p{n}-1.0.eb\n" for n in range(150_000))
    troubles = {
        "nothing": None,
        "a silent git server": {"a": "b"},
        "a hanging hook": hook("__import__('time').sleep(3600)"),
        "150,000 easyconfigs": {"easystacks/all.yml": f"easyconfigs:\n{entries}"},
    }
    for name, files in troubles.items():
        with new_site(slurm) as site, socket.create_server(("127.0.0.1", 0)) as silent:
            site.keep_jobs_queued()
            site.configure(buildenv={"allow_update_submit_opts": "true"})
            proxy = f"-c http.proxy=127.0.0.1:{silent.getsockname()[1]}"
            if "silent" in name:
                detour = (
                    f'[[ $* == *refs/pull/2/* ]] && no_proxy= NO_PROXY= exec $real {proxy} "$@"'
                )
                site.wrap("git", f'{detour}; exec $real "$@"')
            site.wrap(
                "sbatch", '$real "$@"; [[ $PWD != */pr_1/* ]] || date +%s.%N >>"$here/sbatch"'
            )
            other = site.open_pr()
            site.say(other, ONE)
            troubled = site.open_pr(files)
            if files:
                troubled.comment(fourteen, by="maintainer")
            answers, jobs = [], []
            for number in range(ROUNDS):
                time.sleep(1)
                answers.append(time_to_reply(site, other, "bot: help", "Commands for"))
                command = f"bot: build on:arch=z0 for:arch=x{number}"
                before, began = sbatch_times(site), comment(site, other, command)[0]
                site.wait_until(lambda s=site, b=before: sbatch_times(s) != b, "sbatch")
                jobs.append(sbatch_times(site)[-1] - began)
            tell(f"beside {name}: comment to reply", answers)
            tell(f"beside {name}: comment to sbatch", jobs)
            tell(f"beside {name}: memory", megabytes(site), "MB")
            if files:
                time.sleep(10)  # the rounds have used up the writes that the bot may make at once
                waited = time_to_reply(site, troubled, "bot: cancel", "ancelled|earlier command")
                tell(f"in spite of {name}: cancel to reply", waited)


def sbatch_times(site):
    return list(map(float, (site.directory / "sbatch").read_text().split()))


def time_to_reply(site, pr, text, pattern):
    def replies():
        return sum(bool(re.search(pattern, each.body)) for each in pr.bot_comments)

    before, began = replies(), comment(site, pr, text)[0]
    site.wait_until(lambda: replies() > before, "the reply", timeout_s=900)
    return time.time() - began


def burst(slurm):
    for size in (50, 500):
        with new_site(slurm) as site:
            site.keep_jobs_queued()
            site.configure(bot_control={"max_jobs_per_pr": 1000})
            pr = site.open_pr()
            site.github.webhook_url = None
            for _ in range(size):
                pr.comment(ONE, by="maintainer")
            waiting = site.github.deliveries[-size:]
            site.github.webhook_url = site.url
            began = time.time()
            with ThreadPoolExecutor(size) as senders:
                answers = list(senders.map(site.github.redeliver, waiting))
            in_time = sum(each.status == 200 and each.duration_s < 10 for each in answers)
            tell(
                f"burst of {size}: {in_time} answered in time, the last after", time.time() - began
            )


def requests(slurm):
    with new_site(slurm) as site:
        pr = site.open_pr({"work.sh": BUILD_OF_200_S})
        before = len(site.github.requests)
        site.say(pr, ONE)
        site.wait_until(lambda: FINISHED in pr.bot_comments[0].body, "the result", timeout_s=300)
        site.settle()
        made = site.github.requests[before:]
        tell("API requests for a 200 s build", len(made), "")
        print(*(f"  {each.method} {each.path}" for each in made), sep="\n")


def short_of_writes(slurm):
    """Ten pull requests of 14 targets ask for more writes than an hour has."""
    with new_site(slurm, large_repository=False) as site:
        nodes = {f"z{n}": {"cpu_subdir": f"z{n}"} for n in range(14)}
        site.configure(
            architecturetargets=node_types(**nodes),
            buildenv={"default_targets": " ".join(nodes)},
            reports={"summary": "auto"},
        )
        prs = [site.open_pr({"work.sh": f"sleep 35 # {n}"}) for n in range(10)]
        answers, lags = [], []

        def answered(pr, text):
            began, sent = time.time(), pr.comment(text, by="maintainer")
            site.wait_until(lambda: sent.reactions, "a reaction")
            answers.append(time.time() - began)

        def summed_up(pr):
            site.wait_until(
                lambda: "14 of 14" in "".join(c.body for c in pr.bot_comments[:2]),
                "a summary",
                1800,
            )
            seen_at = time.time()
            ends = site.query(f"SELECT max(ended_at) FROM listings WHERE pr = {pr.number}")
            lags.append(seen_at - ends[0][0])

        with ThreadPoolExecutor(10) as pool:
            list(pool.map(answered, prs, ["bot: build"] * 10))
            waits = [pool.submit(summed_up, pr) for pr in prs]
            while not all(each.done() for each in waits):
                time.sleep(30)
                answered(prs[0], "bot: help")
            [each.result() for each in waits]
        tell("a command's answer", answers)
        tell("from the last job's end to the summary", lags)
        results = sum(FINISHED in each.body for pr in prs for each in pr.bot_comments)
        writes = sum(each.method != "GET" for each in site.github.requests)
        print(f"{writes} writes; {results} of 140 job comments have their result")


def many_jobs(slurm):
    with new_site(slurm, large_repository=False) as site:
        site.github.latency_s = 0
        site.keep_jobs_queued()
        site.configure(
            github={"limit_writes": "no"},
            job_manager={"poll_interval": 5},
            profiling={"mode": "off"},
        )
        for program in ("squeue", "sacct", "sinfo", "scontrol"):
            site.wrap(program, f'echo {program} >>"$here/calls"; exec $real "$@"')
        calls = site.directory / "calls"
        site.start()
        for total, commands in ((16, 2), (1000, 123), (2000, 125)):
            for first in range(0, commands, 5):
                site.say(site.open_pr(), eight_jobs(*range(min(5, commands - first))))
            assert len(site.queue()) == total
            calls.write_text("")
            site.wait_until(lambda: calls.read_text().count("squeue") >= 2, "two polls")
            polls = calls.read_text().count("squeue")
            tell(
                f"{total} live jobs: Slurm calls a poll", len(calls.read_text().split()) / polls, ""
            )
            tell(f"{total} live jobs: memory", megabytes(site), "MB")


def long_run(slurm):
    with new_site(slurm, large_repository=False) as site:
        site.github.latency_s = 0
        site.configure(github={"limit_writes": "no"}, profiling={"mode": "off"})
        for number in range(1, 26):
            pr = site.open_pr()
            site.say(pr, eight_jobs(*range(5)))
            for job in site.job_comments(pr):
                site.wait_for(job, FINISHED)
            if number in (5, 15, 25):
                tell(f"memory after {40 * number} builds", megabytes(site), "MB")


def main():
    every = [submission, start_and_end, neighbours, burst, requests, short_of_writes]
    every += [many_jobs, long_run]
    chosen = [each for each in every if each.__name__ in sys.argv[1:] or not sys.argv[1:]]
    if not chosen:
        sys.exit(f"The measurements are {', '.join(each.__name__ for each in every)}.")
    with own_cluster() as slurm:
        for measurement in chosen:
            measurement(slurm)


if __name__ == "__main__":
    main()
