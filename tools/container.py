"""Run a job's work in an image, under Apptainer or Singularity. See docs/resources.md.

Before submitting, on the bot's host (either line may raise `BotError`):

    container = Container(find_image("docker://debian:13", Path.cwd()), binds=(str(work_dir),))
    launcher = write_launcher(run_directory, container)

In the job, on any node that sees `run_directory`:

    LAUNCHER --fetch            optional: only get the image, to give up early if it can't be had
    LAUNCHER -- COMMAND ARG...  run COMMAND in the image, in the current directory

The launcher is an executable bash script. Any number may run at once: the image is fetched once,
and all on one CPU architecture use the same. It ends by becoming the runtime, so streams, signals
and the exit status are the command's. The environment passes in, except PATH and LD_LIBRARY_PATH.
The current directory, `run_directory` and TMPDIR are always bound. Where it can't start the command
it says why on standard error and exits with `NOT_STARTED`. Give a shell line as `-- sh -c LINE`.
"""

import os
import re
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path

from tools.common import safe_files, trees
from tools.common.bundled import JOB_SCRIPTS
from tools.common.errors import BotError

NOT_STARTED = 125

_LAUNCHER = "_bot_container.sh"
_SCHEMES = ("docker", "oras", "library", "shub", "http", "https")
_DIGEST = r"sha256:[0-9a-f]{64}"


@dataclass(frozen=True)
class Container:
    """Paths are absolute. `$VAR` and `${VAR}` in them get their values on the node."""

    image: str
    """A SIF file, a directory, a URI, or the `sha256:` digest of an image in the cache."""
    cache_directory: str = ""
    """By default `eessi-bot` in the user's cache directory."""
    binds: tuple[str, ...] = ()
    """Each is `SOURCE[:DESTINATION[:ro|rw]]`, and the source must exist."""
    directories: tuple[str, ...] = ()
    """Are made if missing, and bound."""
    site_script: str = ""
    """Is sourced before the runtime is looked for."""
    modules: tuple[str, ...] = ()
    """Are loaded if there is no runtime without them."""
    http_proxy: str = ""
    https_proxy: str = ""

    def sources(self, *, read_only: bool) -> list[str]:
        """Of the binds of that kind."""
        return [each.partition(":")[0] for each in self.binds if each.endswith(":ro") == read_only]


def is_local(image: str) -> bool:
    return "://" not in image and not image.startswith("sha256:")


def parse_image(text: str) -> str:
    """Raises ValueError, with words that can follow the name of the setting."""
    image = os.path.expanduser(text)  # noqa: PTH111 (Path would fold the `//` of a URI)
    if is_local(image):
        if image and not image.startswith(("/", "$")):
            raise ValueError("should be an absolute path, or a URI such as `docker://debian:13`")
    elif "://" in image and not re.fullmatch(rf"({'|'.join(_SCHEMES)})://\S+", image):
        schemes = ", ".join(f"`{scheme}://`" for scheme in _SCHEMES)
        raise ValueError(f"should be an address without spaces after one of {schemes}")
    elif "sha256:" in image and not re.search(rf"{_DIGEST}(/|$)", image):
        raise ValueError("should have 64 lower-case hexadecimal digits after `sha256:`")
    return image


def parse_bind(text: str) -> str:
    """Raises ValueError, with words that can follow the name of the setting."""
    bind = os.path.expanduser(text)  # noqa: PTH111
    if not re.fullmatch(r"[/$][^:,]*(:[/$][^:,]*(:r[ow])?)?", bind):
        raise ValueError("should be `SOURCE[:DESTINATION[:ro]]`, with absolute paths and no comma")
    return bind


def find_image(text: str, start: Path) -> str:
    """The image that a command line names. A local one must exist, and may be relative."""
    if not is_local(text) or "$" in text:
        return text
    path = start.absolute() / os.path.expanduser(text)  # noqa: PTH111
    if not text or not path.exists():
        raise BotError(
            f"There is no image `{text}`.",
            "Name a SIF file or a directory, or a URI such as `docker://debian:13`.",
        )
    return str(path)


def write_launcher(directory: Path, container: Container) -> Path:
    """Write the launcher into `directory`, and return its absolute path."""
    directory = directory.absolute()
    check(container, directory)
    lines = ["#!/bin/bash", f"bot_directory={shlex.quote(str(directory))}"]
    for name, value in asdict(container).items():
        words = shlex.quote(value) if isinstance(value, str) else f"({shlex.join(value)})"
        lines.append(f"bot_{name}={words}")
    lines += ["", (JOB_SCRIPTS / "container.sh").read_text()]

    for pin in directory.glob("_bot_image.*"):
        trees.remove(pin)
    path = directory / _LAUNCHER
    safe_files.write(path, os.fsencode("\n".join(lines)), 0o755)
    return path


def check(container: Container, directory: Path) -> None:
    """Refuse what can't work on any node, for a job in `directory`. Writes nothing."""
    if not container.image:
        raise BotError("The container has no image.", "Name a SIF file, a directory or a URI.")
    settings = [("image", container.image, parse_image)]
    settings += [("bind", bind, parse_bind) for bind in container.binds]
    for what, text, parse in settings:
        try:
            parse(text)
        except ValueError as error:
            raise BotError(f"The container's {what} `{text}` {error}.") from error
    sources: dict[Path, Path] = {}
    for bind in container.binds:
        paths = [Path(path) for path in bind.split(":")[:2]]
        if sources.setdefault(paths[-1], paths[0]) != paths[0]:
            raise BotError(
                f"Both `{sources[paths[-1]]}` and `{paths[0]}` are bound to `{paths[-1]}`.",
                "Keep one of the two.",
            )
    for path in (str(directory), *container.directories):
        if re.search("[:,]", path):
            raise BotError(
                f"`{path}` can't be bound into a container, because of its `:` or `,`.",
                "Use a directory without these characters.",
            )
