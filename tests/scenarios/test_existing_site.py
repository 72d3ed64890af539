"""A site's app.cfg, templates and scripts as they were written for the original bot."""

import configparser
import re
import subprocess

import pytest

from tests.support.github import Executable
from tests.support.paths import SHARED_DATA
from tests.support.site import FINISHED, NEVER_STARTS, hook, node_types

SAMPLES = SHARED_DATA


def use_sample(site, name, repo_ids):
    """The sample with its paths, accounts and Slurm commands pointed at the test's own."""
    if not (SAMPLES / name).exists():
        pytest.skip(f"{name} is not beside the project")
    parser = configparser.ConfigParser(interpolation=None)
    text = (SAMPLES / name).read_text()
    parser.read_string(re.sub(r"/(srv|cluster|home|gpfs)/", f"{site.directory}/", text))
    own = site.settings
    site.settings = {section: dict(parser[section]) for section in parser.sections()}
    repos = site.directory / "repos"
    repos.mkdir()
    keys = "repo_name = stack.example\nrepo_version = 2023.06\ncontainer = docker://image\n"
    (repos / "repos.cfg").write_text("".join(f"[{repo_id}]\n{keys}" for repo_id in repo_ids))
    site.configure(
        github={**own["github"], "installation_id": site.github.installation_id},
        buildenv={**own["buildenv"], "submit_command": "sbatch", "clone_git_repo_via": "https"},
        job_manager={"poll_command": "squeue --clusters=lab", "poll_interval": 1},
        repo_targets={"repos_cfg_dir": repos},
    )
    # Records what the site would submit, and runs it where this cluster can.
    site.wrap(
        "sbatch",
        'printf "%s\\n" "$@" >"$here/submitted"\n'
        'for word; do [[ $word =~ ^--(part|constr|get-user) ]] || kept+=("$word"); done\n'
        'exec $real "${kept[@]/per-task=16/per-task=1}"',
    )


def submitted_options(site):
    return (site.directory / "submitted").read_text().splitlines()


def test_the_sample_of_the_present_format_builds_in_its_own_words(site):
    use_sample(site, "site-app.cfg", ["fjordvik-2025.06-compat"])
    site.configure(buildenv={"local_tmp": f"{site.directory}/scratch/${{SLURM_JOB_ID}}"})
    pr = site.open_pr({"work.sh": 'echo "$TMPDIR" >tmpdir'})

    pr.comment("bot: build for:arch=x86_64/generic submit_args:--mem=1G", by="fcc-guest")
    pr.comment("bot: build for:arch=x86_64/generic", by="fcc-Bjorn")
    site.settle()

    refusal, comment = pr.bot_comments
    assert "Sorry, `fcc-guest`: builds on skarv" in refusal.body
    assert "100% of requests" in refusal.body
    job_id = re.search(r"job id `(\d+)`", site.wait_for(comment, FINISHED).body)[1]
    assert submitted_options(site)[:10] == [
        "--time=24:00:00",
        "--account=stack01",
        "--nodes=1",
        "--export=NONE",
        "--get-user-env",
        "--output=slurm-%j.out",
        "--comment=stack build #bot",
        "--hold",
        "--partition=normal",
        "--ntasks-per-node=8",
    ]
    assert "--job-name=stack-prod" in submitted_options(site)
    assert comment.body.startswith(
        ":hammer: `fcc-bot-skarv` has taken on a build (target: `fjordvik-2025.06-compat`)\n"
        "Node: `x86_64-generic`\nTarget: `x86_64/generic`\nFiles are in `"
    )
    assert [line.split("|", 2)[2] for line in comment.body.splitlines()[-5:-1]] == [
        f"submitted|queued as job id `{job_id}`, on hold for now|",
        "released|handed to Slurm, waiting for a node|",
        f"running|`{job_id}` has started on a node|",
        "finished|<b>SUCCESS</b>|",
    ]
    directory = site.job_dir(comment)
    assert f"/scratch/{job_id}/eessi_job." in (directory / "tmpdir").read_text()
    ids = site.directory / "projects/stack/jobs/ids"
    assert (ids / "finished" / job_id).readlink() == directory
    assert list((ids / "submitted").iterdir()) == []


def test_the_sample_of_the_old_format_builds_with_a_delayed_begin(site):
    use_sample(site, "site-app-legacy.cfg", ["fjordvik-2023.06-software"])
    site.wrap("scontrol", '[[ $* != *release* ]] || exit 1; exec $real "$@"')
    site.configure(job_manager={"scontrol_command": "scontrol"})
    pr = site.open_pr()

    site.say(pr, "bot: build arch:zen2 repo:2023 accel:nvidia/cc80", by="fcc-astrid")

    (comment,) = site.job_comments(pr)
    site.wait_for(comment, FINISHED)
    assert "--hold" not in submitted_options(site)
    assert {"--begin=now+3", "--constraint=rome&ib", "--time=36:00:00"} <= set(
        submitted_options(site)
    )
    assert comment.body.startswith(
        "Fjordvik stack build by `fcc-bot-lomvi`: CPU `x86_64-amd-zen2`&nbsp;+ GPU `nvidia/cc80`, "
        "target `fjordvik-2023.06-software`<br/>Files are in `"
    )
    assert "earliest start in 3 s|\n" in comment.body
    assert "|received|" in comment.body
    directory = site.job_dir(comment)
    assert directory.match("run_000/linux_x86_64_amd_zen2/fjordvik-2023.06-software")
    assert (
        (directory / "cfg/job.cfg")
        .read_text()
        .strip()
        .endswith(
            "[architecture]\nsoftware_subdir = x86_64/amd/zen2\n"
            "os_type = linux\naccelerator = nvidia/cc80"
        )
    )


def test_a_job_on_a_named_cluster_is_released_followed_and_reported(site):
    site.wrap("scontrol", 'echo "$@" >>"$here/scontrol"; exec $real "$@"')
    site.configure(
        architecturetargets=node_types(zen4="--clusters=lab -p build"),
        job_manager={"scontrol_command": "scontrol --clusters=%%(cluster)s"},
    )

    comment = site.build(site.open_pr())

    assert "✅ **Built**" in comment.body
    released = f"--clusters=lab release {site.job_id(comment)}"
    assert released in (site.directory / "scontrol").read_text().splitlines()


def test_a_job_that_cannot_be_released_is_not_left_held(site):
    site.wrap(
        "scontrol", '[[ $* != *release* ]] || { echo Access denied >&2; exit 1; }; $real "$@"'
    )

    comment = site.build(site.open_pr())

    assert "**Cancelled**, since it could not be released." in comment.body
    assert "Access denied" in comment.body
    assert "|released|" not in comment.body
    assert site.queue() == []


def test_a_batch_script_can_come_from_a_git_repository(site):
    scripts = site.github.create_repo(
        "centre/scripts", {"jobs/own.slurm": "#!/bin/sh\n#SBATCH -t 9\n"}
    )
    site.configure(
        buildenv={
            "build_job_script": f"jobs/own.slurm@{scripts.clone_url}",
            "slurm_params": NEVER_STARTS,
        }
    )
    pr = site.open_pr({"scripts/jobs/own.slurm": "#!/bin/sh\n#SBATCH -t 1\n"})

    site.say(pr, "bot: build")

    assert [job["time"] for job in site.queue()] == ["9:00"]
    assert (site.job_dir(pr.bot_comments[0]) / "scripts/.git").is_dir()


def test_a_failed_fetch_is_told_in_the_sites_words(site):
    site.configure(
        download_pr_comments={"git_clone_failure": "No clone.", "git_clone_tip": "_Use `@{u}`._"}
    )
    site.start()
    site.repo = site.github.create_repo("centre/secret", {"a": "b"}, private=True)

    reply = site.reply_to(site.open_pr(), "bot: build")

    assert re.fullmatch(r"<pre>fatal: .*</pre>\n\nNo clone\.\n_Use `@\{u\}`\._", reply)


def test_names_and_results_with_special_characters_are_only_text(site):
    site.jobs_dir = site.directory / "jobs of the 'stack' team"
    site.configure(buildenv={"jobs_base_dir": site.jobs_dir, "allow_update_submit_opts": "on"})
    branch = "x;touch${IFS}pwned&$(id)"
    result = "[RESULT]\nstatus = SUCCESS\ncomment_description = 100% a|b\n  bot: build\n==> stray\n"
    check = Executable(f"#!/bin/sh\ncat >_bot_job$SLURM_JOB_ID.result <<'END'\n{result}END\n")
    files = {"bot/check-build.sh": check, **hook("'--comment=\"$(touch pwned)\"'")}

    comment = site.build(site.open_pr(files, branch=branch))

    assert "✅ **Built**" in comment.body
    assert "|finished|100% a&#124;b bot: build|\n" in comment.body
    assert list(site.directory.rglob("pwned")) == []


def test_a_job_whose_directory_or_comment_is_gone_is_still_reported(site):
    site.keep_jobs_queued()
    pr = site.open_pr()
    site.say(pr, "bot: build")
    subprocess.run(["rm", "-rf", site.job_dir(pr.bot_comments[0])], check=True)
    pr.bot_comments[0].delete()

    site.say(pr, "bot: cancel")

    site.wait_until(lambda: any(FINISHED in each.body for each in pr.bot_comments), "the report")
    assert len(site.job_comments(pr)) == 1


def test_rows_of_other_bots_survive_and_polls_cost_no_requests(site):
    site.wrap("squeue", 'echo >>"$here/polls"; exec $real "$@"')
    site.configure(job_manager={"poll_interval": 1}, buildenv={"slurm_params": NEVER_STARTS})
    pr = site.open_pr()
    site.say(pr, "bot: build")
    (comment,) = pr.bot_comments
    staged = "|Aug 25 09:14:03 UTC 2025|staged|by the ingestion|"
    comment.edit(f"{comment.body}\n{staged}", by="ingestion")
    polls = site.directory / "polls"
    site.wait_for(comment, "Slurm expects it to start")
    site.settle()

    requests, seen = len(site.github.requests), polls.stat().st_size
    site.wait_until(lambda: polls.stat().st_size >= seen + 2, "two more polls")
    assert len(site.github.requests) == requests

    site.say(pr, "bot: cancel")
    assert site.wait_for(comment, FINISHED).body.splitlines()[-3] == staged


def test_a_hold_in_the_sites_script_is_released_also_with_a_delayed_begin(site):
    script = site.directory / "own.slurm"
    script.write_text("#!/bin/sh\n#SBATCH --hold\n")
    (site.directory / "not a directory").touch()
    site.configure(
        buildenv={"build_job_script": script, "job_handover_protocol": "delayed_begin"},
        job_manager={"job_ids_dir": site.directory / "not a directory"},
    )

    site.say(site.open_pr(), "bot: build")

    (job,) = site.queue()
    assert job["reason"] != "JobHeldUser"
