"""What the bot could not do as plain `eb` would. The first job says so, before any long one."""

import os
import pwd
from typing import Dict, Iterable

import view_sandbox
from files import Json, SiteProblem, lies_in
from view_sandbox import NODE


def check_mounted(settings: Json) -> None:
    for path in settings["present"]:
        if not os.path.isdir(path):
            raise SiteProblem(
                "`%s` is missing on %s, though the bot's host has it. An admin has to mount the "
                "stack there" % (path, NODE)
            )


def check_options(settings: Json, answer: Json, is_test: bool) -> None:
    if settings["other_cpu"] and not answer["has_optarch"]:
        raise SiteProblem(
            "%s would get code for this node's own CPU. An admin has to set `--optarch` for it in "
            "`[easybuild] options`, also for GCC, or add a node type with that CPU"
            % settings["other_cpu"]
        )
    if answer["repository"] != "FileRepository" and not is_test:
        raise SiteProblem(
            "EasyBuild would push each easyconfig to a `%.40s`, before anyone has set the label. "
            "An admin has to add `--repository=FileRepository` and a `--repositorypath` to "
            "`[easybuild] options`" % answer["repository"]
        )
    if answer["makes_packages"] and not is_test:
        raise SiteProblem(
            "the bot can't keep the packages that EasyBuild's `package` makes. An admin has to add "
            "`--disable-package` to `[easybuild] options`"
        )


def check_roots(settings: Json, roots: Dict[str, str], site: Dict[str, str]) -> None:
    """Refuse a directory outside the install path unless the site's own configuration names it,
    because the deploy label would write there."""
    top = settings["installpath"]
    for kind, path in roots.items():
        if lies_in(path, top) or (kind == "locks" and path == roots["software"] + "/.locks"):
            continue
        named = {
            "archive": os.path.join(*site.get("repositorypath", "").split(", ")),
            "locks": site.get("locks-dir", ""),
        }.get(kind, site.get("installpath-" + kind, ""))
        if path not in map(
            os.path.normpath, (named, os.path.join(top, site.get("subdir-" + kind, "")))
        ):
            raise SiteProblem(
                "the repository's settings put EasyBuild's %s in `%.300s`, outside the install "
                "path. If that is right, an admin has to set it in `[easybuild] options` too"
                % (kind, path)
            )


def check_groups(builds: Iterable[Json], scratch: str, is_confined: bool) -> None:
    for group, name in {e["group"]: e["easyconfig"] for e in builds if e.get("group")}.items():
        lead = "`%s` is for the group `%.100s`" % (name, group)
        if view_sandbox.group_id(group) is None:
            raise SiteProblem(
                "%s, and on %s the account `%s` is not in such a group. An admin has to add it"
                % (lead, NODE, pwd.getpwuid(os.geteuid()).pw_name)
            )
        why_not = view_sandbox.problem(scratch, group) if is_confined else ""
        if why_not:
            raise SiteProblem("%s, but %s. An admin has to make that work" % (lead, why_not))
