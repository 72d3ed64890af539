"""The bot's own upload: the objects that EESSI's ingestion expects, in the order it expects."""

import getpass
import hashlib
import json
import re
import socket
import time
from pathlib import Path
from string import Template

from tools.common.errors import BotError
from tools.upload.order import Order
from tools.upload.programs import run_script
from tools.upload.s3 import put_files

DEFAULT_BUCKET = "eessi-staging"


def upload(order: Order, scratch: Path) -> None:
    """Works on a copy in `scratch`, so that the same bytes are hashed, signed and sent."""
    name, bucket = order.artefact.name, order.bucket or DEFAULT_BUCKET
    if not re.match("eessi.*(compat|init|software)", name):
        raise BotError("Its name must start with `eessi` and hold `compat`, `init` or `software`.")
    tarball = order.artefact.copy(order.job_directory, scratch, order.checksum)
    metadata, modified_at = scratch / f"{name}.meta.txt", tarball.stat().st_mtime

    tarball_key = _key(order, order.artefact_prefix, tarball)
    metadata_key = _key(order, order.metadata_prefix, metadata)
    url = object_url(order.endpoint_url, bucket, tarball_key)
    metadata.write_text(json.dumps(_describe(order, tarball, modified_at, url), indent=2) + "\n")

    # Ingestion starts when it sees the metadata file, so that goes last.
    files = {}
    for key, file in ((tarball_key, tarball), (metadata_key, metadata)):
        if order.signer:
            files[f"{key}.sig"] = _sign(order, file)
        files[key] = file
    put_files(order.endpoint_url, bucket, files)


def object_url(endpoint_url: str, bucket: str, key: str) -> str:
    if endpoint_url:
        return f"{endpoint_url.rstrip('/')}/{bucket}/{key}"
    return f"https://{bucket}.s3.amazonaws.com/{key}"


def _key(order: Order, prefix: str, file: Path) -> str:
    folder = Template(prefix or "${legacy_aws_path}").safe_substitute(
        github_repository=order.pr.repo,
        pull_request_number=order.pr.number,
        legacy_aws_path=order.artefact.legacy_aws_path,
    )
    return f"{folder.rstrip('/')}/{file.name}".lstrip("/")


def _describe(order: Order, tarball: Path, modified_at: float, url: str) -> dict[str, object]:
    with tarball.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    hostname = socket.getfqdn()
    try:
        address = socket.gethostbyname(hostname)
    except OSError:
        address = ""
    return {
        "uploader": {"username": getpass.getuser(), "ip": address, "hostname": hostname},
        "payload": {
            "filename": tarball.name,
            "size": str(tarball.stat().st_size),
            "ctime": time.strftime("%a %b %e %H:%M:%S %Z %Y", time.localtime(modified_at)),
            "sha256sum": checksum,
            "url": url,
        },
        "link2pr": {
            "repo": order.pr.repo,
            "pr": str(order.pr.number),
            "pr_comment_id": str(order.comment_id),
        },
    }


def _sign(order: Order, file: Path) -> Path:
    assert order.signer
    argv: list[str | Path] = [order.signer.script, "--sign", "--private-key", order.signer.key]
    argv += ["--file", file, "--namespace", order.instance]
    run_script("signing", argv, file.parent, order.container)
    signature = Path(f"{file}.sig")
    if not signature.is_file() or signature.stat().st_size == 0:
        raise BotError("The signing script left no signature.", "An admin has to fix it.")
    return signature
