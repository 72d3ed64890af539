"""A generic easyblock: run one command to build and one to test, then install what they left."""

from easybuild.framework.easyblock import EasyBlock
from easybuild.framework.easyconfig import CUSTOM, MANDATORY
from easybuild.tools.environment import setvar
from easybuild.tools.filetools import copy_dir, copy_file
from easybuild.tools.run import run_shell_cmd


class Commands(EasyBlock):
    @staticmethod
    def extra_options():
        return EasyBlock.extra_options(
            {
                "build_cmd": [None, "Shell command that builds the software", MANDATORY],
                "test_cmd": [None, "Shell command that tests the build", CUSTOM],
            }
        )

    def extract_step(self):
        for source in self.src:
            copy_file(source["path"], self.builddir)
            source["finalpath"] = self.builddir

    def configure_step(self):
        pass

    def build_step(self):
        setvar("BUILD_CORES", str(self.cfg.parallel))
        run_shell_cmd(self.cfg["build_cmd"])

    def test_step(self):
        if self.cfg["test_cmd"]:
            run_shell_cmd(self.cfg["test_cmd"])

    def install_step(self):
        copy_dir(self.builddir, self.installdir, dirs_exist_ok=True)

    def sanity_check_step(self):
        files = [source["name"] for source in self.src]
        super().sanity_check_step(custom_paths={"files": files, "dirs": []})
