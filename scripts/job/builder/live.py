"""Files of the live stack that can change between a build and its label.

The bot's host runs this file too, and so does the site's `eb`.
"""

import hashlib
import os
from typing import List

MAX_FILE_BYTES = 2**24
TCL_HEADER = b"#%Module"


def state_of(path: str) -> str:
    """Of a module file or an installation's directory. Empty if there is none.

    The cost does not depend on an installation's size. Each run of EasyBuild leaves a log there,
    with the time in its name.
    """
    try:
        if os.path.isdir(path):
            content = ascii([names_in(path), names_in(os.path.join(path, "easybuild"))]).encode()
        elif os.path.isfile(path):
            with open(path, "rb") as file:
                content = file.read(MAX_FILE_BYTES)
        else:
            return ""
    except PermissionError:
        return "closed"
    return hashlib.sha256(content).hexdigest()[:32]


def names_in(directory: str) -> List[bytes]:
    names = os.listdir(os.fsencode(directory)) if os.path.isdir(directory) else []
    # Python writes its cache wherever it may.
    return sorted(set(names) - {b"__pycache__"})


def with_added_lines(present: bytes, written: bytes, base_bytes: int) -> bytes:
    """A `.modulerc` as it is now, with what a build added after the first `base_bytes` of it."""
    if present == written[:base_bytes]:
        return written
    added = written[base_bytes:].lstrip(b"\n")
    if not present and written.startswith(TCL_HEADER):
        present = written.partition(b"\n")[0] + b"\n"
    if added.startswith(TCL_HEADER) and present.startswith(TCL_HEADER):
        added = added.partition(b"\n")[2]
    if b"\n%s\n" % added.strip() in b"\n%s\n" % present:
        return present
    return present + (b"\n" if present and not present.endswith(b"\n") else b"") + added
