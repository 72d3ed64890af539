"""The batch script that is really submitted: the site's own, wrapped in markers and the sampler."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tools.common import safe_files, trees
from tools.common.bundled import JOB_SCRIPTS
from tools.common.errors import BotError
from tools.container import Container, is_local, write_launcher
from tools.jobdir.sampler import write_sampler
from tools.jobdir.sandbox import PROGRAM, JobSandbox, write_program
from tools.model import JobFiles
from tools.slurm.options import Option, value_of

BATCH_SCRIPT = "_bot_batch.sh"
_SITE_SCRIPT = "_bot_site_script"
_SAMPLER = "_bot_sampler.py"

_SBATCH = "#SBATCH"
# sbatch also obeys the directives of other schedulers.
_DIRECTIVES = (_SBATCH, "#PBS", "#BSUB")


def write_batch_script(
    directory: Path,
    site_script: Path,
    sampler_interval_s: float | None,
    marks_only: bool = False,
    container: Container | None = None,
    options: Sequence[Option] = (),
    sandbox: JobSandbox | None = None,
) -> Path:
    """Write the script to submit, which must start in `directory`, and what it needs there.

    With `marks_only` the sampler takes no samples, whatever the interval, and only records
    EasyBuild's progress. With `container` the site's script runs in it, and the sampler outside.
    The same goes for `sandbox`, which also holds the container.
    """
    interval = "0" if marks_only else str(sampler_interval_s or "")
    text = _read(site_script)
    # A copy, as sbatch makes one: a compute node may not see the original.
    safe_files.write(directory / _SITE_SCRIPT, os.fsencode(text), 0o755)
    if interval:
        write_sampler(directory / _SAMPLER)
    interpreter = _interpreter(text)
    launcher = container and write_launcher(directory, container)
    if launcher:
        interpreter = [str(launcher), "--", *interpreter]

    files = JobFiles(Path(), "${SLURM_JOB_ID}")
    mode = ""
    if sandbox:
        mode = "required" if sandbox.is_required else "auto"
        # Job ids can be guessed, and these names are used outside the sandbox.
        for planted in (*directory.glob("_bot_job[0-9]*"), *directory.glob("slurm-*.attempt*")):
            trees.remove(planted)
        pinned = [BATCH_SCRIPT, files.snapshot, files.logs, *([_SAMPLER] if interval else [])]
        pinned += [launcher.name] if launcher else []
        fetch = [str(launcher), "--fetch"] if container and not is_local(container.image) else []
        sandbox = replace(
            sandbox, site_scripts=(*sandbox.site_scripts, str(directory / _SITE_SCRIPT))
        )
        write_program(directory, sandbox, list(map(str, pinned)), fetch)
    # Slurm empties a requeued job's log, unless it appends. A shared log is left as it is.
    logs = (value_of(options, name) or "" for name in ("output", "error"))
    is_shared = any(log.startswith(("/", "..")) and "%" not in log for log in logs)
    appends = not is_shared and not value_of(options, "open-mode")
    lines = [
        "#!/bin/bash",
        *([f"{_SBATCH} --open-mode=append"] if appends else []),
        *_directive_lines(text),
        "",
        f"bot_interpreter=({shlex.join(interpreter)})",
        f"bot_script={_SITE_SCRIPT}",
        f"bot_sampler={_SAMPLER}",
        f"bot_interval={interval}",
        f"bot_sandbox={mode}",
        f"bot_sandbox_program={PROGRAM}",
        f"bot_unconfined={files.unconfined}",
        f"bot_refused={files.refused}",
        f"bot_directory={shlex.quote(str(directory))}",
        f"bot_empties_log={'yes' if appends else ''}",
        f"bot_snapshot={files.snapshot}",
        f"bot_logs={files.logs}",
        f"bot_attempt={files.earlier_log('')}",
        f"bot_written=({files.metadata} {files.cancel})",
        f"bot_started={files.started}",
        f"bot_done={files.done}",
        f"bot_samples={files.samples}",
        f"bot_results=({files.result} {files.test})",
        "",
        (JOB_SCRIPTS / "job-wrapper.sh").read_text(),
    ]
    path = directory / BATCH_SCRIPT
    safe_files.write(path, os.fsencode("\n".join(lines)), 0o755)
    return path


def directives(site_script: Path) -> list[str]:
    """The words of the script's `#SBATCH` lines."""
    words = []
    for line in _directive_lines(_read(site_script)):
        if not line.startswith(_SBATCH):
            continue
        try:
            words += shlex.split(line.removeprefix(_SBATCH), comments=True)
        except ValueError as error:
            raise BotError(
                f"The batch script `{site_script}` has a line that can't be read: `{line}`.",
                "Close its quotes, and keep each directive on one line.",
            ) from error
    return words


def _read(site_script: Path) -> str:
    try:
        text = os.fsdecode(site_script.read_bytes())
    except OSError as error:
        raise BotError(
            f"The batch script `{site_script}` can't be read: {error.strerror}.",
            "Check `build_job_script` under `[buildenv]` in app.cfg.",
        ) from error
    if "\r\n" in text:
        raise BotError(
            f"The batch script `{site_script}` has DOS line ends, which Slurm refuses.",
            "Convert it, for example with `dos2unix`.",
        )
    return text


def _directive_lines(text: str) -> list[str]:
    """Like sbatch, take only unindented directives that come before the first command."""
    found = []
    for line in text.split("\n"):
        if line.startswith(_DIRECTIVES):
            found.append(line)
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    return found


def _interpreter(text: str) -> list[str]:
    """Like the kernel, take all that follows the program as one argument."""
    first_line = text.partition("\n")[0]
    words = first_line[2:].strip().split(None, 1) if first_line.startswith("#!") else []
    return words or ["/bin/bash"]
