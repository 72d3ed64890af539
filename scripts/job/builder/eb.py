"""One run of the site's `eb`: its scratch directory, its options, and its sandbox."""

import os
import shutil
import subprocess
import tempfile
from typing import IO, Dict, List, Optional, Sequence

import sandbox
from files import Json, Problem, remove


class Eb:
    def __init__(self, settings: Json, scratch: str, options: Sequence[str]) -> None:
        """`options` are an easystack entry's."""
        self.settings, self.scratch = settings, scratch
        self.work = tempfile.mkdtemp(dir=scratch, prefix="")
        self.options = [*settings["options"], *options]
        self.box: Optional[sandbox.Sandbox] = None
        self.environment: Dict[str, str] = dict(os.environ, TMPDIR=self.directory("tmp"))
        self.environment.pop("SLURM_JWT", None)
        program = shutil.which(settings["command"][0])
        if program is None:
            raise Problem(
                "`%s` is not found on %s. An admin has to set `[easybuild] command` or "
                "`load_modules` in app.cfg" % (settings["command"][0], os.uname().nodename)
            )
        self.command = [program, *settings["command"][1:]]
        # `eb` takes the first Python on PATH, which need not be that of its own environment.
        python = os.path.join(os.path.dirname(os.path.realpath(program)), "python")
        if os.path.exists(python):
            self.environment.setdefault("EB_PYTHON", python)
        names = ("checkout", "installpath", "staging")
        named = [*self.environment.values(), *self.command, *settings["options"]]
        self.needed = sandbox.paths_in(
            [*named, *settings["robot_paths"], *map(settings.get, names)]
        )
        self.environment.update(each.split("=", 1) for each in settings["variables"])

    def directory(self, name: str) -> str:
        path = os.path.join(self.work, name)
        os.makedirs(path, exist_ok=True)
        return path

    def confine(self) -> sandbox.Sandbox:
        # As root, tar would try to keep the owners, which the sandbox does not allow.
        self.environment.setdefault("TAR_OPTIONS", "--no-same-owner")
        hidden, live = self.settings["hidden"], [self.settings["installpath"]]
        self.box = sandbox.confined(self.work, self.scratch, hidden, self.needed, protected=live)
        for path in self.settings["checkout"], self.settings["installpath"], self.fetched:
            if not self.box.is_shown(os.path.realpath(path)):
                self.box.show(path)
        return self.box

    @property
    def fetched(self) -> str:
        """Easyconfigs that one entry has brought from GitHub, and another may need."""
        return os.path.join(self.settings["staging"], "fetched")

    def with_robot_paths(self) -> List[str]:
        """`--robot` adds to the configured paths, which `--robot-paths` would replace."""
        paths = self.settings["robot_paths"]
        if paths[-1]:
            return ["--robot-paths=" + ":".join([*paths, self.fetched]), *self.options]
        theirs = [each for each in self.options if each.partition("=")[0] in ("--robot", "-r")]
        paths = [
            *":".join(each.partition("=")[2] for each in theirs).split(":"),
            *paths,
            self.fetched,
        ]
        others = [each for each in self.options if each not in theirs and each != "--disable-robot"]
        return [*others, "--robot=" + ":".join(filter(os.path.isdir, map(self.in_checkout, paths)))]

    def in_checkout(self, path: str) -> str:
        return path and os.path.join(self.settings["checkout"], path)

    def start(
        self, easyconfig: str, first: List[str], last: List[str], output: IO[bytes]
    ) -> "subprocess.Popen[bytes]":
        """The site's and the entry's options overrule `first`, but not `last`."""
        words = [
            *self.command,
            *first,
            *self.with_robot_paths(),
            *last,
            "--buildpath=" + self.directory("build"),
            "--tmpdir=" + self.directory("tmp"),
            "--locks-dir=" + self.directory("locks"),
            "--repository=FileRepository",
            "--repositorypath=" + self.directory("repository"),
            # With Rich installed, the default style breaks lines at 80 columns, also inside paths.
            "--output-style=no_color",
            "--disable-job",
            *(["--allow-use-as-root-and-accept-consequences"] if os.geteuid() == 0 else []),
            easyconfig,
        ]
        checkout = os.path.realpath(self.settings["checkout"])
        streams: Json = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
        env = dict(self.environment, PWD=checkout, PYTHONUNBUFFERED="1")
        if self.box:
            return self.box.start(checkout, words, cwd=self.work, env=env, **streams)
        return subprocess.Popen(words, cwd=checkout, env=env, **streams)

    def close(self) -> None:
        remove(self.work)
