"""A build's sandbox starts while other processes change what it mounts."""

import os
import runpy
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.services import require
from tools.common.bundled import JOB_SCRIPTS


@pytest.fixture
def new_box(tmp_path, monkeypatch):
    require("bwrap", "bubblewrap")
    monkeypatch.syspath_prepend(JOB_SCRIPTS / "common")
    confined = runpy.run_path(str(JOB_SCRIPTS / "common" / "sandbox.py"))["confined"]
    work = tmp_path / "scratch" / "work"
    work.mkdir(parents=True)
    return lambda *needed: confined(str(work), str(work.parent), [], set(needed))


def run(box, script):
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    started = box.start("/", ["sh", "-c", script], **pipes)
    return started.communicate(b"input\n")[0].decode(), started.returncode


@pytest.mark.parametrize(
    ("failures", "starts", "result"), [(0, 1, "input\n"), (2, 3, "input\n"), (99, 5, "")]
)
def test_a_failed_mount_is_tried_again_but_a_failed_build_is_not(
    new_box, tmp_path, monkeypatch, failures, starts, result
):
    (tmp_path / "bwrap").write_text(
        f"#!/bin/sh\necho >>{tmp_path}/starts\n"
        f"[ $(wc -l <{tmp_path}/starts) -gt {failures} ] || set -- --ro-bind /gone /gone true\n"
        f'exec {shutil.which("bwrap")} "$@"\n'
    )
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    assert run(new_box(), "cat; exit 1") == (result, 1)
    assert (tmp_path / "starts").read_text() == "\n" * starts


def test_another_jobs_socket_is_hidden_and_may_go_with_its_directory(new_box):
    # Not under tmp_path: a socket's path has at most 107 bytes.
    with tempfile.TemporaryDirectory(dir="/tmp") as top, socket.socket(socket.AF_UNIX) as server:
        job = Path(top, "job")
        job.mkdir()
        (job / "neighbour").touch()
        server.bind(str(job / "socket"))
        box = new_box(top)
        assert run(box, f"ls {job}") == ("neighbour\n", 0)

        shutil.rmtree(job)

        assert run(box, f"ls {top}") == ("", 0)
