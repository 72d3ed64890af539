"""What can't work is refused before anything is submitted."""

import json

import pytest

from tasks.admin.doctor.containers import findings
from tools.common.errors import BotError
from tools.config.load import check_config
from tools.container import Container, find_image, write_launcher


def checked(directory, **node):
    nodes = json.dumps({"zen4": {"cpu_subdir": "x86_64/amd/zen4", **node}})
    (directory / "app.cfg").write_text(
        "[bot_control]\ncommand_permission = alice\n"
        "[github]\napp_id = 1\nprivate_key = /keys/bot.pem\n[buildenv]\njobs_base_dir = /jobs\n"
        f"load_modules = apptainer\n[architecturetargets]\nnode_type_map = {nodes}\n"
    )
    return check_config(directory / "app.cfg")


@pytest.mark.parametrize(
    ("container", "words"),
    [
        (Container(""), "has no image"),
        (Container("debian:13"), "absolute path, or a URI"),
        (Container("ftp://127.0.0.1/a.sif"), "one of `docker://`"),
        (Container("docker://a@sha256:abc"), "64 lower-case"),
        (Container("/a.sif", binds=("/a,/b",)), "no comma"),
        (Container("/a.sif", binds=("/a:/data", "/b:/data/:ro")), "Both `/a` and `/b`"),
        (Container("/a.sif", directories=("/a:b",)), "because of its `:`"),
    ],
)
def test_no_launcher_is_written_for_impossible_settings(tmp_path, container, words):
    with pytest.raises(BotError, match=words):
        write_launcher(tmp_path, container)
    assert list(tmp_path.iterdir()) == []


def test_a_command_lines_image_may_be_relative_but_must_exist(tmp_path):
    (tmp_path / "a.sif").touch()
    assert find_image("a.sif", tmp_path) == f"{tmp_path}/a.sif"
    assert find_image("docker://debian:13", tmp_path) == "docker://debian:13"
    with pytest.raises(BotError, match="There is no image `debian:13`"):
        find_image("debian:13", tmp_path)


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ({"container": "a.sif"}, "should be an absolute path"),
        ({"container": "/a.sif", "container_binds": ["data"]}, "SOURCE[:DESTINATION[:ro]]"),
        ({"container_binds": ["/data"]}, "has `container_binds` but no `container`"),
    ],
)
def test_a_node_types_mistake_is_named(tmp_path, node, words):
    (problem,) = checked(tmp_path, **node).errors
    assert words in problem.text


@pytest.mark.parametrize(
    ("node", "status", "words"),
    [
        ({"container": "docker://debian:13"}, "ok", "into `/jobs/.containers`"),
        ({"container": "/absent.sif"}, "warning", "no `/absent.sif` on this host"),
        ({"container": "/", "container_binds": ["/a:/c", "/b:/c"]}, "failed", "Both"),
    ],
)
def test_doctor_looks_at_each_container(tmp_path, node, status, words):
    (finding,) = findings(checked(tmp_path, **node).config)
    assert (finding.check, finding.status) == ("container zen4", status)
    assert words in finding.found
