"""Hand an artefact to a site's own upload script."""

from collections.abc import Sequence
from pathlib import Path

from tools.common import trees
from tools.upload.order import Order
from tools.upload.programs import run_script


def upload_with(script: Sequence[str], order: Order, cwd: Path) -> None:
    order.artefact.open_in(order.job_directory).close()
    file = order.job_directory / order.artefact.name
    # The script will write these, and the job may have left symlinks in their place.
    for suffix in (".sig", ".meta.txt", ".meta.txt.sig"):
        trees.remove(Path(f"{file}{suffix}"))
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
