import re
import runpy

from tools.common.bundled import SCRIPTS
from tools.config.load import check_config

SCRIPT = runpy.run_path(str(SCRIPTS / "dev" / "config-reference"))
PAGE = SCRIPT["PAGE"].read_text()


def test_the_reference_is_in_step_with_the_code():
    assert SCRIPT["updated"](PAGE) == PAGE, "run `.venv/bin/python scripts/dev/config-reference`"


def test_its_first_example_is_complete(tmp_path):
    path = tmp_path / "app.cfg"
    path.write_text(re.search(r"```ini\n(.*?)```", PAGE, re.DOTALL)[1])
    assert check_config(path).errors == []
