"""Everything that is needed to upload one artefact."""

from dataclasses import dataclass
from pathlib import Path

from tools.model import PullRef
from tools.upload.artefact import Artefact
from tools.upload.programs import Container


@dataclass(frozen=True)
class Signer:
    script: Path
    key: Path


@dataclass(frozen=True)
class Order:
    """The bucket, the prefixes and the endpoint are as app.cfg has them, so they may be empty."""

    artefact: Artefact
    job_directory: Path
    # None for a build that was reported without one.
    checksum: str | None
    pr: PullRef
    comment_id: int
    instance: str
    endpoint_url: str
    bucket: str
    artefact_prefix: str
    metadata_prefix: str
    signer: Signer | None
    container: Container | None
