"""Which artefacts of the present head's successful builds a labelling uploads."""

from collections.abc import Sequence
from contextlib import suppress

from tasks import legacy
from tasks.bot import Bot
from tools.common.errors import BotError
from tools.jobdir.job_links import origin_directory
from tools.model import Build
from tools.upload import uploaded_list
from tools.upload.artefact import Artefact

# Two repositories may have buckets of their own, and artefacts of the same name.
Payload = tuple[str, str]


def newest_of_each_payload(builds: Sequence[Build]) -> list[Build]:
    """A build whose artefact has an unusable name stays, so that its comment gets to say so."""
    newest: dict[Payload, Build] = {}
    for build in sorted(builds, key=_timestamp):
        newest[_payload(build)] = build
    return sorted(newest.values(), key=lambda build: build.id)


def uploaded_before(bot: Bot, build: Build) -> bool:
    """Whether an `uploaded.txt`, of any month or in the trash bin, has this payload.

    A line counts unless its job is known to be another repository's, or for another repository id.
    """
    config, same_number = bot.config(), bot.store.builds.of_number(build.pr.number)
    pulls = {*config.buildenv.jobs_base_dir.glob(f"*/{build.pr.directory_name}")}
    pulls |= {origin_directory(each) for each in same_number if each.pr == build.pr}
    known = {(bot.store.jobs.first_of(each.id).name, each.artefact): each for each in same_number}
    for pull in pulls:
        for job_id, name in uploaded_list.recorded(pull):
            other = known.get((job_id, name)) or legacy.build_of(config, pull / job_id) or build
            if other.pr == build.pr and _payload_of(other.target.repo_id, name) == _payload(build):
                return True
    return False


def _payload(build: Build) -> Payload:
    return _payload_of(build.target.repo_id, build.artefact)


def _payload_of(repo_id: str, name: str) -> Payload:
    with suppress(BotError):
        return repo_id, Artefact.named(name).payload
    return "", name


def _timestamp(build: Build) -> int:
    with suppress(BotError):
        return int(Artefact.named(build.artefact).timestamp)
    return 0
