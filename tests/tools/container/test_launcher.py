"""The node's side, with real Apptainer and images that are made here."""

import os
import platform
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.images import Registry, digest_of, make_image, make_sif, runtime_environment
from tests.support.services import LMOD
from tools.container import NOT_STARTED, Container, write_launcher

WHERE = "cat /etc/which"


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    return runtime_environment(tmp_path_factory.mktemp("runtime"))


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    root = tmp_path_factory.mktemp("image")
    make_image(root, "sh", "cat", "sleep")
    (root / "etc/which").write_text("inside\n")
    return root


@pytest.fixture(scope="module")
def sif(image, runtime):
    return make_sif(image, runtime)


@pytest.fixture
def registry():
    with Registry() as server:
        yield server


class Node:
    """Starts each job in a directory of its own."""

    def __init__(self, directory, runtime):
        self.directory, self.jobs = directory, []
        self.cache = directory / "cache/images" / platform.machine()
        # Apptainer's own binds would hide a missing one of ours.
        self.env = {**runtime, "HOME": str(directory), "APPTAINER_NO_MOUNT": "tmp,home,cwd"}

    def start(self, image, script=WHERE, **settings):
        work = self.directory / f"job {len(self.jobs)}"
        work.mkdir()
        settings.setdefault("cache_directory", str(self.directory / "cache"))
        launcher = write_launcher(work, Container(str(image), **settings))
        return self.launch(launcher, "--", "sh", "-c", script)

    def launch(self, launcher, *arguments):
        job = subprocess.Popen(
            [launcher, *arguments],
            cwd=launcher.parent,
            env=self.env,
            text=True,
            start_new_session=True,
            **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        )
        self.jobs.append(job)
        return job

    def output(self, *arguments, **settings):
        status, out, said = ended(self.start(*arguments, **settings))
        assert status == 0, said
        return out

    def refusal(self, *arguments, **settings):
        status, out, said = ended(self.start(*arguments, **settings))
        assert (status, out) == (NOT_STARTED, "")
        return said.splitlines()[-1]


def ended(job, typed=""):
    out, said = job.communicate(typed, timeout=120)
    return job.returncode, out, said


@pytest.fixture
def node(tmp_path, runtime):
    node = Node(tmp_path, runtime)
    yield node
    for job in node.jobs:
        if job.poll() is None:
            os.killpg(job.pid, signal.SIGKILL)
        with job:
            pass


def test_the_work_gets_its_paths_variables_and_streams(node, sif, tmp_path):
    for name in ("scratch", "data", "unbound"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(f"{name}\n")
    node.env |= {"TMPDIR": f"{tmp_path}/scratch", "SLURM_JOB_ID": "7", "ODD": '$(id) "a, b'}
    script = f"""
        cat /etc/which - "$TMPDIR/file" /data/file
        echo "$SLURM_JOB_ID $ODD $PYTHONUNBUFFERED $https_proxy"
        [ -e {tmp_path}/unbound ] || [ -w /data/file ] && echo too much
        echo made >here; cat here >{tmp_path}/shared/7/file
        exit 3"""

    job = node.start(
        sif,
        script,
        binds=("$HOME/data:/data:ro",),
        directories=("$HOME/shared/${SLURM_JOB_ID}",),
        https_proxy="http://127.0.0.1:1",
    )

    out = 'inside\ntyped\nscratch\ndata\n7 $(id) "a, b 1 http://127.0.0.1:1\n'
    assert ended(job, "typed\n") == (3, out, "")
    assert (tmp_path / "job 0/here").exists()
    assert (tmp_path / "shared/7/file").read_text() == "made\n"


def test_signals_reach_the_work(node, sif):
    job = node.start(sif, "trap 'echo warned' USR1; echo ready; while :; do sleep 0.05; done")
    assert job.stdout.readline() == "ready\n"

    job.send_signal(signal.SIGUSR1)
    assert job.stdout.readline() == "warned\n"
    job.terminate()

    assert ended(job)[0] in (-signal.SIGTERM, 128 + signal.SIGTERM)


def test_racing_jobs_fetch_once_and_later_ones_need_no_network(node, sif, registry):
    uri = registry.put("image.sif", sif.read_bytes())
    registry.open.clear()
    jobs = [node.start(uri) for _ in range(4)]
    first_words = sorted(job.stderr.readline().split()[1] for job in jobs)
    assert first_words == ["fetching", "waiting", "waiting", "waiting"]
    registry.open.set()

    assert [ended(job)[:2] for job in jobs] == [(0, "inside\n")] * 4
    assert registry.downloads == ["/image.sif"]

    registry.server_close()
    digest = digest_of(sif.read_bytes())
    assert ended(node.start(uri)) == (0, "inside\n", f"eessi-bot: using {uri} ({digest})\n")
    assert node.output(digest) == "inside\n"
    assert len(list(node.cache.iterdir())) == 2


def test_a_registrys_image_is_fetched_by_tag_or_digest(node, image, registry):
    uris = registry.push("tools", image)
    for uri in uris:
        launcher = write_launcher(node.directory, Container(uri))
        assert ended(node.launch(launcher, "--fetch"))[:2] == (0, "")

    registry.server_close()

    assert [node.output(uri, cache_directory="") for uri in uris] == ["inside\n"] * 2
    assert (node.directory / ".cache/eessi-bot/images").is_dir()


def test_a_tag_stays_until_its_link_is_removed_and_a_job_keeps_its_image(node, sif, registry):
    old, new = sif.read_bytes(), sif.read_bytes() + b"\0"
    uri = registry.put("latest", old)
    launcher = write_launcher(node.directory, Container(uri, str(node.directory / "cache")))
    assert digest_of(old) in ended(node.launch(launcher, "--fetch"))[2]
    registry.put("latest", new)
    assert digest_of(old) in ended(node.start(uri))[2]

    (link,) = node.cache.glob("http*latest-*")
    link.unlink()

    assert digest_of(new) in ended(node.start(uri))[2]
    assert ended(node.launch(launcher, "--fetch")) == (0, "", "")
    (pin,) = node.directory.glob("_bot_image.*")
    assert pin.read_bytes() == old


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_job_that_dies_while_fetching_is_taken_over(node, sif, registry, how):
    uri = registry.put("image.sif", sif.read_bytes())
    registry.open.clear()
    first = node.start(uri)
    assert registry.asked.wait(120)
    second = node.start(uri)
    assert "waiting" in second.stderr.readline()

    os.killpg(first.pid, how)
    ended(first)
    if how == signal.SIGKILL:
        (claim,) = node.cache.glob("*.fetching.*")
        os.utime(claim, (0, 0))
    registry.open.set()

    assert ended(second)[:2] == (0, "inside\n")
    assert list(node.cache.glob("*.fetching.*")) == []


def test_another_architecture_gets_an_image_of_its_own(node, sif, registry):
    uri = registry.put("image.sif", sif.read_bytes())
    launcher = write_launcher(node.directory, Container(uri, str(node.directory / "cache")))
    ended(node.launch(launcher, "--fetch"))
    stand_in(node, "uname", "echo riscv64")

    ended(node.launch(launcher, "--fetch"))

    assert len(registry.downloads) == 2
    assert len(list(node.cache.parent.glob("*/sha256-*.sif"))) == 2


def test_what_cannot_be_had_is_named_and_not_cached(node, image, registry):
    login_page = registry.put("login.sif", b"<html>Who are you?</html>")
    for uri in (login_page, f"docker://{registry.address}/absent:1"):
        assert node.refusal(uri).startswith(f"eessi-bot error: cannot fetch {uri} on ")
    assert list(node.cache.iterdir()) == []
    assert "cannot make" in node.refusal(login_page, cache_directory=f"{image}/etc/which")
    assert "there is no image sha256:" in node.refusal(digest_of(b""))
    assert "cannot read the image /absent.sif" in node.refusal("/absent.sif")
    assert "needs $UNSET, which is not set" in node.refusal("$UNSET/image.sif")
    assert "cannot bind /absent" in node.refusal(image, binds=("/absent:/data",))


def stand_in(node, program, script):
    path = node.directory / "bin" / program
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/bash\n{script}\n")
    path.chmod(0o755)
    node.env["PATH"] = f"{path.parent}:{node.env['PATH']}"


@pytest.fixture
def hidden_runtime(node):
    """Where Apptainer is, which the node's PATH no longer leads to."""
    programs = Path(shutil.which("apptainer", path=node.env["PATH"])).parent
    node.env["PATH"] = "/usr/bin:/bin"
    if any(shutil.which(name, path=node.env["PATH"]) for name in ("apptainer", "singularity")):
        pytest.skip("the system has a runtime of its own")
    return programs


def test_the_sites_script_can_provide_the_runtime(node, image, hidden_runtime):
    assert "neither apptainer nor singularity" in node.refusal(image)
    script = node.directory / "site.sh"
    script.write_text(f"set -eu; cd /; echo noise; export SITE=ours PATH=$PATH:{hidden_runtime}")

    out = node.output(image, f'{WHERE}; echo "$SITE ${{PWD##*/}}"', site_script=str(script))

    assert out == "inside\nours job 1\n"


@pytest.mark.skipif(not Path(LMOD).exists(), reason="needs Lmod: install the Debian package lmod")
def test_a_module_can_provide_the_runtime(node, image, hidden_runtime):
    (node.directory / "runtime.lua").write_text(f'append_path("PATH", "{hidden_runtime}")')
    node.env |= {"LMOD_CMD": LMOD, "MODULEPATH": str(node.directory)}

    assert node.output(image, modules=("runtime",)) == "inside\n"


@pytest.mark.parametrize(
    ("devices", "has_gpus"), [("0,1", True), ("", False), ("NoDevFiles", False)]
)
def test_singularity_is_asked_for_gpus_if_the_job_has_some(
    node, image, hidden_runtime, devices, has_gpus
):
    stand_in(node, "singularity", 'printf "%s\\n" "$@"')
    node.env["CUDA_VISIBLE_DEVICES"] = devices

    assert bool({"--nv", "--rocm"} & set(node.output(image).splitlines())) == has_gpus
