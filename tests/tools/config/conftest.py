import pytest

from tools.config.load import check_config

MINIMAL = {
    "github": "app_id = 1\nprivate_key = /keys/bot.pem",
    "bot_control": "command_permission = alice bob",
    "buildenv": "jobs_base_dir = /jobs",
    "architecturetargets": 'node_type_map = {"zen4": {"cpu_subdir": "x86_64/amd/zen4"}}',
}


@pytest.fixture
def write(tmp_path):
    """Writes a minimal app.cfg plus these lines. A key of the minimal file may be set again."""

    def write(**added):
        text = ""
        for section in MINIMAL | added:
            more = added.get(section, "")
            kept = [x for x in MINIMAL.get(section, "").splitlines() if x.split()[0] not in more]
            text += "\n".join([f"[{section}]", *kept, more, ""])
        (tmp_path / "app.cfg").write_text(text)
        return tmp_path / "app.cfg"

    return write


@pytest.fixture
def load(write):
    def load(**added):
        checked = check_config(write(**added))
        assert checked.errors == []
        return checked.config

    return load
