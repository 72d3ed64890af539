"""The bot's own builder, with real EasyBuild on real Slurm: graphs, resuming and the sandbox."""

import functools
import hashlib
import http.server
import json
import re
import threading
import time

import pytest

from tests.support import easystacks
from tests.support.easystacks import BASE, jobs, listing, package, results
from tests.support.services import require
from tests.support.site import FINISHED, hook, node_types
from tools.store.findings import waste_by_software
from tools.store.overview import Filter, Overview


@pytest.fixture(autouse=True)
def _easybuild():
    require(easystacks.LMOD, "lmod")
    require("bwrap", "bubblewrap")


def accounted(site, job, fields):
    return site.slurm.run("sacct", "-nXP", "-o", fields, "-j", job).strip()


def meets(port):
    """A command that succeeds only if another build runs it at the same time."""
    return f"python3 -c \"import urllib.request as u; u.urlopen('http://127.0.0.1:{port}/meet/')\""


@pytest.fixture
def server(tmp_path):
    """It serves `server.files`, counts the requests, and lets two builds wait for each other."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/meet/"):
                meeting.wait(100)
                self.path = "/"
            else:
                running.requests.append(self.path)
            super().do_GET()

    meeting, files = threading.Barrier(2), tmp_path / "served"
    files.mkdir()
    handler = functools.partial(Handler, directory=files)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        running.requests, running.files = [], files
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield running
        running.shutdown()


@pytest.mark.slow_start
def test_a_graph_shows_all_failures_and_resumes_after_a_fix(site, server):
    site.configure(
        buildenv={"allow_update_submit_opts": "true"},
        architecturetargets=node_types(zen4="-p build --mem=500M"),
        submit_rules={"Left-*": "--mem=700M"},
    )
    site.github.permissions["statuses"] = "write"
    port = server.server_port
    files = (
        package("Base")
        | package("Left", ["Base"], meets(port))
        | package("Right", ["Base"], meets(port) + " && echo 'right.c:3: error: no luck' && false")
        | package("App", ["Left", "Right"])
        | listing("App", "Typo")
    )
    pr = site.open_pr(files, BASE | hook('job.slurm_opts + " --time=77"'))

    first = site.build(pr)

    assert results(first) == {
        "Base-1.0": "built",
        "Left-1.0": "built",
        "Right-1.0": "failed",
        "App-1.0": "blocked",
        "Typo-1.0": "failed",
    }
    assert "right.c:3: error: no luck" in first.body
    assert "`Typo-1.0` failed: no such easyconfig was found" in first.body
    ids = jobs(first)
    assert accounted(site, ids["Left-1.0"], "ReqMem,Timelimit") == "700M|01:17:00"
    assert accounted(site, ids["Base-1.0"], "ReqMem,Timelimit") == "500M|01:17:00"
    assert pr.bot_comments == [first]
    assert "|" not in first.body.partition("|date|")[0]
    assert not site.queue()
    site.settle()
    assert site.status(pr.head_sha).state == "failure"
    assert not easystacks.files_in(site.jobs_dir / "stack")

    pr.push(package("Right", ["Base"]) | listing("App"))
    second = site.build(pr, "bot: retry")

    assert results(second) == {
        "Base-1.0": "reused",
        "Left-1.0": "reused",
        "Right-1.0": "built",
        "App-1.0": "built",
    }
    assert "### ✅ **Built**" in second.body
    history = site.run("history", "jobs", "--format=csv").stdout
    assert all(re.search(rf"^{job},", history, re.M) for job in ids.values())


@pytest.mark.slow_start
def test_a_job_that_runs_out_of_memory_is_retried_alone(site):
    site.configure(
        architecturetargets=node_types(zen4="-p build --mem=250M --acctg-freq=task=1"),
        sizing={"mode": "apply"},
    )
    hog = "python3 -c \"import time; held = b'x' * 300 * 2**20; time.sleep(4)\""
    files = package("Base") | package("Big", ["Base"], hog) | package("App", ["Big"])
    pr = site.open_pr(files | listing("App"), BASE)

    comment = site.build(pr)

    assert set(results(comment).values()) == {"built"}
    assert re.search(r"`Big-1.0`: job \d+ ran out of its 250 MiB of memory", comment.body)
    assert "in 5 jobs" in comment.body
    assert accounted(site, jobs(comment)["App-1.0"], "ReqMem") != accounted(
        site, jobs(comment)["Big-1.0"], "ReqMem"
    )
    assert len(pr.bot_comments) == 1


def test_a_graphs_totals_are_those_of_sacct(site):
    site.configure(architecturetargets=node_types(zen4="-p build -c 2 --mem=1G"))
    spin = "timeout 3 sh -c 'while :; do :; done'; sleep 2"
    files = package("Good", run=spin) | package("Bad", run=f"{spin}; false")
    site.build(site.open_pr(files | package("App", ["Bad"]) | listing("Good", "App"), BASE))

    (listed,) = json.loads(site.run("builds", "--format=json").stdout)
    with Overview(site.jobs_dir / ".state") as store:
        (totals,) = store.totals(0, time.time(), Filter())
        waste = {each.name: each for each in waste_by_software(store, 0, Filter())}

    held, used, failed = {}, {}, []
    for job in listed["jobs"]:
        fields = ["sacct", "-nP", "-o", "CPUTimeRAW,TotalCPU,State", "-j", job]
        core_s, cpu, state = site.slurm.run(*fields).splitlines()[0].split("|")
        *_, minutes, seconds = cpu.split(":")
        held[job], used[job] = int(core_s), int(minutes) * 60 + float(seconds)
        failed += [job] * (state == "FAILED")
    # The job of App is withdrawn before it holds anything.
    ran = sum(map(bool, held.values()))
    assert (listed["state"], totals.builds, totals.passed, ran) == ("failed", 1, 0, 3)
    assert totals.amounts.core_s == sum(held.values())
    assert totals.amounts.byte_s == sum(held.values()) / 2 * 2**30
    # The first job may be too brief to be measured.
    measured = listed["jobs"][totals.amounts.measured_core_s < totals.amounts.core_s :]
    assert totals.amounts.measured_core_s == sum(held[each] for each in measured)
    assert totals.amounts.used_core_s == pytest.approx(sum(map(used.get, measured)), abs=0.01)
    assert [totals.amounts.lost_core_s, waste["Bad"].lost_core_s] == [held[e] for e in failed] * 2
    assert waste["Good"].lost_core_s == 0 and "App" not in waste


def test_with_one_job_the_graph_runs_side_by_side_in_it(site, server):
    site.configure(
        architecturetargets=node_types(zen4="-p build -c 2 --mem=1G"), easybuild={"max_jobs": 1}
    )
    meet = meets(server.server_port)
    hog = "python3 -c \"import time; held = b'x' * 200 * 2**20; time.sleep(3)\""
    files = package("Left", run=f"{meet} && {hog}") | package("Right", run=f"{meet} && sleep 3")
    pr = site.open_pr(files | listing("Left", "Right"), BASE)

    comment = site.build(pr)

    assert results(comment) == {"Left-1.0": "built", "Right-1.0": "built"}
    assert set(jobs(comment).values()) == {site.job_id(comment)}
    left, right = map(float, re.findall(r"<td>([\d.]+)\sMiB of 1\sGiB", comment.body))
    assert left > 200 > right


def test_a_cancel_stops_the_whole_graph_and_frees_its_disks(site, tmp_path):
    site.configure(buildenv={"local_tmp": tmp_path / "node"})
    run = "touch %(installdir)s/half && sleep 600"
    files = package("Base", run=run) | package("App", ["Base"]) | listing("App")
    pr = site.open_pr(files, BASE)
    site.say(pr, "bot: build")
    site.wait_until(lambda: "Dependency" in [job["reason"] for job in site.queue()], "the graph")
    site.wait_until(lambda: list(site.jobs_dir.rglob("half")), "the build")

    site.say(pr, f"bot: cancel jobid:{site.queue()[-1]['id']}")

    comment = site.wait_for(site.job_comments(pr)[0], FINISHED)
    assert "**Cancelled** by `maintainer`" in comment.body
    assert results(comment) == {"Base-1.0": "cancelled", "App-1.0": "cancelled"}
    assert not site.queue()
    assert not [*site.jobs_dir.rglob("half"), *(tmp_path / "node").iterdir()]


def test_a_build_is_confined(site, tmp_path):
    live, key = tmp_path / "live", site.github.private_key_path
    site.configure(easybuild={"installpath": live})
    (live / "software/Other").mkdir(parents=True)
    tries = {
        "key": f"grep -q PRIVATE {key}",
        "config": f"grep -q app_id {site.config_path}",
        "store": f"test -s {site.jobs_dir}/.state/bot.sqlite",
        "builds": f"ls {site.jobs_dir}/.staging/*/*/*/*/settings.json",
        "outside": f"touch {tmp_path}/escaped",
        "live": f"touch {live}/software/Other/escaped",
        "checkout": f"touch {site.jobs_dir}/*/pr_1/*/*/x86_64/amd/zen4/default/README.md",
        "sbatch": "timeout 20 sbatch --wrap=true",
        "scratch": "touch $HOME/.own /tmp/own /dev/shm/own",
    }
    lines = [f"({command}) >/dev/null 2>&1 && echo could {name}" for name, command in tries.items()]
    script = {"try.sh": "\n".join([*lines, "echo tried", "exit 1", ""])}
    run = f"bash {site.jobs_dir}/*/pr_1/*/*/x86_64/amd/zen4/default/try.sh"
    pr = site.open_pr(package("Nosy", run=run) | script | listing("Nosy"), BASE)

    comment = site.build(pr)

    assert "tried" in comment.body
    assert re.findall(r"could (\w+)", comment.body) == ["scratch"]


def test_without_bubblewrap_a_build_is_only_a_test_or_is_refused(site):
    site.wrap("bwrap", "echo 'No permissions to create new namespace' >&2; exit 1")
    site.configure(deploycfg={"deploy_permission": "maintainer"}, buildenv={"job_sandbox": "off"})
    pr = site.open_pr(package("Base") | package("App", ["Base"]) | listing("App"), BASE)

    comment = site.build(pr)
    pr.label("bot:deploy", by="maintainer")
    site.settle()

    assert "**Built as a test**" in comment.body
    assert "It was built as a test only" in pr.bot_comments[-1].body
    assert not easystacks.files_in(site.jobs_dir / "stack")

    site.configure(buildenv={"job_sandbox": None})
    refusal = site.build(pr).body
    assert "this site builds only in a sandbox" in refusal
    assert "No permissions to create new namespace" in refusal


@pytest.mark.slow_start
def test_sources_are_downloaded_once_and_cannot_be_poisoned(site, server):
    def from_source(name, address, checksum="", run="true"):
        more = f"source_urls = ['http://127.0.0.1:{server.server_port}/{address}']\n"
        more += "easyblock = 'Binary'\nsources = ['data.bin']\n"
        more += f"checksums = [{checksum!r}]" if checksum else ""
        ((path, text),) = package(name, run=run, more=more).items()
        return {path: text.replace("easyblock = 'Bundle'\n", "")}

    for address in "good", "evil":
        (server.files / address).mkdir()
        (server.files / address / "data.bin").write_text(address)
    checksum, is_good = hashlib.sha256(b"good").hexdigest(), "grep good %(installdir)s/data.bin"
    site.configure(easybuild={"max_jobs": 1}, architecturetargets=node_types(zen4="-c 2 --mem=1G"))
    evil = from_source("Checked", "evil", checksum) | from_source("Plain", "evil")
    options = {"Checked": "{ignore-checksums: true}"}
    site.build(site.open_pr(evil | listing("Checked", "Plain", **options), BASE))

    checked = from_source("Checked", "good", checksum, is_good)
    pr = site.open_pr(
        checked | from_source("Plain", "good", run="false") | listing("Checked", "Plain")
    )
    assert results(site.build(pr)) == {"Checked-1.0": "built", "Plain-1.0": "failed"}
    pr.push(from_source("Plain", "good", run=is_good))
    assert results(site.build(pr)) == {"Checked-1.0": "reused", "Plain-1.0": "built"}
    other = site.open_pr(checked | listing("Checked"))
    assert results(site.build(other)) == {"Checked-1.0": "built"}

    assert server.requests.count("/good/data.bin") == 2
    assert site.run("clean", "--older-than=0d").returncode == 0
    assert not easystacks.files_in(site.jobs_dir / ".staging")
    assert not easystacks.files_in(site.jobs_dir / ".sources")
