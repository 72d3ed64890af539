"""An EasyBuild that a site has installed for itself, apart from the bot's."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

from tests.support.site import BIN


def install_easybuild(prefix):
    """With the system's Python, since a job's account may not reach that of the tests."""
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", prefix], check=True)
    (packages,) = prefix.glob("lib/python3*/site-packages")
    shutil.copytree(Path(sysconfig.get_path("purelib"), "easybuild"), packages / "easybuild")
    shutil.copytree(BIN.parent / "easybuild/scripts", prefix / "easybuild/scripts")
    shutil.copy(BIN / "eb", prefix / "bin")
    return prefix / "bin"
