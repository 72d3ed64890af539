from tools.config.load import ConfigFile


def test_the_file_is_read_again_only_when_it_changes(write, caplog):
    config = ConfigFile(write())
    assert config() is config()
    write(bot_control="command_permission = carol")
    assert config().build_permission == ("carol",)
    assert "restart" not in caplog.text


def test_a_bad_edit_keeps_the_last_good_version_and_is_logged_once(write, caplog):
    config = ConfigFile(write())
    good = config()
    path = write(bot_control="chatlevel = loud")
    assert config() is config() is good
    assert caplog.text.count("app.cfg:7: [bot_control] chatlevel") == 1
    path.unlink()
    assert config() is good
    write(github="app_name = fixed")
    assert config().instance_name == "fixed"


def test_a_change_that_needs_a_restart_says_so(write, caplog):
    config = ConfigFile(write())
    write(buildenv="jobs_base_dir = /elsewhere")
    config()
    assert "from /jobs/.state to /elsewhere/.state only with a restart" in caplog.text
