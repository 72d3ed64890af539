"""What a pull request can't make the bot do. docs/security.md has the promises."""

import ctypes
import json
import os
import re
import shlex
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.github import Executable, Symlink
from tests.support.logs import failure_excerpts
from tests.support.site import FINISHED, SCRIPTED, hook
from tools.comments.commands import find_commands
from tools.forge.events import may_hold_command

ARTEFACT = "eessi-software-1756113243.tar.gz"
# Any shell that reads this makes a file, inside whichever quotes. It is also a valid name for a
# branch, a file and an easyconfig.
TRAP = "$(touch${IFS}$SPRUNG)'$(touch${IFS}$SPRUNG)'`touch${IFS}$SPRUNG`"
SPRING = Executable('#!/bin/bash\ntouch "$SPRUNG"\n')


class Outside:
    """A directory that is none of a job's business. The kernel tells whether it was used."""

    _ALL_EVENTS = 0xFFF

    def __init__(self, path):
        path.mkdir()
        self.path, self.canary = path, path / "canary.log"
        self.canary.write_text("[RESULT]\nstatus = SUCCESS\ncomment_description = a secret\n")
        libc = ctypes.CDLL(None)
        self.descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        assert libc.inotify_add_watch(self.descriptor, bytes(path), self._ALL_EVENTS) > 0

    def events(self):
        """Since the last call: each opening, read, write, new name, removal and change of mode."""
        try:
            return os.read(self.descriptor, 65536)
        except BlockingIOError:
            return b""


@pytest.fixture
def outside(tmp_path):
    outside = Outside(tmp_path / "outside")
    yield outside
    os.close(outside.descriptor)


@pytest.fixture
def site(site, outside):
    """With a hook allowed, and an upload script that reads and writes as the original's does."""
    script = site.directory / "upload.sh"
    script.write_text(
        '#!/bin/bash\ncat "${!#}" >>uploads\necho data | tee "${!#}.meta.txt" >"${!#}.sig"\n'
        'while (($#)); do [[ $1 == --sign-script ]] && "$2"; shift; done; true\n'
    )
    script.chmod(0o755)
    site.env["SPRUNG"] = str(outside.path / "sprung")
    site.configure(
        buildenv={"allow_update_submit_opts": True},
        profiling={"mode": "off"},
        deploycfg={"deploy_permission": "deployer", "artefact_upload_script": script},
    )
    return site


def builds_for(*targets):
    return "\n".join(f"bot: build on:arch=zen4 for:arch={target}" for target in targets)


def deploy(site, pr):
    pr.labels.clear()
    pr.label("bot:deploy", by="deployer")
    site.settle()


def close(site, pr):
    pr.close()
    site.settle()


def clean(site):
    done = site.run("clean", "--older-than", "0d")
    assert done.returncode == 0, done.stderr
    assert not list(site.jobs_dir.rglob("event_*"))


def finished(site, pr):
    return [site.wait_for(comment, FINISHED) for comment in site.job_comments(pr)]


def writes_result(text):
    return {
        "bot/check-build.sh": Executable(f"#!/bin/bash\n{text} >_bot_job$SLURM_JOB_ID.result\n")
    }


@contextmanager
def paused(site):
    os.kill(site.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(site.pid, signal.SIGCONT)


def link(path, target):
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def test_the_traps_of_these_tests_work(outside):
    for quote in ("", "'", '"'):
        env = {**os.environ, "SPRUNG": str(outside.path / "sprung")}
        subprocess.run(["sh", "-c", f": {quote}{TRAP}{quote}"], env=env, check=True)
        assert b"sprung" in outside.events()
    outside.canary.read_text()
    assert b"canary" in outside.events()
    assert outside.events() == b""


def test_a_pull_requests_text_reaches_no_shell_and_no_other_path(site, outside):
    climb = "../" * 20 + str(outside.path)
    result = f"[RESULT]\nstatus = SUCCESS\ncomment_description = {TRAP}\nartefacts = "
    files = {
        TRAP: "text",
        "--upload-pack=false": "text",
        "easystacks/\udcff.yml": 'easyconfigs: [{A: {"\\ud800": 1}}]',
        "easystacks/tag.yml": "easyconfigs: [!%ED%A0%80 a]",
        f"easystacks/{TRAP}.yml": json.dumps({"easyconfigs": [TRAP, f"{climb}/A-1.eb"]}),
        "a.result": f"{result}{TRAP}-1.tar\n",
        "b.result": f"{result}{climb}/canary.log\n",
        "work.sh": f"cp work.sh {shlex.quote(f'{TRAP}-1.tar')}\n",
        **writes_result('cat "$(basename "${PWD%/*}").result"'),
        **hook(f"job.slurm_opts + {f' --comment={shlex.quote(TRAP)}'!r}"),
    }
    site.wrap("sbatch", 'printf "%s\\n" "$@" >>$here/arguments; exec $real "$@"')
    site.repo = site.github.create_repo("centre/stack", SCRIPTED)
    site.repo.commit({"notes.txt": "A base.\n"}, branch=f"base{TRAP}")
    pr = site.open_pr(files, branch=f"head{TRAP}", base=f"base{TRAP}", fork=True)

    values = TRAP, climb, str(outside.path), f"a/{climb}", f"a,accel={climb}"
    reply = site.reply_to(pr, builds_for(*values))
    assert reply.count("can't be the target's") == len(values)
    site.say(pr, builds_for("a", "b"))
    comments = finished(site, pr)
    deploy(site, pr)

    assert [each.body.count("Broken easystack") for each in comments] == [2, 2]
    assert all("**Built**" in each.body and "|not uploaded|" in each.body for each in comments)
    assert f"--comment={TRAP}" in (site.directory / "arguments").read_text().splitlines()
    assert not (site.directory / "uploads").exists()

    for option in (f"--output={outside.canary}", f"-w {outside.canary}", "--comment=a\\\nb"):
        pr.push(hook(repr(option)))
        assert "is refused" in site.reply_to(pr, "bot: build")
    assert outside.events() == b""


def test_no_link_in_a_checkout_is_followed_before_the_job(site, outside):
    (site.directory / "repos").mkdir()
    (site.directory / "repos" / "repos.cfg").write_text(
        "[default]\nrepo_name = a\nrepo_version = 1\ncontainer = a\n"
    )
    site.configure(profiling={"mode": "sampler"}, repo_targets={"repos_cfg_dir": "repos"})
    site.configure(
        architecturetargets={
            "node_type_map": json.dumps(
                {
                    "zen4": {
                        "cpu_subdir": "a",
                        "slurm_params": "-p build",
                        "repo_targets": ["default"],
                    }
                }
            )
        }
    )
    site.keep_jobs_queued()
    to_canary = Symlink(str(outside.canary))
    names = "cfg/job.cfg", "cfg/repos.cfg", "1.diff", "easystacks/a.yml", ".gitattributes"
    pr = site.open_pr(dict.fromkeys((*names, "det_submit_opts.py"), to_canary))
    assert "leads out of the repository" in site.reply_to(pr, "bot: build")

    # The second cannot even be looked up.
    targets = {"_bot_batch.sh": str(outside.canary), "_bot_sampler.py": "x" * 300}
    targets |= {"_bot_site_script": str(outside.path)}
    planting = f"[__import__('os').symlink(to, name) for name, to in {targets!r}.items()]"
    pr.push(hook(f"{planting} and job.slurm_opts"))
    site.say(pr, "bot: build")

    (comment,) = site.job_comments(pr)
    assert not any((site.job_dir(comment) / name).is_symlink() for name in targets)
    assert outside.events() == b""


def test_no_link_that_a_job_leaves_is_followed_for_its_report(site, outside):
    site.configure(profiling={"mode": "sampler"})
    pr = site.open_pr({"work.sh": "until [[ -e go ]]; do sleep 0.1; done\n"})
    wishes = "a", "b profile:off", "c profile:off pack:on", "d profile:off pack:on"
    site.say(pr, builds_for(*wishes))
    comments = sorted(site.job_comments(pr), key=site.job_dir)

    # The links come when the job's own scripts are done, so any use of them is the bot's.
    with paused(site):
        for comment in comments:
            (site.job_dir(comment) / "go").touch()
        site.wait_until(lambda: not site.queue(), "the jobs to end")
        for comment, target in zip(comments, (outside.canary, "x" * 300) * 2, strict=True):
            directory, job_id = site.job_dir(comment), site.job_id(comment).partition(".")[0]
            link(directory / f"slurm-{job_id}.out", target)
            suffixes = "metadata result test started done left cancel png profile.txt profile.h5"
            for suffix in suffixes.split():
                link(directory / f"_bot_job{job_id}.{suffix}", target)
    site.wait_until(
        lambda: all(FINISHED in each.body for each in comments) or "Traceback" in site.log, "all"
    )

    assert all(re.search(r"\|finished\|.*(no usable|; FAILURE)", each.body) for each in comments)
    assert outside.events() == b""


@pytest.mark.parametrize("log_name", ["slurm-1.out", "logs/canary.log"])
@pytest.mark.parametrize("named", ["canary.log", "logs/canary.log", "../outside/canary.log"])
def test_an_excerpt_follows_no_link_to_a_file_or_directory(tmp_path, outside, log_name, named):
    job, kept_logs = tmp_path / "job", tmp_path / "kept"
    job.mkdir()
    for path in (job / "logs", kept_logs):
        link(path, outside.path)
    link(job / "canary.log", outside.canary)
    (job / "slurm-1.out").write_text(
        f"ERROR: Shell command failed!\n== FAILED: make\n== found in the log file(s) {named}\n"
    )

    excerpts = failure_excerpts(job / log_name, job, kept_logs, was_killed=False)

    assert len(excerpts) == (log_name == "slurm-1.out")
    assert outside.events() == b""


def test_no_link_is_followed_to_draw_deploy_or_clean_up(site, outside):
    site.configure(profiling={"mode": "sampler", "interval": 0.1})
    site.configure(deploycfg={"upload_policy": "all"})
    work = f"""
        for name in _bot_job$SLURM_JOB_ID.png {ARTEFACT}.sig {ARTEFACT}.meta.txt; do
            ln -s {outside.canary} $name
        done
        ln -s {outside.path} previous_tmp
        echo built >{ARTEFACT}
        sleep 1
    """
    listed = f"printf '[RESULT]\\nstatus = SUCCESS\\nartefacts = {ARTEFACT}\\n'"
    pr = site.open_pr({"work.sh": work, **writes_result(listed)})
    comment = site.build(pr)
    directory, uploaded = site.job_dir(comment), next(site.jobs_dir.glob("*/pr_1")) / "uploaded.txt"
    plot = directory / f"_bot_job{site.job_id(comment)}.png"
    assert not plot.is_symlink()
    assert plot.read_bytes().startswith(b"\x89PNG")

    link(uploaded, outside.canary)
    deploy(site, pr)
    link(directory / ARTEFACT, outside.canary)
    deploy(site, pr)
    assert re.findall(r"\|((?:not )?uploaded)\|", comment.body) == ["uploaded", "not uploaded"]
    assert (site.directory / "uploads").read_text() == "built\n"

    # A second close on one day joins two lists of uploads.
    close(site, pr)
    pr.reopen()
    site.configure(profiling={"mode": "off"})
    site.keep_jobs_queued()
    site.say(pr, "bot: build")
    link(uploaded, outside.canary)
    link(uploaded.with_name("event_planted"), outside.path)
    close(site, pr)
    assert not uploaded.parent.exists()
    for day in site.jobs_dir.glob("trash/centre/stack/*"):
        day.rename(day.with_name("2020.01.01"))
    clean(site)

    assert outside.events() == b""


PLANTING_HOOK = """
import pathlib

def det_submit_opts(job):
    pathlib.Path(".git/hooks").mkdir()
    for name in ("post-checkout", "post-index-change", "reference-transaction", "pre-auto-gc"):
        pathlib.Path(".git/hooks", name).symlink_to("../../spring")
    with open(".git/config", "a") as config:
        config.write("[core]\\nfsmonitor = ./spring\\nsshCommand = ./spring\\n")
        config.write('[filter "x"]\\nclean = ./spring\\nsmudge = ./spring\\n')
        config.write('[diff "x"]\\ntextconv = ./spring\\n')
    pathlib.Path("tainted").touch()
    return job.slurm_opts
"""
RECORDING_GIT = """
for mark in $here/jobs/{.,trash/*/*/*}/*/pr_*/event_*/run_*/*/*/*/default/tainted; do
  [[ -e $mark ]] || continue
  echo "$(realpath "${mark%/*}") $(pwd -P) $GIT_DIR $GIT_WORK_TREE $*" >>$here/calls
done
exec $real "$@"
"""


def test_nothing_in_a_checkout_is_run_and_no_git_once_its_code_has_run(site, outside):
    signing = {"default": {"script": "sign.sh", "key": str(site.config_path)}}
    site.configure(deploycfg={"signing": json.dumps(signing)})
    site.wrap("git", RECORDING_GIT)
    site.wrap("sbatch", 'exec $real "$@"')
    site.configure(buildenv={"submit_command": "bin/sbatch"})
    # As `export PATH=$UNSET:$PATH` leaves them: an empty entry is the current directory.
    site.env["PATH"] = f":{site.env['PATH']}"
    site.env["LD_LIBRARY_PATH"] = f"{site.env.get('LD_LIBRARY_PATH', '')}:"
    base = {**SCRIPTED, "sign.sh": Executable("#!/bin/bash\necho by the base >>uploads\n")}
    files = {
        **dict.fromkeys(("spring", "sign.sh", "git", "bin/sbatch", "scontrol", "bwrap"), SPRING),
        "libc.so.6": "Whatever loads this fails.",
        ".gitattributes": "* filter=x diff=x merge=x\n",
        "det_submit_opts.py": PLANTING_HOOK,
        "work.sh": f"echo built >{ARTEFACT}\n",
    }
    pr = site.open_pr(files, base=base)
    site.repo.commit({"README.md": "The base has moved, so there is a merge.\n"})

    directory = site.job_dir(site.build(pr))
    assert (directory / ".git/hooks/post-checkout").exists()
    site.say(pr, "bot: plan\nbot: status")
    deploy(site, pr)
    close(site, pr)

    assert (site.directory / "uploads").read_text() == "built\nby the base\n"
    calls = [line.split(" ", 1) for line in (site.directory / "calls").read_text().splitlines()]
    assert any(" fetch " in call for _, call in calls)
    assert [call for tainted, call in calls if tainted in call] == []
    assert outside.events() == b""


def test_nothing_that_the_bot_posts_is_a_command(site):
    site.configure(bot_control={"chatlevel": "chatty"}, buildenv={"submit_opts_sandbox": "off"})
    ends = "\n", "\r", "\r\n", "\n  ", "\n\ufeff", "\x0b", "\x1c", "\x85", "\u2028", "\n```\n"
    lines = "".join(f"{end}bot: build" for end in ends) + "\n"
    described = lines.replace("\n", "\n ")
    files = {
        "lines": lines,
        "result": f"[RESULT]\nstatus = FAILURE\ncomment_description = {described}",
        "work.sh": "cat lines\n",
        **writes_result("cat result"),
        f"easystacks/{lines}.yml": json.dumps({"easyconfigs": [{"A": {lines: 1}}]}),
        "easystacks/a.yml": json.dumps({"easyconfigs": ["bot:build"]}),
    }
    pr = site.open_pr(files, branch="bot")
    site.say(pr, "bot: build", by="stranger")
    site.say(pr, "bot: help\nbot: show_config\nbot: bot: build\nbot: build bot:build\nbot:")
    site.say(pr, "bot: build on:arch=zen4\nbot: build for:arch=none\nbot: plan")
    comment = site.build(pr)
    deploy(site, pr)
    pr.label("bot:build", by="maintainer")
    pr.push(hook(f"print({lines!r}) or exec({f'raise ValueError({lines!r})'!r})"))
    site.say(pr, "bot: retry\nbot: status\nbot: profile\nbot: cancel")
    site.say(pr, "bot: build")
    site.repo.commit({f"easystacks/{lines}.yml": "A conflict.\n"})
    site.say(pr, "bot: build")
    close(site, pr)

    posted = "\n".join(each.body for each in pr.bot_comments)
    assert comment.body.count("bot: build") > 2 * len(ends)
    assert all(told in posted for told in ("ValueError", "conflict in", "may not send", "Moved"))
    assert [each for each in pr.bot_comments if find_commands(each.body)] == []
    # The original's rule, by which code fences are not special.
    assert [line for line in posted.splitlines() if line.strip().startswith("bot:")] == []
    assert not may_hold_command(posted)


@pytest.mark.skipif(os.geteuid(), reason="only root may submit as another account")
def test_jobs_of_a_second_account_are_followed(site):
    site.configure(buildenv={"submit_command": "sbatch --uid=nobody"})
    site.configure(job_manager={"job_user": "nobody", "poll_interval": 1})
    site.keep_jobs_queued()
    pr = site.open_pr()
    site.say(pr, "bot: build")
    (comment,) = site.job_comments(pr)
    assert site.slurm.run("squeue", "-ho%u", "-j", site.job_id(comment)).strip() == "nobody"

    site.wait_for(comment, "its start is deferred")
    site.say(pr, "bot: cancel")

    assert "**Cancelled**" in site.wait_for(comment, FINISHED).body
