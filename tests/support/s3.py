"""A real S3 server on loopback: SeaweedFS."""

import itertools
import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.paths import PROJECT
from tests.support.services import free_ports

_CONDA_BIN = PROJECT / ".cache" / "conda" / "bin"
_ACCESS_KEY, _SECRET_KEY = "tester", "not-a-secret"
# With these, boto3 looks for credentials nowhere else, least of all at a cloud's metadata address.
ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": _ACCESS_KEY,
    "AWS_SECRET_ACCESS_KEY": _SECRET_KEY,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_MAX_ATTEMPTS": "1",
    "no_proxy": "127.0.0.1",
}


def require_from_conda(program, package):
    """The path of a program. Without it the test is skipped, or fails in CI."""
    found = shutil.which(program, path=f"{_CONDA_BIN}:{os.environ['PATH']}")
    if found is None:
        reason = f"needs {program}: install the conda-forge package {package}, or run .ci/run"
        if os.environ.get("CI"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    return found


class S3:
    def __init__(self, url):
        import boto3
        from botocore.config import Config

        self.url = url
        self.client = boto3.Session().client("s3", endpoint_url=url, config=Config(proxies={}))
        self._buckets = 0

    def new_bucket(self):
        self._buckets += 1
        name = f"staging-{self._buckets}"
        self.client.create_bucket(Bucket=name)
        return name

    def objects(self, bucket):
        """{key: content}"""
        listed = self.client.list_objects_v2(Bucket=bucket).get("Contents", [])
        return {
            each["Key"]: self.client.get_object(Bucket=bucket, Key=each["Key"])["Body"].read()
            for each in listed
        }


@contextmanager
def s3_server(directory):
    """Also sets ENVIRONMENT, for this process and those that it starts."""
    weed = require_from_conda("weed", "seaweedfs")
    identity = {
        "name": "tester",
        "credentials": [{"accessKey": _ACCESS_KEY, "secretKey": _SECRET_KEY}],
        "actions": ["Admin", "Read", "List", "Write"],
    }
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, itertools.count(free_ports(len(names))), strict=False))
    options = {
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "dir": directory,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "master.raftHashicorp": "true",
        "master.electionTimeout": "1s",
        "volume.max": 500,
        "volume.minFreeSpace": "1MiB",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
        "filer.localSocket": "filer.sock",
        **ports,
    }
    command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
    log_path = directory / "weed.log"
    with pytest.MonkeyPatch.context() as patch, log_path.open("w") as log:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        server = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log)
        try:
            for name, value in ENVIRONMENT.items():
                patch.setenv(name, value)
            s3 = S3(f"http://127.0.0.1:{ports['s3.port']}")
            _wait_until_writable(s3, server, log_path)
            yield s3
        finally:
            server.kill()
            server.wait()
            # It makes these whatever it is told, and has had no time to remove them.
            for port in ports.values():
                for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                    leftover.unlink()


def _wait_until_writable(s3, server, log_path):
    from botocore.exceptions import BotoCoreError, ClientError

    deadline = time.monotonic() + 200
    while server.poll() is None and time.monotonic() < deadline:
        try:
            s3.client.put_object(Bucket=s3.new_bucket(), Key="probe", Body=b"probe")
        except (BotoCoreError, ClientError):
            time.sleep(0.3)
        else:
            return
    pytest.fail(f"SeaweedFS did not start:\n{log_path.read_text()[-4000:]}")
