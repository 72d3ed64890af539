"""From the label to a real S3 server, and on to what a receiver checks."""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile
from contextlib import closing

import pytest

from tests.support import easystacks
from tests.support.github import Executable, GitHub
from tests.support.s3 import ENVIRONMENT, s3_server
from tests.support.services import require
from tests.support.site import FINISHED, SCRIPTED, WAITS_FOR_GO, Site, node_types, visible_text
from tests.support.tls import own_authority, proxy, tls_front

pytestmark = pytest.mark.xdist_group("s3")

NAME = "eessi-2025.06-software-linux-x86_64-amd-zen4-1756113243.tar.zst"
LEGACY_PATH = "2025.06/software/linux/x86_64/amd/zen4/1756113243"
# Large enough to go in several parts.
WORK = {"work.sh": f"head -c 9000000 /dev/zero >{NAME}\n"}


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3, site):
    name = s3.new_bucket()
    site.env |= ENVIRONMENT
    site.configure(
        profiling={"mode": "off"},
        deploycfg={"deploy_permission": "deployer", "endpoint_url": s3.url, "bucket_name": name},
    )
    return name


def label(site, pr, by="deployer"):
    pr.labels.clear()
    pr.label("bot:deploy", by=by)
    site.settle()


def statuses(comment):
    return [line.split("|")[2] for line in comment.body.splitlines() if "uploaded|" in line]


def receiver_accepts(directory, key, namespace, content, signature):
    public = key.with_suffix(".pub").read_text()
    (directory / "allowed_signers").write_text(f'site namespaces="{namespace}" {public}')
    (directory / "received.sig").write_bytes(signature)
    command = ["ssh-keygen", "-Y", "verify", "-f", "allowed_signers", "-I", "site"]
    command += ["-n", namespace, "-s", "received.sig"]
    done = subprocess.run(command, cwd=directory, input=content, capture_output=True)
    return done.returncode == 0


def test_a_switched_site_uploads_what_ingestion_expects_and_signs_it(site, s3, bucket, tmp_path):
    key = tmp_path / "key"
    keygen = [require("ssh-keygen", "openssh-client"), "-q", "-t", "ecdsa", "-m", "PEM"]
    subprocess.run([*keygen, "-N", "open sesame", "-f", key], check=True)
    site.env["KEY_PASSPHRASE"] = "open sesame"
    signing = {"script": "/gone/scripts/sign_verify_file_ssh.sh", "key": str(key)}
    site.configure(
        github={"app_name": "our-site"},
        deploycfg={
            "artefact_upload_script": "/gone/scripts/eessi-upload-to-staging",
            "metadata_prefix": "new/'${github_repository}'/${pull_request_number}",
            "signing": json.dumps({"default": signing}),
        },
    )
    pr = site.open_pr(WORK)
    comment = site.build(pr)

    label(site, pr, by="maintainer")
    assert visible_text(pr.bot_comments[-1]) == (
        "Nothing was uploaded: `maintainer` may not deploy here."
    )
    assert s3.objects(bucket) == {}

    label(site, pr)

    objects = s3.objects(bucket)
    tarball, metadata = f"{LEGACY_PATH}/{NAME}", f"new/centre/stack/1/{NAME}.meta.txt"
    assert set(objects) == {tarball, f"{tarball}.sig", metadata, f"{metadata}.sig"}
    assert objects[tarball] == bytes(9_000_000)
    for name in (tarball, metadata):
        signature = objects[f"{name}.sig"]
        assert receiver_accepts(tmp_path, key, "our-site", objects[name], signature)
        assert not receiver_accepts(tmp_path, key, "other-site", objects[name], signature)
    described = json.loads(objects[metadata])
    assert set(described["uploader"]) == {"username", "ip", "hostname"}
    assert described["payload"].pop("ctime")
    assert described["payload"] == {
        "filename": NAME,
        "size": "9000000",
        "sha256sum": hashlib.sha256(objects[tarball]).hexdigest(),
        "url": f"{s3.url}/{bucket}/{tarball}",
    }
    link = {"repo": "centre/stack", "pr": "1", "pr_comment_id": str(comment.id)}
    assert described["link2pr"] == link
    assert comment.body.endswith(f"|uploaded|`{NAME}` arrived in the bucket.|")
    (listed,) = site.jobs_dir.glob("*/pr_1/uploaded.txt")
    assert listed.read_text() == f"{site.job_id(comment)}/{NAME}\n"


def test_uploaded_is_said_only_when_every_object_arrived_and_never_of_an_old_commit(
    site, s3, bucket
):
    pr = site.open_pr(WORK)
    comment = site.build(pr)

    site.configure(deploycfg={"signing": '{"default": {"script": "", "key": "missing"}}'})
    label(site, pr)
    assert "The signing script failed" in pr.bot_comments[-1].body
    assert s3.objects(bucket) == {}

    site.configure(deploycfg={"signing": None, "bucket_name": "no"})
    label(site, pr)
    assert "The transfer to the bucket `no` failed" in pr.bot_comments[-1].body

    # The server takes the tarball, and refuses the metadata's key as too long.
    site.configure(deploycfg={"bucket_name": bucket, "metadata_prefix": "long/" * 250})
    label(site, pr)
    assert list(s3.objects(bucket)) == [f"{LEGACY_PATH}/{NAME}"]
    assert statuses(comment) == ["not uploaded"] * 3
    assert not list(site.jobs_dir.glob("*/pr_1/uploaded.txt"))

    site.configure(deploycfg={"metadata_prefix": None})
    built, head = pr.head_sha, pr.push({"notes.txt": "More.\n"})
    label(site, pr)
    assert visible_text(pr.bot_comments[-1]) == (
        "`eessi-bot` uploaded nothing.\n\n"
        f"It has no successful build of `{head[:12]}` on `main`.\n\n"
        "These targets were left out:\n\n"
        f"- `x86_64/amd/zen4/default` has only the outdated job `{site.job_id(comment)}` of "
        f"`{built[:12]}` on `main`: `bot: build for:arch=x86_64/amd/zen4`\n\n"
        "Once they are built, remove the label and add it again."
    )
    assert len(s3.objects(bucket)) == 1


def test_the_bots_own_builder_installs_and_uploads_a_signed_tarball(site, s3, bucket, tmp_path):
    require(easystacks.LMOD, "lmod")
    require("bwrap", "bubblewrap")
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signing = json.dumps({"default": {"script": "", "key": str(key)}})
    site.configure(easybuild={"max_jobs": 1}, deploycfg={"signing": signing})
    pr = site.open_pr(easystacks.package("App") | easystacks.listing("App"), easystacks.BASE)
    comment = site.build(pr)

    label(site, pr)

    assert "|installed|" in comment.body
    assert statuses(comment) == ["uploaded"]
    objects = s3.objects(bucket)
    (name,) = (each for each in objects if each.endswith(".tar.gz"))
    assert receiver_accepts(tmp_path, key, "eessi-bot", objects[name], objects[f"{name}.sig"])
    with tarfile.open(fileobj=io.BytesIO(objects[name])) as archive:
        assert {"software/App/1.0/bin/App", "modules/all/App/1.0.lua"} <= {*archive.getnames()}


def test_an_artefact_that_was_replaced_is_not_uploaded(site, s3, bucket):
    pr = site.open_pr(WORK)
    comment = site.build(pr)
    checksum = hashlib.sha256(bytes(9_000_000)).hexdigest()
    assert f"SHA-256 of `{NAME}`: `{checksum}`" in comment.body
    (site.job_dir(comment) / NAME).write_text("other\n")

    label(site, pr)

    assert s3.objects(bucket) == {}
    assert statuses(comment) == ["not uploaded"]
    assert f"and it was `{checksum}`" in pr.bot_comments[-1].body


def test_a_build_for_another_base_branch_is_neither_green_nor_uploaded(site, s3, bucket):
    site.github.permissions["statuses"] = "write"
    site.repo = site.github.create_repo("centre/stack", SCRIPTED)
    site.repo.commit({"new.txt": "Untried.\n"}, "experimental")
    pr = site.start().repo.open_pr(WORK, base="experimental")
    comment = site.build(pr)
    assert "Base branch: `experimental`" in comment.body

    pr.retarget("main")
    label(site, pr)

    assert s3.objects(bucket) == {}
    assert f"no successful build of `{pr.head_sha[:12]}` on `main`" in pr.bot_comments[-1].body
    assert "**Outdated**: the pull request has the base branch `main` now" in comment.body
    assert site.status(pr.head_sha).state == "pending"
    assert "0 of 1 target built" in site.reply_to(pr, "bot: status")

    pr.labels.clear()
    with site.github.hold_deliveries():
        pr.label("bot:deploy", by="deployer")
        pr.retarget("experimental")
    site.settle()
    assert "changed from `main` to `experimental` after the label" in pr.bot_comments[-1].body
    assert site.status(pr.head_sha).state == "success"
    label(site, pr)
    assert statuses(comment) == ["uploaded"]


def test_failed_tests_are_red_and_hold_the_label_back_unless_the_site_says_so(site, s3, bucket):
    site.github.permissions["statuses"] = "write"
    test = {"bot/test.sh": Executable("#!/bin/bash\necho 'error: 2 + 2 is 5'; exit 3\n")}
    pr = site.open_pr({"work.sh": f"echo built >{NAME}\n"} | test)
    comment = site.build(pr)
    label(site, pr)

    assert "❌ **Built, but the tests failed**" in comment.body and "2 + 2 is 5" in comment.body
    assert site.status(pr.head_sha).state == "failure"
    assert "failed its tests in job" in pr.bot_comments[-1].body
    assert s3.objects(bucket) == {}

    site.configure(deploycfg={"require_tests": "false"})
    assert "Nothing to delete" in site.run("clean", "--older-than=0h").stdout
    label(site, pr)
    assert statuses(comment) == ["uploaded"]


def test_require_all_targets_holds_a_deploy_back_also_over_a_transfer(site, s3, bucket):
    nodes = {name: {"cpu_subdir": name, "slurm_params": "-p build"} for name in ("za", "zb")}
    site.configure(
        architecturetargets=node_types(**nodes), deploycfg={"require_all_targets": "true"}
    )
    pr = site.open_pr({"work.sh": f"{WAITS_FOR_GO}\n{WORK['work.sh']}"})
    first = site.running_build(pr, "bot: build for:arch=za")
    site.repo.rename("elsewhere/software")
    (site.job_dir(first) / "go").touch()
    site.wait_for(first, FINISHED)

    label(site, pr)
    assert "- `zb/default` was not tried: `bot: build for:arch=zb`" in pr.bot_comments[-1].body
    assert "za/default" not in pr.bot_comments[-1].body and s3.objects(bucket) == {}

    site.stop()
    pr.comment("bot: build for:arch=zb", by="maintainer")
    site.start().settle()
    second = site.job_comments(pr)[1]
    (site.job_dir(second) / "go").touch()
    site.wait_for(second, FINISHED)
    label(site, pr)
    metadata = json.loads(s3.objects(bucket)[f"{LEGACY_PATH}/{NAME}.meta.txt"])
    assert metadata["link2pr"]["repo"] == "elsewhere/software"


def test_a_restored_bot_uploads_nothing_again(site, s3, bucket):
    pr, state, copy = site.open_pr(WORK), site.jobs_dir / ".state", site.directory / "copy.sqlite"
    site.build(pr)
    assert site.run("backup", copy).returncode == 0
    label(site, pr)
    site.say(pr, "bot: build")
    site.wait_for(site.job_comments(pr)[1], FINISHED)
    site.stop()
    for key in s3.objects(bucket):
        s3.client.delete_object(Bucket=bucket, Key=key)

    shutil.rmtree(state)
    state.mkdir(mode=0o700)
    shutil.copy(copy, state / "bot.sqlite")
    site.start().settle()
    site.restart()
    site.settle()

    assert (s3.objects(bucket), len(site.job_comments(pr))) == ({}, 2)


def test_a_centres_authority_and_proxy_serve_for_the_api_git_and_s3(s3, slurm, tmp_path):
    authority, context = own_authority(tmp_path)
    (tmp_path / "site").mkdir()
    with (
        GitHub(tmp_path / "github", tls=context) as github,
        tls_front(context, int(s3.url.rpartition(":")[2])) as s3_url,
        proxy(tmp_path) as (proxy_url, proxy_log),
        closing(Site(tmp_path / "site", github, slurm)) as site,
    ):
        site.env |= ENVIRONMENT | {"https_proxy": proxy_url}
        own = "REQUESTS_CA_BUNDLE CURL_CA_BUNDLE AWS_CA_BUNDLE GIT_SSL_CAINFO no_proxy NO_PROXY"
        site.env = {name: value for name, value in site.env.items() if name not in own.split()}
        bucket = s3.new_bucket()
        keys = {"deploy_permission": "deployer", "endpoint_url": s3_url, "bucket_name": bucket}
        site.configure(deploycfg=keys, profiling={"mode": "off"})
        said = site.run("doctor", "--format", "json").stdout
        assert "The certificate of GitHub is not trusted: unable to get local issuer" in said
        assert "The certificate of the S3 server is not trusted" in said

        site.env["SSL_CERT_FILE"] = str(authority)
        proxy_log.write_text("")
        pr = site.open_pr(WORK)
        comment = site.build(pr)
        label(site, pr)

        assert statuses(comment) == ["uploaded"] and len(s3.objects(bucket)) == 2
        for url in github.api_url, s3_url:
            assert f"CONNECT {url.removeprefix('https://')}" in proxy_log.read_text()
