"""Put files in a bucket. boto3 is large, so it is loaded in a process of its own."""

from pathlib import Path
from typing import Any

from tools.common.certificates import certificate_error, trusted_authorities
from tools.common.errors import BotError
from tools.common.isolated import call_in_child_within
from tools.upload.programs import TIMEOUT_S


def put_files(endpoint_url: str, bucket: str, files: dict[str, Path]) -> None:
    """`files` is by key. They go in order, and none follows one that failed."""
    if failure := call_in_child_within(TIMEOUT_S, _put_files, endpoint_url, bucket, files):
        raise failure


def s3_client(endpoint_url: str | None, settings: Any) -> Any:
    import boto3
    from botocore.session import get_session

    own = get_session().get_config_variable("ca_bundle")
    verify = own or trusted_authorities()
    session = boto3.Session()
    return session.client("s3", endpoint_url=endpoint_url or None, config=settings, verify=verify)


def _put_files(endpoint_url: str, bucket: str, files: dict[str, Path]) -> BotError | None:
    from boto3.exceptions import Boto3Error
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    # Many servers other than Amazon's refuse the checksums that boto3 adds by default.
    settings = Config(request_checksum_calculation="when_required", connect_timeout=15)
    try:
        client = s3_client(endpoint_url, settings)
        for key, file in files.items():
            client.upload_file(str(file), bucket, key)
    except (Boto3Error, BotoCoreError, ClientError, ValueError) as error:
        if untrusted := certificate_error("the S3 server", error):
            return BotError(untrusted.message, untrusted.hint)
        # boto3 wraps the server's answer in an error of its own.
        answers = [each for each in (error, error.__context__) if isinstance(each, ClientError)]
        cause = answers[0].response["Error"].get("Code") if answers else None
        return BotError(
            f"The transfer to the bucket `{bucket}` failed: `{cause or type(error).__name__}`.",
            "The bot's log has details.",
            str(error),
        )
    return None
