"""Like Groningen: easystacks, easyconfigs in a second repository, settings for each target, and a
stack that the bot can only read, as on CVMFS."""

import io
import json
import subprocess
import tarfile

from tests.support.easystacks import as_a_user, files_in, listing, package, results
from tests.support.s3 import ENVIRONMENT, s3_server
from tests.support.services import LMOD, require
from tests.support.site import FINISHED, node_types

CPUS = {"zen3": "x86_64/amd/zen3", "icelake": "x86_64/intel/icelake"}


def clone_of_easyconfigs(centre):
    """The second repository, where the nodes see it."""
    files = package("Lib") | package("App", ["Lib"], run="echo %(parallel)s >%(installdir)s/cores")
    second = centre.github.create_repo("rug/easyconfigs", files)
    clone = centre.top / "cit-easybuild"
    subprocess.run(["git", "clone", "--quiet", second.clone_url, clone], check=True)
    return clone / "easyconfigs"


def publish_by_hand(centre, easyconfig):
    """What the site's plain `eb` has put there before the bot came."""
    for cpu in CPUS.values():
        command = ["eb", easyconfig, f"--installpath={centre.apps / cpu}"]
        command += ["--allow-use-as-root-and-accept-consequences"]
        command += [f"--repositorypath={centre.top}/another-archive"]
        env = centre.env | {"LMOD_CMD": LMOD}
        subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["chmod", "-R", "a-w", centre.apps], check=True)


def test_from_an_empty_directory_to_a_signed_tarball(centre, tmp_path):
    easyconfigs = clone_of_easyconfigs(centre)
    centre.repo = centre.github.create_repo("rug/easystacks", listing("Lib"))
    publish_by_hand(centre, easyconfigs / "Lib-1.0.eb")
    assert "Permission denied" in centre.command("touch", centre.apps / "new").stderr
    before = files_in(centre.apps)

    said = centre.init("--repo", "rug/easystacks")

    assert centre.settings["easybuild"]["install"] == "false"
    assert "It is built from 1 easystack with 1 entry" in said
    assert "No robot path that this host can see has `Lib-1.0.eb`" in said
    assert f"The label can't keep downloads in `{centre.apps}/sources`" in said

    keygen = require("ssh-keygen", "openssh-client"), "-q", "-t", "ed25519", "-N", ""
    assert centre.command(*keygen, "-f", "signing.key").returncode == 0
    (tmp_path / "s3").mkdir()
    with s3_server(tmp_path / "s3") as s3:
        bucket = s3.new_bucket()
        centre.env |= ENVIRONMENT
        nodes = {
            name: {"cpu_subdir": cpu, "slurm_params": "-p build -c 2 --mem=1G"}
            for name, cpu in CPUS.items()
        }
        nodes["icelake"]["easybuild"] = {"options": "--parallel=1"}
        signing = {"default": {"script": "sign_verify_file_ssh.sh", "key": "signing.key"}}
        centre.configure(
            architecturetargets=node_types(**nodes),
            buildenv={"default_targets": "zen3 icelake"},
            event_handler={"repositories": "rug/easystacks"},
            easybuild={
                "robot_paths": f"{easyconfigs}:",
                "options": f"--sourcepath={centre.top}/scratch/sources:{centre.apps}/sources",
            },
            deploycfg={
                "deploy_permission": "maintainer",
                "endpoint_url": s3.url,
                "bucket_name": bucket,
                "signing": json.dumps(signing),
            },
        )
        assert "can be read" in centre.passes_doctor()["installpath"]

        pr = centre.open_pr(listing("Lib", "App"))
        centre.say(pr, "bot: build")
        for comment in centre.job_comments(pr):
            centre.wait_for(comment, FINISHED)
            assert results(comment) == {"App-1.0": "built"}, comment.body
        assert centre.deploy(pr) == ""
        objects = s3.objects(bucket)

    assert files_in(centre.apps) == before
    public = (centre.directory / "signing.key.pub").read_text()
    (tmp_path / "allowed_signers").write_text(f'our-site namespaces="eessi-bot" {public}')
    subprocess.run(["chmod", "-R", "u+w", centre.apps], check=True)
    for name, cores in ("zen3", "2"), ("icelake", "1"):
        (key,) = (each for each in objects if each.endswith(".tar.gz") and name in each)
        (tmp_path / "sig").write_bytes(objects[f"{key}.sig"])
        verify = "ssh-keygen -Y verify -f allowed_signers -I our-site -n eessi-bot -s sig"
        subprocess.run(verify.split(), cwd=tmp_path, input=objects[key], check=True)
        stack = centre.apps / CPUS[name]
        with tarfile.open(fileobj=io.BytesIO(objects[key])) as tarball:
            tarball.extractall(stack, filter="tar")
        assert as_a_user(stack / "modules/all", "App", "App").stdout == "Lib\nApp\n"
        assert (stack / "software/App/1.0/cores").read_text() == f"{cores}\n"
