"""Container images made from the host's own programs, and a registry for them on loopback."""

import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.s3 import require_from_conda

_MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def make_image(root, *programs):
    """A directory that holds these programs of the host, with their libraries."""
    for program in map(shutil.which, programs):
        libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True))
        places = {program: f"/usr/bin/{Path(program).name}"} | {each: each for each in libraries}
        for source, place in places.items():
            (root / place[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, root / place[1:])
    for name in ("etc", "tmp", "var/tmp", "proc", "sys", "dev"):
        (root / name).mkdir(parents=True, exist_ok=True)
    (root / "bin").symlink_to("usr/bin")
    for name in ("passwd", "group"):
        shutil.copy(f"/etc/{name}", root / "etc")


def runtime_environment(directory):
    """Variables with which real Apptainer is found, works as root, and stays out of the home."""
    programs = Path(require_from_conda("apptainer", "apptainer")).parent
    return {
        "PATH": f"{os.environ['PATH']}:{programs}",
        "APPTAINER_NO_PRIVS": "1",
        "APPTAINER_CONFIGDIR": str(directory / "apptainer"),
        "DOCKER_CONFIG": str(directory / "docker"),
        "APPTAINER_NOHTTPS": "1",
        "no_proxy": "127.0.0.1",
    } | ({} if os.access("/dev/fuse", os.R_OK | os.W_OK) else {"APPTAINER_UNSQUASH": "1"})


def make_sif(root, runtime):
    """The directory as a SIF file beside it; not compressed, which is quicker."""
    path = root.with_suffix(".sif")
    build = ["apptainer", "-q", "build", "--mksquashfs-args", "-noD -noF", path, root]
    subprocess.run(build, env=os.environ | runtime, check=True)
    return path


class Registry(ThreadingHTTPServer):
    """Serves `files` by path. An answer waits until `open` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.files = {"/v2/": b"{}"}
        self.downloads = []
        self.asked, self.open = threading.Event(), threading.Event()
        self.open.set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def server_close(self):
        self.open.set()
        self.shutdown()
        super().server_close()

    def put(self, name, content):
        self.files[f"/{name}"] = content
        return f"http://{self.address}/{name}"

    def push(self, name, root):
        """Offer a directory as an OCI image. Returns its URIs by tag and by digest."""
        layer = io.BytesIO()
        with tarfile.open(fileobj=layer, mode="w") as tar:
            tar.add(root, ".")
        layers = [self._blob(name, "layer.v1.tar", layer.getvalue())]
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine()),
            "os": "linux",
            "rootfs": {"type": "layers", "diff_ids": [layers[0]["digest"]]},
        }
        described = self._blob(name, "config.v1+json", json.dumps(config).encode())
        manifest = json.dumps(
            {"schemaVersion": 2, "mediaType": _MANIFEST, "config": described, "layers": layers}
        ).encode()
        for reference in ("latest", digest_of(manifest)):
            self.put(f"v2/{name}/manifests/{reference}", manifest)
        uri = f"docker://{self.address}/{name}"
        return f"{uri}:latest", f"{uri}@{digest_of(manifest)}"

    def _blob(self, name, kind, content):
        self.put(f"v2/{name}/blobs/{digest_of(content)}", content)
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": digest_of(content), "size": len(content)}


def digest_of(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.set()
        self.server.open.wait()
        content = self.server.files.get(self.path, b"")
        self.send_response(200 if content else 404)
        self.send_header("Content-Length", str(len(content)))
        if "/manifests/" in self.path:
            self.send_header("Content-Type", _MANIFEST)
            self.send_header("Docker-Content-Digest", digest_of(content))
        self.end_headers()
        return content

    def do_GET(self):
        self.server.downloads.append(self.path)
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass
