"""What an unmodified `eb` fetches from GitHub, behind a proxy on loopback that answers itself."""

import hashlib
import http.server
import io
import json
import re
import tarfile
import threading
from contextlib import contextmanager

from tests.support.tls import own_authority

_HOSTS = "DNS:github.com,DNS:api.github.com,DNS:raw.githubusercontent.com"


class Upstream:
    """Of easybuilders' two repositories. Paths start below `easybuild/easyconfigs` or its like."""

    def __init__(self):
        self.commits, self.pulls, self.requests = {}, {}, []
        self.develop = {"easyconfigs": {"z/zz/notes.txt": ""}, "easyblocks": {"z/notes.txt": ""}}

    def commit(self, kind, files):
        sha = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[sha] = self.develop[kind] | files, files
        return sha

    def pull(self, files):
        """It is open, and its files are new."""
        self.pulls[len(self.pulls) + 1] = files
        return len(self.pulls)

    def answer(self, path, wants_diff):
        self.requests.append(path)
        kind, what, name = re.search(r"easybuild-(\w+)/(\w+)/?([^.?]*)", path).groups()
        if what == "branches":
            return json.dumps([{"name": "develop", "commit": {"sha": "0" * 40}}]).encode()
        if what == "archive":
            files = self.develop[kind] if name == "develop" else self.commits[name][0]
            return _tarball(f"easybuild-{kind}-{name}/easybuild/{kind}", files)
        files = self.commits[name][1] if "commit" in what else self.pulls[int(name)]
        if wants_diff:
            return _diff(f"easybuild/{kind}", files)
        pull = {"merged": False, "state": "open", "base": {"ref": "develop"}, "head": {"sha": ""}}
        url = f"https://github.com/easybuilders/easybuild-{kind}/pull/{name}.diff"
        return json.dumps(pull | {"diff_url": url}).encode()


@contextmanager
def serving(directory):
    """Its `env` has the variables that lead `eb` there."""
    upstream, (certificate, context) = Upstream(), own_authority(directory, _HOSTS)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_response(200)
            self.end_headers()
            with context.wrap_socket(self.connection, server_side=True) as inner:
                Handler(inner, self.client_address, self.server)

        def do_GET(self):
            try:
                wants_diff = "diff" in self.headers.get("Accept", "") or self.path.endswith(".diff")
                status, body = 200, upstream.answer(self.path, wants_diff)
            except (KeyError, AttributeError):
                status, body = 404, b"{}"
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        proxy = f"http://127.0.0.1:{server.server_port}"
        upstream.env = {"https_proxy": proxy, "SSL_CERT_FILE": str(certificate)}
        yield upstream
        server.shutdown()


def _tarball(top, files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path, text in files.items():
            info = tarfile.TarInfo(f"{top}/{path}")
            info.size = len(text.encode())
            archive.addfile(info, io.BytesIO(text.encode()))
    return content.getvalue()


def _diff(top, files):
    lines = []
    for path, text in files.items():
        lines += [f"diff --git a/{top}/{path} b/{top}/{path}", "new file mode 100644"]
        lines += ["--- /dev/null", f"+++ b/{top}/{path}", f"@@ -0,0 +1,{len(text.splitlines())} @@"]
        lines += [f"+{line}" for line in text.splitlines()]
    return "\n".join([*lines, ""]).encode()
