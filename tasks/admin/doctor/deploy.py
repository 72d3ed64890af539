"""Checks of what deploying needs: the buckets, scripts and signing keys."""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tasks.builder.finish import has_bucket
from tasks.deploy.upload import STOCK_SIGNING, STOCK_UPLOAD
from tools.common.certificates import certificate_error
from tools.common.errors import BotError
from tools.common.finding import CheckWarning, Finding, tried
from tools.config.model import Config
from tools.config.sections import Signing
from tools.upload.s3 import s3_client
from tools.upload.stock import DEFAULT_BUCKET

_CREDENTIALS = "Give this account its keys in `~/.aws/credentials` or the `AWS_*` variables."


def findings(config: Config) -> Iterator[Finding]:
    site = config.deploycfg
    if not site.deploy_permission or site.upload_policy == "none":
        yield Finding("bucket", "skipped", "Nobody may deploy, or the policy is `none`.")
        return
    if any(each.installpath for each in config.easybuild_settings) and not has_bucket(config):
        yield Finding("bucket", "skipped", "None is set, so the label uploads nothing.")
        return
    for repo_id, signing in site.signing.items():
        yield tried(f"signing {repo_id}", partial(_signing, signing))
    script = site.artefact_upload_script
    if script and not any(Path(word).name == STOCK_UPLOAD for word in script):
        program = str(config.directory / script[0]) if "/" in script[0] else script[0]
        yield tried("upload script", partial(_program, program, "artefact_upload_script"))
        yield Finding("bucket", "skipped", "The site's own script uploads.")
        return
    names = site.bucket_name.values() if isinstance(site.bucket_name, dict) else [site.bucket_name]
    for bucket in dict.fromkeys(name or DEFAULT_BUCKET for name in names):
        yield tried(f"bucket {bucket}", partial(_bucket, site.endpoint_url, bucket))


def _program(name: str, key: str) -> str:
    if not shutil.which(name):
        raise BotError(f"There is no program `{name}`.", f"Install it, or correct `{key}`.")
    return f"Found `{name}`."


def _signing(signing: Signing) -> str:
    if not signing.key.is_file() or not os.access(signing.key, os.R_OK):
        raise BotError(f"The key `{signing.key}` can't be read.", "Correct `key` in `signing`.")
    if signing.container_runtime:
        _program(signing.container_runtime[0], "container_runtime")
    elif Path(signing.script).name == STOCK_SIGNING:
        _program("ssh-keygen", "PATH")
    if Path(signing.script).is_absolute() and Path(signing.script).name != STOCK_SIGNING:
        _program(signing.script, "script")
    return f"`{signing.key}` can be read. Nothing was signed."


def _bucket(endpoint_url: str | None, bucket: str) -> str:
    from botocore.config import Config as Settings
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

    settings = Settings(connect_timeout=15, read_timeout=30, retries={"total_max_attempts": 1})
    try:
        client = s3_client(endpoint_url, settings)
        # The answer to HEAD would not tell a wrong key from one that may only write.
        client.list_objects_v2(Bucket=bucket, MaxKeys=1)
    except NoCredentialsError as error:
        raise BotError("There are no AWS credentials.", _CREDENTIALS) from error
    except ClientError as error:
        code = error.response["Error"].get("Code")
        if code == "AccessDenied":
            raise CheckWarning(
                "The credentials may not list the bucket.", "That is fine if they may write to it."
            ) from error
        fix = "Create it, or correct `bucket_name`." if code == "NoSuchBucket" else _CREDENTIALS
        raise BotError(f"The server answers `{code}`.", fix) from error
    except (BotoCoreError, ValueError) as error:
        other = BotError(str(error), "Check `endpoint_url` and `bucket_name`.")
        raise certificate_error("the S3 server", error) or other from error
    return "The credentials can list it. Nothing was written."
