"""How tests spell a commit: {path: str, bytes, one of the classes here, or None to delete}."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Executable:
    text: str | bytes


@dataclass(frozen=True)
class Symlink:
    target: str


@dataclass(frozen=True)
class Submodule:
    sha: str


def files_of(directory):
    """Read a directory into such a dict. Text comes as str, so that tests can edit it."""
    files = {}
    for path in sorted(Path(directory).rglob("*")):
        name = path.relative_to(directory)
        if {".git", "__pycache__"} & set(name.parts):
            continue
        if path.is_symlink():
            files[name.as_posix()] = Symlink(str(path.readlink()))
        elif path.is_file():
            content = _text_if_possible(path.read_bytes())
            files[name.as_posix()] = Executable(content) if path.stat().st_mode & 0o100 else content
    return files


def mode_and_bytes(content):
    mode = "100644"
    if isinstance(content, Executable):
        mode, content = "100755", content.text
    elif isinstance(content, Symlink):
        mode, content = "120000", content.target
    return mode, content.encode() if isinstance(content, str) else content


def _text_if_possible(data):
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
