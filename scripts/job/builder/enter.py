"""The first process in a build's sandbox. It mounts the build's view of the stack.

    python3 -IS enter.py SETTINGS.json COMMAND...

Bubblewrap needs a minute for the thousands of mounts of a large stack, and this a fraction of a
second. It mounts only what bubblewrap has shown it, and a read-only source stays read-only. It then
gives up its one capability and becomes the command, so no code of a pull request ever has that.
"""

import contextlib
import ctypes
import json
import os
import signal
import sys

FAILED = 125
CLONE_NEWNS, MNT_DETACH = 0x20000, 2
MS_RDONLY, MS_BIND, MS_REC = 1, 0x1000, 0x4000
CAPABILITIES_VERSION = 0x20080522
libc = ctypes.CDLL(None, use_errno=True)


def check(result: int, what: str) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), what)


def mount(source: str, target: str, kind: bytes = b"", flags: int = MS_BIND | MS_REC) -> None:
    paths = os.fsencode(source), os.fsencode(target)
    check(libc.mount(*paths, kind, ctypes.c_ulong(flags), None), target)


def mount_view(sources: str, binds: list) -> None:
    """`sources` is a directory that only this program may see. `binds` are in order."""
    directory = os.getcwd()
    check(libc.unshare(CLONE_NEWNS), "a mount namespace")
    # In this copy, the sources stay within reach after their directories have been covered.
    mount("/", sources + "/root")
    os.chdir(sources + "/root")
    for source, target in binds:
        # The sandbox may hide a source, or somebody may have removed it just now.
        with contextlib.suppress(FileNotFoundError):
            mount("." + source, target)
    check(libc.umount2(b".", MNT_DETACH), sources)
    mount("tmpfs", sources, b"tmpfs", MS_RDONLY)
    os.chdir(directory)


def drop_capabilities() -> None:
    """Bubblewrap has forbidden new privileges, so not even root gets them back."""
    header, nothing = (ctypes.c_uint32 * 2)(CAPABILITIES_VERSION, 0), (ctypes.c_uint32 * 6)()
    check(libc.capset(header, nothing), "its capabilities")


def main(settings_file: str, *command: str) -> None:
    with open(settings_file) as file:
        settings = json.load(file)
    try:
        mount_view(settings["sources"], settings["binds"])
        drop_capabilities()
    except OSError as error:
        print("the stack can't be shown in the sandbox: %s" % error, file=sys.stderr)
        sys.exit(FAILED)
    for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores these
        signal.signal(number, signal.SIG_DFL)
    # `sg` is setuid, so on the way here it has lost variables such as LD_LIBRARY_PATH.
    os.execve(command[0], command, settings["environment"])


if __name__ == "__main__":
    main(*sys.argv[1:])
