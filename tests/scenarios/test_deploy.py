"""From the label to a real S3 server, and on to what a receiver checks."""

import hashlib
import io
import json
import subprocess
import tarfile

import pytest

from tests.support import easystacks
from tests.support.s3 import ENVIRONMENT, s3_server
from tests.support.services import require
from tests.support.site import visible_text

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
        f"It has no successful build of `{head[:12]}`.\n\n"
        f"Passed over as outdated: job `{site.job_id(comment)}` of `{built[:12]}`.\n\n"
        "Once it has one, remove the label and add it again."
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
