from tasks.builds import prepare
from tests.support.bench import targets
from tools.common.errors import BotError, TemporaryError
from tools.git.run import git, git_text

DOWN = TemporaryError("Slurm did not answer.")


def with_hook(bench, body, timeout_s=30):
    bench.push({"det_submit_opts.py": f"import time\ndef det_submit_opts(job):\n    {body}\n"})
    bench.configure(buildenv={"allow_update_submit_opts": True, "submit_opts_timeout": timeout_s})


def test_a_job_whose_answer_was_lost_is_found_and_not_submitted_again(bench):
    bench.scheduler.errors |= {"answer": [DOWN], "find": [DOWN] * 30}

    assert bench.submit().state == "submitting"
    bench.run(bench.submitter, rounds=31)

    assert bench.states == ["queued"]
    assert (len(bench.scheduler.jobs), bench.scheduler.released) == (1, ["1"])


def test_a_job_that_cannot_be_released_is_cancelled(bench):
    bench.scheduler.errors["release"] = [BotError("`scontrol` failed.")] * 9

    job = bench.submit()
    bench.run(bench.submitter, rounds=3)
    bench.scheduler.show(job.ref, "PENDING")
    bench.poll()

    assert bench.scheduler.cancelled == ["1"]
    assert "since it could not be released" in bench.comments[0]


def test_a_rejected_pack_is_submitted_as_single_jobs(bench):
    bench.scheduler.errors["submit"] = [BotError("Slurm rejected the job.", detail="Too large")]

    bench.submit(targets(2, "pack:on"))
    bench.run(bench.submitter, rounds=2)

    assert [job.name for job in bench.jobs] == ["1", "2"]
    assert "Slurm rejected the shared allocation: Too large" in bench.comments[0]


def test_a_build_that_is_cancelled_while_packing_is_left_out_of_its_pack(bench):
    bench.comment(targets(3, "pack:on"))
    bench.run(bench.inbox)
    while bench.states != 3 * ["packing"]:
        bench.submitter()
    bench.comment("bot: cancel for:arch=t1")

    bench.run(bench.inbox, bench.submitter, rounds=2)

    assert bench.states == ["queued", "not submitted", "queued"]
    (job,) = bench.scheduler.jobs
    script = (job.directory / "pack.sh").read_text()
    assert [f"/t{n}/" in script for n in range(3)] == [True, False, True]


def test_a_cancel_during_the_checkout_leaves_no_job(bench, monkeypatch):
    def cancel_meanwhile(*_):
        bench.comment("bot: cancel")
        bench.run(bench.inbox)

    monkeypatch.setattr(prepare, "write_job_config", cancel_meanwhile)

    assert bench.submit().state == "not submitted"
    assert bench.scheduler.jobs == {}


def test_the_copy_of_repos_cfg_dir_leaves_out_the_keys_and_the_jobs(bench):
    site = bench.directory / "site"
    (site / "keys").mkdir(parents=True)
    for name in "repos.cfg", "keys/app.pem", "keys/stack.pub":
        (site / name).touch()
    (site / "link.pem").symlink_to("keys/app.pem")
    bench.configure(
        github={"private_key": site / "keys/app.pem"},
        buildenv={"jobs_base_dir": site / "jobs"},
        repo_targets={"repos_cfg_dir": site},
        architecturetargets={
            "node_type_map": {"zen4": {"cpu_subdir": "zen4", "repo_targets": ["EESSI"]}}
        },
    )

    cfg = bench.submit().directory / "cfg"

    copied = sorted(str(path.relative_to(cfg)) for path in cfg.rglob("*"))
    assert copied == ["job.cfg", "keys", "keys/stack.pub", "repos.cfg"]


def test_a_hanging_hook_is_tried_twice_and_gives_one_comment(bench):
    with_hook(bench, "open('ran', 'w'); time.sleep(600)", timeout_s=2)
    bench.comment(targets(14))
    bench.run(bench.inbox)

    bench.submitter()
    (first,) = bench.comments
    bench.run(bench.submitter)

    assert first.startswith("❌ **No job** for `t0/default` on `zen4`.")
    (last,) = bench.comments
    assert "for 2 targets: `t0/default` on `zen4`, `t1/default` on `zen4`." in last
    assert last.count("did not finish within 2 s") == 1
    assert "for 12 targets: `t2/default`" in last and "was not run again" in last
    assert [job.directory.exists() for job in bench.jobs] == 2 * [True] + 12 * [False]


def test_a_hook_that_fails_for_some_targets_does_not_stop_the_others(bench):
    with_hook(bench, "assert '/t3/' in job.working_dir; return ''")

    bench.submit(targets(4))

    assert bench.states == [*3 * ["not submitted"], "queued"]
    assert ["for 3 targets" in each for each in bench.comments] == [True, False]


def test_a_huge_easystack_is_kept_short_and_still_meets_its_rules(bench):
    entries = "".join(f"  - p{n:04}-1.0.eb\n" for n in range(5000))
    bench.push({"easystacks/all.yml": f"easyconfigs:\n{entries}"})
    bench.configure(submit_rules={"p4999-*": "--mem=7G"})

    job = bench.submit()

    assert (len(job.work.named), bench.builds[0].change.more) == (1001, 3999)
    assert bench.scheduler.jobs[job.ref]["mem"] == "7G"
    assert "and 4,992 more" in bench.comments[0] and "is not sized" in bench.comments[0]


def test_an_invalid_partition_is_not_blamed_on_packing_or_sizing(bench):
    rejection = BotError("Slurm rejected the job.", detail="Invalid partition name specified")
    bench.scheduler.errors["submit"] = [rejection]

    bench.submit(targets(2, "pack:on"))
    bench.run(bench.submitter, rounds=2)

    assert bench.states == ["not submitted"] * 2
    assert not any(each.warnings for each in bench.jobs)


def test_a_bad_file_name_is_no_merge_conflict(bench):
    blob = git_text("hash-object", "-w", "README.md", cwd=bench.repo)
    tree = git("mktree", cwd=bench.repo, stdin=f"100644 blob {blob}\t.git\n".encode())
    commit = git_text(
        "commit-tree", "-p", "main", "-m", "Bad", tree.decode().strip(), cwd=bench.repo
    )
    git("update-ref", "HEAD", commit, cwd=bench.repo)
    bench.forge._head_sha = commit

    bench.submit()

    (reply,) = bench.comments
    assert "has a name that git can't check out" in reply


def test_retry_says_that_a_node_type_is_gone(bench):
    bench.end(bench.submit(), "FAILED", "FAILURE")
    bench.run(bench.reporter)
    bench.configure(architecturetargets={"node_type_map": {"new": {"cpu_subdir": "zen5"}}})

    bench.submit("bot: retry")

    assert any("no longer has the node type for `zen4/default` on" in c for c in bench.comments)
