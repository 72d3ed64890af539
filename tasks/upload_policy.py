"""Which artefacts of the present head's successful builds a labelling uploads."""

from collections.abc import Sequence
from contextlib import suppress

from tools.config.model import Config
from tools.errors import BotError
from tools.store.model import Build
from tools.upload import uploaded_list
from tools.upload.artefact import Artefact

# Two repositories may have buckets of their own, and artefacts of the same name.
Payload = tuple[str, str]


def artefact_name(build: Build) -> str:
    return build.report.artefacts[0] if build.report and build.report.artefacts else ""


def newest_of_each_payload(builds: Sequence[Build]) -> list[Build]:
    """A build whose artefact has an unusable name stays, so that its comment gets to say so."""
    newest: dict[Payload, Build] = {}
    for build in sorted(builds, key=_timestamp):
        newest[_payload(build)] = build
    return sorted(newest.values(), key=lambda build: build.id)


def uploaded_before(config: Config, build: Build, all_of_pr: Sequence[Build]) -> bool:
    """Whether `uploaded.txt` has this payload from a job of this repository's pull request."""
    lines = uploaded_list.recorded(config.buildenv.jobs_base_dir, build.pr.number)
    return any(
        f"{other.job.id}/{artefact_name(other)}" in lines
        for other in all_of_pr
        if other.job and _payload(other) == _payload(build)
    )


def _payload(build: Build) -> Payload:
    with suppress(BotError):
        return build.target.repo_id, Artefact.named(artefact_name(build)).payload
    return "", artefact_name(build)


def _timestamp(build: Build) -> int:
    with suppress(BotError):
        return int(Artefact.named(artefact_name(build)).timestamp)
    return 0
