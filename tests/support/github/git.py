"""A bare git repository: writing to it, and serving it over HTTP."""

import os
import subprocess

from werkzeug import Response

from .files import Submodule, mode_and_bytes

# Nothing of the developer's own git set-up may leak in.
ENVIRONMENT = {
    "PATH": os.environ.get("PATH", os.defpath),
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
}
CONFIG = """\
[uploadpack]
allowAnySHA1InWant = true
allowFilter = true
[maintenance]
auto = false
"""


class GitError(Exception):
    pass


class BareRepository:
    def __init__(self, path, borrow_from=None):
        self.path = path
        path.mkdir(parents=True)
        self.run("init", "--bare", "--template=", "--initial-branch=main")
        with (path / "config").open("a") as config:
            config.write(CONFIG)
        if borrow_from:
            (path / "objects/info/alternates").write_text(f"{borrow_from.path / 'objects'}\n")

    def run(self, *args, stdin=b"", check=True, **environment):
        done = subprocess.run(
            ["git", *args],
            input=stdin,
            capture_output=True,
            cwd=self.path,
            env={**ENVIRONMENT, "GIT_DIR": str(self.path), **environment},
        )
        if check and done.returncode:
            raise GitError(f"git {args[0]}: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def text(self, *args, **options):
        return self.run(*args, **options).decode().strip()

    def refs(self):
        lines = self.text("for-each-ref", "--format=%(refname) %(objectname)").splitlines()
        return dict(line.split(" ") for line in lines)

    def resolve(self, name):
        """The sha of the commit that `name` stands for, or None."""
        try:
            return self.text("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        except GitError:
            return None

    def commit(self, branch, parents, files, author, when, message):
        """Commit `files` on top of the first parent. fast-import does it in one process."""
        script = [
            f"commit refs/heads/{branch}\nmark :1\n".encode(),
            f"committer {author} <{author}@example.org> {when} +0000\n".encode(),
            _data(message.encode()),
        ]
        for word, parent in zip(("from", "merge"), parents, strict=False):
            script.append(f"{word} {parent}\n".encode())
        for path, content in files.items():
            if content is None:
                script.append(b"D %s\n" % _quoted(path))
            elif isinstance(content, Submodule):
                script.append(b"M 160000 %s %s\n" % (content.sha.encode(), _quoted(path)))
            else:
                mode, data = mode_and_bytes(content)
                script.append(b"M %s inline %s\n%s" % (mode.encode(), _quoted(path), _data(data)))
        script.append(b"\nget-mark :1\n")
        return self.text("fast-import", "--quiet", "--force", stdin=b"".join(script))

    def serve(self, request, path_in_repository):
        """Answer one request of git's smart HTTP protocol. Pushes are refused."""
        body = request.get_data()
        output = self.run(
            "http-backend",
            stdin=body,
            check=False,  # a refusal, such as of an unknown sha, is in the output
            GIT_PROJECT_ROOT=str(self.path),
            GIT_HTTP_EXPORT_ALL="1",
            GIT_PROTOCOL=request.headers.get("Git-Protocol", ""),
            PATH_INFO=path_in_repository,
            REQUEST_METHOD=request.method,
            QUERY_STRING=request.query_string.decode(),
            CONTENT_TYPE=request.content_type or "",
            CONTENT_LENGTH=str(len(body)),
            HTTP_CONTENT_ENCODING=request.content_encoding or "",
        )
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Response(content, headers.pop("Status", 200), headers)


def _data(content):
    return b"data %d\n%s\n" % (len(content), content)


def _quoted(path):
    return b'"%s"' % b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
