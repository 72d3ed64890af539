"""Upload one build's artefact in the way that app.cfg asks for."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tasks.site.confinement import confines_scripts
from tools.common import trees
from tools.common.bundled import SCRIPTS
from tools.common.errors import BotError
from tools.config.model import Config
from tools.config.repos import read_repositories
from tools.config.sections import Signing
from tools.config.values import expand
from tools.git.mirror import Mirror
from tools.jobdir import job_links
from tools.model import Build
from tools.upload import site_script, stock
from tools.upload.artefact import Artefact
from tools.upload.order import Order, Signer
from tools.upload.programs import Container

STOCK_UPLOAD = "eessi-upload-to-staging"
STOCK_SIGNING = "sign_verify_file_ssh.sh"

# Fetches the pull request, and gives the tip of its base branch.
FetchBase = Callable[[], tuple[Mirror, str]]


def upload(config: Config, build: Build, repo_name: str, fetch_base: FetchBase) -> None:
    """`repo_name` is the one that the repository has now."""
    # After a crash the same build is uploaded again, which removes what was left.
    scratch = config.state_dir / f"upload-{build.id}"
    script = config.deploycfg.artefact_upload_script
    try:
        trees.remove(scratch)
        scratch.mkdir()
        try:
            order = _order(config, build, repo_name, fetch_base, scratch)
            if script and not any(Path(word).name == STOCK_UPLOAD for word in script):
                site_script.upload_with(script, order, config.directory, scratch)
            else:
                stock.upload(order, scratch)
        finally:
            trees.remove(scratch)
    except OSError as error:
        raise BotError(
            f"The bot's host said: {error.strerror}.",
            "The bot's log has details.",
            str(error),
        ) from error


def _order(
    config: Config, build: Build, repo_name: str, fetch_base: FetchBase, scratch: Path
) -> Order:
    settings, repo_id = config.deploycfg, build.target.repo_id
    artefact, signing = Artefact.named(build.artefact), settings.signing.get(repo_id)
    return Order(
        artefact,
        build.directory,
        build.report.checksums.get(artefact.name) if build.report else None,
        replace(build.pr, repo=repo_name),
        # The original bot's value for a job without a comment.
        comment_id=build.comment.id or -1,
        instance=config.instance_name,
        endpoint_url=settings.endpoint_url or "",
        bucket=_value_for(repo_id, "bucket_name", settings.bucket_name),
        artefact_prefix=_value_for(repo_id, "artefact_prefix", settings.artefact_prefix),
        metadata_prefix=_value_for(repo_id, "metadata_prefix", settings.metadata_prefix),
        signer=Signer(_sign_script(signing, fetch_base, scratch), signing.key) if signing else None,
        container=_container(config, build, signing) if signing else None,
    )


def _value_for(repo_id: str, key: str, setting: str | dict[str, str]) -> str:
    if isinstance(setting, str):
        return setting
    if repo_id not in setting:
        raise BotError(f"`{key}` in app.cfg lacks `{repo_id}`.", "An admin has to add it.")
    return setting[repo_id]


def _sign_script(signing: Signing, fetch_base: FetchBase, scratch: Path) -> Path:
    """Never the job directory's copy: that is the pull request's code, and would get the key."""
    if Path(signing.script).name in ("", STOCK_SIGNING):
        return SCRIPTS / STOCK_SIGNING
    try:
        script = Path(expand(signing.script))
    except ValueError as error:
        raise BotError(f"In the signing script's path, {error}.") from error
    if script.is_absolute():
        return script
    mirror, base_sha = fetch_base()
    checkout = scratch / "base"
    checkout.mkdir()
    mirror.export(base_sha, checkout)
    if not (checkout / script).is_file():
        raise BotError(
            f"The base branch has no signing script `{script}`.",
            "A pull request's own copy is never run, so it has to be merged first.",
        )
    return checkout / script


def _container(config: Config, build: Build, signing: Signing) -> Container | None:
    if not signing.container_runtime:
        return None
    # Not from job.cfg, which the job can rewrite.
    image = read_repositories(config).settings(build.target.repo_id).get("container")
    if not image:
        raise BotError(
            f"`container_runtime` is set, but repos.cfg has no container for "
            f"`{build.target.repo_id}`.",
            "An admin has to add one.",
        )
    return Container(
        signing.container_runtime,
        image,
        # A script could replace the image there, which gets the key.
        str(config.state_dir / "images")
        if confines_scripts(config)
        else config.buildenv.container_cachedir,
        job_links.origin_directory(build),
        build.directory,
    )
