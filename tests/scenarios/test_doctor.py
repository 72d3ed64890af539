"""`eessi-bot doctor` tries the real things, changes none, and says how to fix each."""

import json

from tasks.admin.doctor import deploy
from tests.support.s3 import s3_server
from tests.support.site import SCRIPTED, node_types
from tools.config.load import load_config


def doctor(site, *arguments):
    """By check, `status: found mend`."""
    done = site.run("doctor", "--format", "json", *arguments)
    assert "Traceback" not in done.stderr, done.stderr
    rows = json.loads(done.stdout)
    assert done.returncode == any(row["status"] == "failed" for row in rows)
    assert all(row["mend"] for row in rows if row["status"] == "failed")
    return {row["check"]: f"{row['status']}: {row['found']} {row['mend']}" for row in rows}


def with_status(status, said):
    return {check for check, text in said.items() if text.startswith(status)}


def test_a_sound_site_passes_and_is_left_as_it_was(site):
    site.github.create_repo("centre/stack", SCRIPTED)
    site.configure(buildenv={"slurm_params": "--comment='a b'", "job_name": "ours"})

    said = doctor(site)

    assert with_status("failed", said) == with_status("warning", said) == set()
    assert {"git centre/stack", "permissions centre", "accounting", "EasyBuild"} <= with_status(
        "ok", said
    )
    assert "its own `bot/build.sh`" in said["builds centre/stack"]
    for option in ("--comment='a b'", "--hold", "-p build", "--job-name=ours", "--profile=task"):
        assert option in said["node type zen4"]
    assert list(site.directory.iterdir()) == [site.config_path]
    assert site.queue() == []


def test_every_fault_is_found_in_one_run(site):
    site.github.create_repo("centre/stack", SCRIPTED, private=True)
    site.github.permissions["pull_requests"] = "read"
    site.github.private_key_path.chmod(0o644)
    del site.env["GITHUB_APP_SECRET_TOKEN"]
    (site.directory / "repos.cfg").write_text("[other]\n")
    site.configure(
        buildenv={
            "state_dir": "app.cfg/state",
            "min_free_space": "900000T",
            "build_job_script": "gone.sh",
            "cancel_command": "/nowhere/scancel",
            "allow_update_submit_opts": True,
            "submit_opts_sandbox": "off",
        },
        repo_targets={"repos_cfg_dir": "."},
        easybuild={"robot_paths": "/nowhere"},
        architecturetargets=node_types(fine="-t 2-0", lost="-p nowhere", long="-t 3-0"),
    )

    said = doctor(site)

    expected = {
        "webhook secret": "is not set",
        "permissions centre": "lacks Pull requests (write)",
        "git centre/stack": "~/.netrc",
        "state_dir": "is not a directory",
        "free space": "eessi-bot clean",
        "batch script": "gone.sh",
        "repos.cfg": "No node type builds",
        "Slurm commands": "`cancel_command`",
        "node type lost": "nvalid partition",
        "node type long": "asks for 3-00:00:00, and partition `build` allows 2-00:00:00",
    }
    assert with_status("failed", said) == set(expected)
    for check, words in expected.items():
        assert words in said[check]
    assert {"private key", "sandbox", "easyconfigs"} <= with_status("warning", said)


def test_a_missing_easybuild_and_an_install_path_that_cannot_be_made(site):
    site.configure(easybuild={"command": "/nowhere/eb", "installpath": "app.cfg/{arch}"})

    assert with_status("failed", doctor(site)) >= {"EasyBuild", "installpath"}


def test_a_wrong_installation_and_repository(site):
    site.github.create_repo("centre/stack", SCRIPTED)
    site.configure(github={"installation_id": 1})
    said = doctor(site, "--repo", "centre/other")
    assert "no installation 1; it has 7171 on `centre`" in said["installation"]
    assert "is installed on the repository" in said["git centre/other"]


def test_slurm_is_tried_although_github_refuses_the_app(site):
    site.configure(github={"app_id": 1})
    site.wrap("sacct", "echo 'Slurm accounting storage is disabled' >&2; exit 1")
    said = doctor(site)
    assert with_status("failed", said) == {"App"}
    assert with_status("warning", said) == {"accounting"}
    assert said["node type zen4"].startswith("ok")


def test_a_job_that_a_wrapper_submits_for_real_is_cancelled(site):
    site.configure(github={"private_key": "gone.pem"})
    site.wrap("sbatch", 'shift; exec $real --chdir="$here/" "${@:1:$#-2}" "${@: -1}"')
    said = doctor(site)
    assert with_status("failed", said) == {"private key", "node type zen4"}
    assert "has been cancelled" in said["node type zen4"]
    assert str(site.directory) not in site.slurm.run("squeue", "-h", "-o", "%Z")


def test_another_account_could_read_the_script_that_is_tried(site):
    site.wrap("sbatch", 'stat -c %a "${@: -1}" "$(dirname "${@: -1}")" >"$here/modes"; $real "$@"')
    assert "node type zen4" in with_status("ok", doctor(site))
    assert (site.directory / "modes").read_text().split() == ["644", "755"]


def test_a_broken_file_is_all_that_is_reported(site):
    site.configure(bot_control={"chatlevel": "loud"})
    said = doctor(site)
    assert list(said) == ["configuration", "everything else"]
    assert site.github.requests == []


def test_buckets(site, tmp_path, monkeypatch):
    def findings():
        return {each.check: each for each in deploy.findings(load_config(site.config_path))}

    (tmp_path / "s3").mkdir()
    with s3_server(tmp_path / "s3") as s3:
        bucket = s3.new_bucket()
        site.configure(
            deploycfg={
                "deploy_permission": "maintainer",
                "endpoint_url": s3.url,
                "bucket_name": json.dumps({"a": bucket, "b": "absent"}),
                "signing": json.dumps({"a": {"script": "sign.sh", "key": "gone.key"}}),
            }
        )
        found = findings()
        assert found[f"bucket {bucket}"].status == "ok"
        assert found["bucket absent"].mend == "Create it, or correct `bucket_name`."
        assert found["signing a"].status == "failed"
        assert s3.objects(bucket) == {}
        with monkeypatch.context() as patch:
            patch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
            assert "SignatureDoesNotMatch" in findings()[f"bucket {bucket}"].found


def test_an_unexpected_answer_fails_one_check_and_the_others_are_still_made(site):
    site.github.create_repo("centre/stack", SCRIPTED)
    site.github.fail_next("GET", "/app$", status=200)

    said = doctor(site)

    assert "The check had an unexpected error: KeyError('slug')" in said["forge"]
    assert {"jobs_base_dir", "squeue", "profiling"} <= with_status("ok", said)
