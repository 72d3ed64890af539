"""A build's staged files as one tarball, laid out like the install path."""

import hashlib
import io
import os
import shutil
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.builder.staged import Staged, StagedBuild, with_added_lines
from tools.common import trees
from tools.model import Staging


@dataclass(frozen=True)
class Tarball:
    path: Path
    # Of its members.
    prefix: str


def pack(build: StagedBuild, everything: Sequence[Staged], tarball: Tarball) -> str:
    """Returns its SHA-256."""
    trees.remove(tarball.path)
    mode = 0o600 if any(each.group for each in build.installations) else 0o666
    # Without a name until its checksum is known, so that no job can change it before.
    with tempfile.TemporaryFile(dir=tarball.path.parent) as file:
        with tarfile.open(fileobj=file, mode="w:gz", compresslevel=6) as archive:
            _add_all(archive, build.staging, everything, tarball.prefix)
        for one in everything:
            for item in one.changes.items:
                one.copy(item, None)
        file.seek(0)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with os.fdopen(os.open(tarball.path, flags, mode), "wb") as named:
            shutil.copyfileobj(file, named)
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()


def _add_all(
    archive: tarfile.TarFile, staging: Staging, everything: Sequence[Staged], prefix: str
) -> None:
    directories = {d.path: d for one in reversed(everything) for d in one.changes.directories}
    for path in sorted(directories):
        if name := _member(staging, path, prefix):
            info = archive.gettarinfo(staging.directory.parent, name)
            info.mode = directories[path].mode
            if directories[path].gid not in (-1, info.gid):
                info.gid, info.gname = directories[path].gid, ""
            archive.addfile(info)
    aliases: dict[str, tuple[Path, bytes]] = {}
    for one, item in [(each, i) for each in everything for i in each.changes.items]:
        source, name = one.source_of(item.path), _member(staging, item.path, prefix)
        if name and item.how == "append":
            written = source.read_bytes()
            present = aliases[name][1] if name in aliases else _present(item.path)
            aliases[name] = source, with_added_lines(present, written, item.base_bytes)
        elif name:
            archive.add(source, name)
    for name, (source, content) in aliases.items():
        info = archive.gettarinfo(source, name)
        info.size = len(content)
        archive.addfile(info, io.BytesIO(content))


def _present(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _member(staging: Staging, path: Path, prefix: str) -> str:
    """Empty for what is no part of the stack, such as an archive of easyconfigs elsewhere."""
    tops = {staging.installpath: ""}
    tops |= {
        Path(staging.roots[k]): k for k in ("software", "modules", "data") if k in staging.roots
    }
    top = next((each for each in tops if path.is_relative_to(each)), None)
    if top is None or path == staging.installpath or str(path) == staging.roots.get("locks"):
        return ""
    return str(Path(prefix, tops[top], path.relative_to(top)))
