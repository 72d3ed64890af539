"""One run of the site's `eb`."""

import os
import subprocess
from typing import IO, List, Sequence

from files import Json, SiteProblem
from view_sandbox import NODE
from workplace import Workplace


class Eb(Workplace):
    def __init__(self, settings: Json, scratch: str, options: Sequence[str]) -> None:
        super().__init__(settings, scratch)
        self.options = list(options)
        if not self.program:
            raise SiteProblem(
                "`%s` is not found on %s. An admin has to set `[easybuild] command` or "
                "`load_modules` in app.cfg" % (settings["command"][0], NODE)
            )

    def start(
        self, arguments: List[str], output: IO[bytes], at: str = ""
    ) -> "subprocess.Popen[bytes]":
        """`arguments` overrule the options. It runs in the checkout, unless `at` is given."""
        words = [
            self.program,
            *self.settings["command"][1:],
            *self.options,
            "--buildpath=" + self.directory("build"),
            "--tmpdir=" + self.directory("tmp"),
            # With Rich installed, the default style breaks lines at 80 columns, also inside paths.
            "--output-style=no_color",
            "--disable-job",
            *(["--allow-use-as-root-and-accept-consequences"] if os.geteuid() == 0 else []),
            *arguments,
        ]
        return self.run(words, at or os.path.realpath(self.settings["checkout"]), output)
