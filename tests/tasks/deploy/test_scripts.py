"""A site's own scripts, the container, and a job directory that is up to no good."""

import json
import shutil
import subprocess

import pytest

from tests.support.images import make_image
from tests.support.s3 import require_from_conda
from tests.support.services import require
from tools.common.bundled import SCRIPTS
from tools.upload import stock

NAME = "eessi-2025.06-software-1.tar"


@pytest.fixture
def sent(deployment, monkeypatch):
    """Switches to the bot's own upload, and collects what that would send."""
    del deployment.settings["artefact_upload_script"]
    objects = {}

    def put_files(_, bucket, files):
        objects.update({f"{bucket}/{key}": file.read_text() for key, file in files.items()})

    monkeypatch.setattr(stock, "put_files", put_files)
    return objects


def sign_with(deployment, script, **more):
    deployment.settings["signing"] = json.dumps(
        {"default": {"script": script, "key": "key", **more}}
    )


def test_a_sites_script_gets_the_originals_arguments(deployment):
    deployment.settings |= {
        "artefact_upload_script": "./upload --own 'an option'",
        "bucket_name": '{"default": "staging"}',
        "metadata_prefix": "new/'${github_repository}'",
    }
    sign_with(deployment, "scripts/sign_verify_file_ssh.sh")
    build, unmapped = deployment.build(NAME), deployment.build(NAME, repo_id="other")
    swaps = f"echo Other. >{build.directory}/{NAME}"
    deployment.script(
        "upload", f'echo "$@" >>calls; {swaps}; cat "${{@: -1}}" >"${{@: -1}}.meta.txt"'
    )
    planted = build.directory / f"{NAME}.meta.txt"
    planted.symlink_to(deployment.directory / "app.cfg")

    deployment.label()

    assert deployment.calls == [
        "--own an option --bucket-name staging --metadata-prefix new/${github_repository}"
        " --pr-comment-id 55 --pull-request-number 7 --repository centre/stack"
        f" --bot-instance eessi-bot --sign-key {deployment.directory}/key"
        f" --sign-script {SCRIPTS}/sign_verify_file_ssh.sh"
        f" {deployment.store.directory}/upload-{build.id}{build.directory}/{NAME}"
    ]
    assert (deployment.directory / "app.cfg").read_text().startswith("[buildenv]")
    assert planted.read_text() == "Software.\n"
    assert deployment.statuses(unmapped) == ["not uploaded"]
    assert "`bucket_name` in app.cfg lacks `other`" in deployment.replies[0]


def test_a_failing_scripts_output_goes_to_the_log_alone(deployment, caplog):
    deployment.script("upload", "echo password=hunter2; exit 3")
    build = deployment.build(NAME)

    deployment.label()

    assert deployment.statuses(build) == ["not uploaded"]
    assert "failed with exit status 3" in deployment.replies[0]
    assert "hunter2" in caplog.text
    assert "hunter2" not in deployment.replies[0]


def test_only_a_plainly_named_regular_file_is_uploaded(deployment):
    names = ["../a-1.tar", "/a-1.tar", "-rf-1.tar", "$(id)-1.tar", "a-..-1.tar", "a|b-1.tar", "a"]
    builds = [deployment.build(name) for name in [*names, "link-1.tar", "empty-1.tar"]]
    (builds[-1].directory / "empty-1.tar").write_text("")
    (builds[-2].directory / "link-1.tar").unlink()
    (builds[-2].directory / "link-1.tar").symlink_to(deployment.directory / "app.cfg")

    assert deployment.label() == []
    assert [deployment.statuses(build) for build in builds] == [["not uploaded"]] * len(builds)


def test_a_relative_signing_script_is_the_base_branchs(deployment, sent):
    sign_with(deployment, "sign.sh")
    script = '#!/bin/bash\necho "{} $1 $2 $4 $6 $7" >"$5.sig"\n'
    deployment.commit({"sign.sh": script.format("pr")})
    build = deployment.build(NAME)
    shutil.copy(deployment.repo / "sign.sh", build.directory)
    deployment.label()
    assert "The base branch has no signing script `sign.sh`" in deployment.replies[0]

    deployment.git("checkout", "-q", "main")
    deployment.commit({"sign.sh": script.format("base")})
    deployment.label()

    key = f"eessi-staging/2025.06/software/1/{NAME}"
    assert list(sent) == [f"{key}.sig", key, f"{key}.meta.txt.sig", f"{key}.meta.txt"]
    assert sent[f"{key}.sig"] == "base --sign --private-key --file --namespace eessi-bot\n"
    assert json.loads(sent[f"{key}.meta.txt"])["payload"]["url"] == (
        f"https://eessi-staging.s3.amazonaws.com/2025.06/software/1/{NAME}"
    )


def test_nothing_is_sent_without_a_signature_or_under_a_name_that_is_not_eessis(deployment, sent):
    sign_with(deployment, str(deployment.script("sign", "true")))
    (deployment.build(NAME).directory / f"{NAME}.sig").write_text("Left by the job.\n")
    deployment.build("other-software-1.tar")

    deployment.label()

    assert sent == {}
    assert "left no signature" in deployment.replies[0]
    assert "must start with `eessi`" in deployment.replies[0]


def test_scripts_run_in_the_container_of_repos_cfg(deployment, monkeypatch):
    apptainer = require_from_conda("apptainer", "apptainer")
    keygen = require("ssh-keygen", "openssh-client")
    monkeypatch.setenv("APPTAINER_NO_PRIVS", "1")
    monkeypatch.setenv("APPTAINER_CONFIGDIR", str(deployment.directory / "apptainer"))
    image = deployment.directory / "image"
    make_image(image, "bash", "sh", "env", "cat", "rm", "mktemp", "ssh-keygen")
    (image / "etc" / "which").write_text("The site's image.\n")
    (deployment.directory / "repos.cfg").write_text(
        f"[default]\nrepo_name = default\nrepo_version = 1\ncontainer = {image}\n"
    )
    subprocess.run([keygen, "-qted25519", "-N", "", "-f", deployment.directory / "key"], check=True)
    sign_with(deployment, "sign_verify_file_ssh.sh", container_runtime=apptainer)
    deployment.script(
        "upload",
        'set -- "${@: -5}"; cat /etc/which >"$5.where"\n'
        '"$4" --sign --private-key "$2" --file "$5" --namespace site',
    )
    build = deployment.build(NAME)
    (build.directory / "cfg").mkdir()
    (build.directory / "cfg/job.cfg").write_text("[repository]\ncontainer = /the/jobs/choice\n")

    deployment.label()

    assert deployment.statuses(build) == ["uploaded"]
    assert (build.directory / f"{NAME}.where").read_text() == "The site's image.\n"
    check = [keygen, "-Y", "check-novalidate", "-n", "site", "-s", build.directory / f"{NAME}.sig"]
    subprocess.run(check, input=b"Software.\n", check=True)
