"""Save the logs that a confined script leaves. The standard library, Python 3.6.

A script's `build_logs_dir` is a directory of its own job, so it can't read or change other logs.
This runs outside the sandbox, once all processes in it have ended, and follows no link.
"""

import itertools
import os
import re
import shutil
import sys
from typing import Iterator, Optional

from files import is_regular

EASYBUILDS_LOG = re.compile(r"/eb-\w+/easybuild-[^/]+\.log$")
# Deep enough for a temporary directory in a container's, and not for a whole build tree.
SCRATCH_DEPTH = 6


def written(kept: str) -> str:
    """What the script sees as `build_logs_dir`."""
    return os.path.join(kept, "build_logs_dir")


def collect(kept: str, scratch: str, build_logs_dir: str) -> None:
    # EasyBuild leaves a log in its temporary directory only if it fails, and `scratch` is deleted.
    for path in filter(EASYBUILDS_LOG.search, files_in(scratch, SCRATCH_DEPTH)):
        copy(path, os.path.join(kept, os.path.basename(path)))
    jobs, job_id = os.path.join(build_logs_dir, "jobs"), os.environ.get("SLURM_JOB_ID", "")
    for path in files_in(written(kept)) if build_logs_dir else ():
        name = re.sub("^jobs/%s/" % job_id, "", os.path.relpath(path, written(kept)))
        destination = os.path.join(os.path.realpath(jobs), job_id, name)
        # Packed builds share a job.
        names = ("%s.%d" % (destination, number) for number in itertools.count(1))
        copy(path, next(e for e in itertools.chain([destination], names) if not os.path.lexists(e)))


def files_in(top: str, depth: Optional[int] = None) -> Iterator[str]:
    for directory, directories, names in os.walk(top):
        if directory[len(top) :].count("/") == depth:
            directories.clear()
        yield from filter(is_regular, (os.path.join(directory, name) for name in names))


def copy(source: str, destination: str) -> None:
    try:
        os.makedirs(os.path.dirname(destination), exist_ok=True)
        shutil.copyfile(source, destination)
        os.chmod(destination, os.stat(source).st_mode & 0o644 | 0o600)
    except OSError as error:
        print("eessi-bot warning: a log could not be kept: %s" % error, file=sys.stderr)
