"""What `eessi-bot clean` leaves, however old it is."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tasks import legacy
from tools.builder import staging
from tools.builder.install import is_being_installed
from tools.config.model import Config
from tools.jobdir import job_links
from tools.model import Build
from tools.store.locks import HostLease
from tools.store.overview import Overview


class Needed:
    """`events` are the `event_` directories in `jobs_base_dir`."""

    def __init__(self, config: Config, events: list[Path]) -> None:
        self._config, self._has_store = config, (config.state_dir / "bot.sqlite").exists()
        self.links = job_links.links_by_event({each.parent for each in events})
        self._ended_at: dict[str, float] = defaultdict(float)
        self._kept: set[str | Path] = set()
        known = set()
        if self._has_store:
            HostLease(config.state_dir).check()
            with Overview(config.state_dir) as overview:
                for row in overview.job_places():
                    name = _event_of(row["directory"])
                    self._ended_at[name] = max(self._ended_at[name], row["seen_over"])
                    known.add((name, Path(row["link"] or "").name))
                for build in overview.newest_built():
                    self._kept.update(_for_the_label(config, build))
        # The original bot's jobs, and those that a restored store does not know, may still run.
        for event in events:
            name = _event_of(event)
            unknown = (link for link in self.links[event] if (name, link.name) not in known)
            if any(legacy.may_be_unreported(config, link) for link in unknown):
                self._kept |= {name, event.parent.name}

    def ended_at(self, event: Path) -> float:
        return self._ended_at[_event_of(event)]

    def has(self, place: str, path: Path) -> bool:
        """It asks the store each time, since the bot works on while large trees are deleted."""
        if place in ("sources", "failed"):  # a build or a shell takes a copy
            return False
        if place == "replaced":
            return is_being_installed(self._config.state_dir, path)
        names = {_event_of(path)} if place == "jobs" else {path, path.name}
        if place != "trash" and names & self._kept:
            return True
        if not self._has_store:
            return False
        with Overview(self._config.state_dir) as overview:
            under_way = overview.under_way()
        if place == "staging":
            return any(
                staging.origin_directory(self._config, each) == path for each, _ in under_way
            )
        pull = path.parent if place == "jobs" else path
        # A waiting event may be a label that is uploading, or a command that adds builds.
        return any(
            _event_of(directory) in names if directory else pull.name == origin.directory_name
            for origin, directory in under_way
        )


def _for_the_label(config: Config, build: Build) -> Iterator[str | Path]:
    """An open pull request may wait long for its review, and its status says that it is built."""
    settings, report = config.deploycfg, build.report
    if (
        not (settings.deploy_permission and report and build.source)
        or build.is_outdated
        or build.sync
    ):
        return
    is_uploaded = bool(report.artefacts) and settings.upload_policy != "none"
    is_installed = build.staging is not None and not build.staging.test_only
    is_done = build.is_deployed("upload") if is_uploaded else build.is_deployed("install", "pack")
    is_closed = build.directory.is_relative_to(config.trash_bin_dir)
    if (is_uploaded or is_installed) and not (is_done or is_closed) and build.directory.exists():
        yield _event_of(build.directory)
        if build.staging:
            yield staging.origin_directory(config, build.origin)


def _event_of(path: str | Path) -> str:
    """By name, since `jobs_base_dir` may have been spelled in another way."""
    return "".join(re.findall(r"/((?:pr_\d+|branch_[^/]*)/event_[^/]*)", str(path))[-1:])
