"""A site stops the original bot and starts this one, with jobs at every stage."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from eessi_bot.service.wiring import open_bot
from tasks.legacy import take_over_finished
from tests.support.original_bot import OriginalBot
from tests.support.site import FINISHED, SCRIPTED
from tools.model import Deploy, PullRef

STARTED = ("submitted", "released", "running")


@pytest.fixture
def old(site):
    return OriginalBot(site)


@pytest.fixture
def pr(site):
    site.repo = site.github.create_repo("centre/stack", SCRIPTED)
    return site.repo.open_pr({"notes.txt": "A change.\n"})


def test_jobs_at_every_stage_are_reported_once_in_their_own_comments(site, old, pr):
    waits = "touch waits; until [ -e go ]; do sleep 0.2; done"
    running = old.submitted(pr, work=waits, listed="submitted", rows=STARTED)
    unseen = old.submitted(pr, "--hold")
    ended = old.finished(pr, listed="submitted", rows=STARTED)
    ended_unseen = old.finished(pr, listed=None, rows=("submitted",))
    reported = [old.finished(pr), old.finished(pr, listed=None)]
    held_on_purpose = old.submitted(pr, "--hold", listed="submitted", rows=STARTED[:2])
    first_lines = running.comment.body.partition("\n|")[0]
    site.wait_until((running.directory / "waits").exists, "the job to run")

    site.start()
    site.wait_for(unseen.comment, FINISHED)
    site.restart()
    (running.directory / "go").touch()

    site.wait_for(running.comment, FINISHED)
    site.settle()
    for job in (running, unseen, ended):
        assert job.statuses == [*STARTED, "finished", "test result"]
        assert "✅ **Built**" in job.comment.body
        assert (old.ids_dir / "finished" / job.id).readlink() == job.directory
    assert ended_unseen.statuses == ["submitted", "finished", "test result"]
    assert running.comment.body.startswith(first_lines)
    assert [job.comment.edits for job in reported] == [0, 0]
    assert len(pr.comments) == 7
    assert [(j["id"], j["reason"]) for j in site.queue()] == [(held_on_purpose.id, "JobHeldUser")]


def test_a_job_is_released_on_the_cluster_where_the_poll_command_finds_it(site, old, pr):
    cluster = site.slurm.run("sacctmgr", "-nP", "show", "cluster", "format=cluster").split()[0]
    site.wrap("scontrol", 'echo "$*" >>"$here/calls"; exec $real "$@"')
    commands = {"poll_command": f"squeue -M {cluster}"}
    site.configure(job_manager=commands | {"scontrol_command": "scontrol -M %%(cluster)s"})
    job = old.submitted(pr, "--hold", "--begin=now+1day")

    assert site.run("job-manager", "-i", "1").returncode == 0

    assert f"-M {cluster} release {job.id}" in (site.directory / "calls").read_text()
    assert job.statuses == ["submitted", "released"]


def test_finished_jobs_are_adopted_once_from_their_files_alone(site, old, pr):
    other = site.github.create_repo("centre/other", SCRIPTED).open_pr({"a": "b"})
    jobs = [old.finished(pr, month="2025.07", legacy=True), old.finished(pr)]
    old.finished(other)
    old.finished(pr, listed="submitted")
    bots = [open_bot(site.config_path) for _ in range(4)]
    ref = PullRef("centre/stack", pr.number)

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda bot: take_over_finished(bot, ref), bots))

    builds = bots[0].store.builds.of_number(pr.number)
    assert [
        (bots[0].store.jobs.first_of(b.id).link, b.directory, b.comment.id) for b in builds
    ] == [(job.link, job.directory, job.comment.id) for job in jobs]
    for build in builds:
        assert (str(build.target), build.target.node_type) == ("x86_64/amd/zen4/default", "zen4")
        assert build.report.artefacts == ("eessi-2025.06-software-1756113243.tar.gz",)
        assert build.result(require_tests=True) == "built" and build.owner == "maintainer"
    assert site.github.requests == []
    assert bots[0].store.outbox.waiting() == 0


def test_a_wrong_metadata_file_reaches_no_other_comment_or_pull_request(site, old, pr):
    second = site.repo.open_pr({"a": "b"})
    foreign = site.github.create_repo("centre/other", SCRIPTED).open_pr({"a": "b"})
    bystander = old.finished(second)
    persons = pr.comment("Looks good.", by="maintainer")
    jobs = [old.finished(pr, listed="submitted", rows=STARTED) for _ in range(3)]
    jobs[0].write_metadata("centre/stack", pr.number, persons.id)
    jobs[1].write_metadata("centre/stack", second.number, bystander.comment.id)
    jobs[2].write_metadata("centre/other", foreign.number, -1)
    deployed = old.finished(pr)
    deployed.write_metadata("centre/stack", pr.number, bystander.comment.id)
    bot, ref = open_bot(site.config_path), PullRef("centre/stack", pr.number)
    take_over_finished(bot, ref)
    with bot.store.builds.edit(bot.store.builds.of(ref)[0].id) as build:
        build.deploys.append(Deploy("upload", 1))
        bot.show(build)

    assert site.run("job-manager", "-i", "1").returncode == 0

    assert (persons.edits, bystander.comment.edits, foreign.comments) == (0, 0, [])
    assert [FINISHED in job.comment.body for job in jobs] == [True, False, False]
    assert deployed.statuses[-1] == "uploaded"


def test_a_job_whose_comment_was_deleted_gets_a_new_one(site, old, pr):
    job = old.finished(pr, listed="submitted", rows=STARTED)
    job.comment.delete()

    assert site.run("job-manager", "-i", "1").returncode == 0

    (comment,) = pr.comments
    assert comment.body.startswith("New job on instance `eessi-bot` for repository `default`")
    assert site.job_id(comment) == job.id and FINISHED in comment.body


def test_a_job_of_another_name_is_another_instances(site, old, pr):
    site.configure(buildenv={"job_name": "our-bot"})
    ours = old.submitted(pr, "--begin=now+1day", listed="submitted")
    old.submitted(pr, "--begin=now+1day", "--job-name=another-bot")

    site.run("job-manager", "-i", "1")

    assert site.query("SELECT data ->> '$.ref.id' FROM jobs") == [(ours.link.name,)]
