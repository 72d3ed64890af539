"""For each kind of failure: who can do what about it. The words also suit a sync."""

from typing import NamedTuple

from tools.model import Kind

AFTER_FIX = "After you have pushed a fix,"
_AFTER_THAT = "After that,"


class Remedy(NamedTuple):
    text: str
    # The words that lead to the command which builds again.
    then: str = _AFTER_THAT


_REMEDIES: dict[Kind | None, Remedy] = {
    None: Remedy("The bot can't tell whether the software or the cluster caused this.", ""),
    Kind.CHECKSUM: Remedy(
        "Find out why the file differs before you change `checksums`.", AFTER_FIX
    ),
    Kind.DEPENDENCY: Remedy("Add what is missing, or correct its version.", AFTER_FIX),
    Kind.PATCH: Remedy("Update the patch for this version of the source.", AFTER_FIX),
    Kind.CONFIGURE: Remedy("Check the dependencies and `configopts`.", AFTER_FIX),
    Kind.EASYCONFIG: Remedy("", AFTER_FIX),
    Kind.COMPILE: Remedy("", AFTER_FIX),
    Kind.LINK: Remedy("A library may be missing from the dependencies.", AFTER_FIX),
    Kind.SANITY: Remedy("It was built, but something is missing or does not run.", AFTER_FIX),
    Kind.TESTS: Remedy(
        "Fix or exclude the tests that failed.", "After that, or if they fail only sometimes,"
    ),
    Kind.DOWNLOAD: Remedy("If the address is wrong, correct it. The server may also be down.", ""),
    Kind.NETWORK: Remedy(
        "The build could not reach a server. Check the address, and try again later. If the nodes "
        "have no internet access, an admin can set a proxy or put the files into EasyBuild's "
        "source path. For that, the easyconfig must list each file in `sources`.",
        "",
    ),
    Kind.MANUAL_DOWNLOAD: Remedy(
        "EasyBuild can't download this file. Someone has to follow the download instructions, and "
        "an admin has to put the file into EasyBuild's source path."
    ),
    Kind.LICENCE: Remedy(
        "A program did not get its licence. All licences may be in use, so try again later. If it "
        "fails again, an admin has to check the licence server and the licence file.",
        "",
    ),
    Kind.OS_PACKAGE: Remedy(
        "An admin has to install this package on the build nodes, or in their container. If it is "
        "installed under another name, EasyBuild's option `ignore-osdeps` skips its check."
    ),
    Kind.PROGRAM: Remedy(
        "If EasyBuild can provide that program, add it to `builddependencies`. If it belongs to "
        "the operating system, an admin has to install it on the build nodes."
    ),
    Kind.CONTAINER: Remedy("An admin has to check the container's image and runtime on the node."),
    Kind.NODE: Remedy(
        "The node, its GPU or a file system did not work. Another node may work. If it fails "
        "again, an admin has to check the node.",
        "",
    ),
    Kind.CPU: Remedy(
        "A program uses instructions that this node's CPU does not have. If a dependency was built "
        "for another CPU, an admin has to rebuild it and check `optarch`. If the easyconfig sets "
        "CPU flags or installs a ready-made program, change that."
    ),
    Kind.MPI_SLOTS: Remedy(
        "MPI tried to start more processes than the job has slots. An admin can give the job more "
        "slots with `--ntasks`. Or the easyconfig can allow more processes than slots: set "
        "`OMPI_MCA_rmaps_base_oversubscribe=1` for Open MPI 4, or "
        "`PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe` for Open MPI 5."
    ),
    Kind.DISK: Remedy("An admin has to free disk space."),
    Kind.LOCK: Remedy(
        "Another build may be installing it. If none is, an admin has to remove the lock."
    ),
    Kind.REPLACED: Remedy("Nothing needs a fix.", "Now"),
    Kind.RATE_LIMIT: Remedy(
        "A server got too many requests from this site. Nothing needs a fix.", "In about an hour,"
    ),
}


def remedy_for(kind: Kind | None) -> Remedy:
    """Empty for the kinds whose advice depends on the job."""
    return _REMEDIES.get(kind, Remedy("", ""))
