"""Hand an artefact to a site's own upload script."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tools.common import safe_files
from tools.upload.order import Order
from tools.upload.programs import run_script

_MAX_KEPT_BYTES = 2**20


def upload_with(script: Sequence[str], order: Order, cwd: Path, scratch: Path) -> None:
    """The script gets a checked copy. Beside it are links to the job's other files."""
    # A script may read the pull request or the target from the path.
    twin = scratch / order.job_directory.relative_to("/")
    twin.mkdir(parents=True)
    file = order.artefact.copy(order.job_directory, twin, order.checksum)
    for other in order.job_directory.iterdir():
        # Not the signatures and the metadata, which the script is to write.
        if not other.name.startswith(file.name):
            file.with_name(other.name).symlink_to(other)
    options = {
        "--artefact-prefix": order.artefact_prefix,
        "--bucket-name": order.bucket,
        "--endpoint-url": order.endpoint_url,
        "--metadata-prefix": order.metadata_prefix,
        "--pr-comment-id": str(order.comment_id),
        "--pull-request-number": str(order.pr.number),
        "--repository": order.pr.repo,
        "--bot-instance": order.instance,
    }
    if order.signer:
        options |= {"--sign-key": str(order.signer.key), "--sign-script": str(order.signer.script)}
    words = [word for option, value in options.items() if value for word in (option, value)]
    program = cwd / script[0] if "/" in script[0] else script[0]
    run_script("upload", [program, *script[1:], *words, file], cwd, order.container)
    for written in twin.glob(f"{file.name}.*"):
        if content := safe_files.read_whole(written, _MAX_KEPT_BYTES):
            with suppress(OSError):  # the upload has succeeded
                safe_files.write(order.job_directory / written.name, content)
