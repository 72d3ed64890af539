import json

import pytest

from tests.support.services import require
from tests.support.site import SCRIPTED, hook


@pytest.fixture(autouse=True)
def _hooks_allowed(site):
    site.keep_jobs_queued()
    site.configure(buildenv={"allow_update_submit_opts": "true", "submit_opts_timeout": 20})


def memory_of_jobs(site):
    return [job["memory"] for job in site.queue()]


def test_each_pull_request_gets_its_own_hook_and_one_without_keeps_the_options(site):
    for files in (hook("job.slurm_opts + ' --mem=1G'"), hook("'--mem 2G'"), None):
        site.say(site.open_pr(files), "bot: build")

    assert memory_of_jobs(site) == ["1G", "2G", "256M"]


def test_the_hook_is_off_unless_the_site_allows_it(site):
    site.configure(buildenv={"allow_update_submit_opts": None})

    site.say(site.open_pr(hook("1 / 0")), "bot: build")

    assert memory_of_jobs(site) == ["256M"]


def test_the_base_branchs_hook_and_then_the_sites_win_over_the_pull_requests(site):
    site.configure(buildenv={"submit_opts_source": "base"})
    pr = site.open_pr(hook("'--mem=1G'"), base=SCRIPTED | hook("'--mem=2G'"))
    site.say(pr, "bot: build")
    (site.directory / "det_submit_opts.py").write_text(hook("'--mem=3G'")["det_submit_opts.py"])
    site.say(pr, "bot: build profile:off")

    assert memory_of_jobs(site) == ["2G", "3G"]


def test_a_hook_that_fails_or_asks_too_much_means_no_job_and_a_reply(site):
    causes = {
        "1 / 0": "ZeroDivisionError",
        "__import__('missing_library')": "missing_library",
        "None": "None",
        "job.slurm_opts + ' --wr=id'": "`--wr=id` from det_submit_opts is refused",
        "'-o /tmp/elsewhere'": "`-o /tmp/elsewhere` from det_submit_opts is refused",
        "'--mem=1G; touch /tmp/x'": "`touch` is not an option",
    }
    for expression, cause in causes.items():
        reply = site.reply_to(site.open_pr(hook(expression)), "bot: build")
        assert reply.startswith("❌ **No job** for `x86_64/amd/zen4/default`")
        assert cause in reply

    site.configure(buildenv={"submit_opts_timeout": 1})
    assert "1 s" in site.reply_to(site.open_pr(hook("__import__('time').sleep(99)")), "bot: build")
    assert site.queue() == []


def test_without_bubblewrap_only_off_runs_a_pull_requests_hook_and_doctor_knows_it(site):
    site.wrap("bwrap", "echo no namespaces >&2; exit 1")
    pr = site.open_pr(hook("'--mem=1G'"))

    rows = json.loads(site.run("doctor", "--format", "json").stdout)
    (found,) = (row for row in rows if row["check"] == "sandbox")
    assert found["status"] == "failed"
    for text in site.reply_to(pr, "bot: build"), f"{found['found']} {found['mend']}":
        assert "no namespaces" in text and "install bubblewrap" in text
        assert "submit_opts_sandbox = off" in text
    assert site.queue() == []

    site.configure(buildenv={"submit_opts_sandbox": "off"})
    site.say(pr, "bot: build")
    assert memory_of_jobs(site) == ["1G"]


def test_the_hook_gets_the_job_and_sees_no_secret(site):
    require("bwrap", "bubblewrap")
    secrets = [site.github.private_key_path, site.jobs_dir / ".state/bot.sqlite", site.config_path]
    source = f"""
import json, os
def det_submit_opts(job):
    seen = [path for path in {list(map(str, secrets))} if os.path.exists(path)]
    with open(job.working_dir + "/seen.json", "w") as file:
        json.dump([job._asdict(), seen, str(os.environ)], file)
    return job.slurm_opts
"""
    pr = site.open_pr({"det_submit_opts.py": source})

    site.say(pr, "bot: build")

    directory = site.job_dir(pr.bot_comments[0])
    job, seen, environment = json.loads((directory / "seen.json").read_text())
    assert job == {
        "working_dir": str(directory),
        "arch_target": "x86_64/amd/zen4",
        "repo_id": "default",
        "slurm_opts": "-p build",
        "year_month": directory.relative_to(site.jobs_dir).parts[0],
        "pr_id": "pr_1",
        "accelerator": None,
        "owner": "maintainer",
        "submit_args": "",
    }
    assert seen == []
    assert site.github.webhook_secret not in environment


def test_a_broken_easystack_is_a_warning_and_the_build_goes_ahead(site):
    pr = site.open_pr({"easystacks/new.yml": "easyconfigs:\n  - A-1.eb\n      options: x\n"})

    comment = site.reply_to(pr, "bot: build")

    assert "⚠️ Broken easystack: " in comment
    assert "easystacks/new.yml" in comment
    assert len(site.queue()) == 1
