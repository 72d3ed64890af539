"""What the bot's host knows to be in a target's live stack."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from tasks.bot import Bot
from tools.builder import mounted
from tools.easybuild.easystack.wanted import lasting
from tools.easybuild.software import split
from tools.easybuild.touched import Entries
from tools.model import Build, Estimate, Expected, Inputs, Target


def stack_of(bot: Bot, target: Target) -> Path:
    """Its name in the log."""
    return bot.config().installpath(target).resolve()


def without_installed(bot: Bot, target: Target, estimate: Estimate) -> Estimate:
    """Also without what only those need."""
    installpath = bot.config().installpath(target)
    tops = {
        installpath / "software",
        *map(Path, mounted.seen(bot.store.directory, installpath).directories),
    }
    installed = [each.easyconfig for each in estimate.builds if _is_there(tops, each)]
    if not installed:
        return estimate
    kept: list[Expected] = []
    needed = {each.easyconfig for each in estimate.builds if each.reason != "dependency"}
    for each in reversed(estimate.builds):
        if each.easyconfig in needed and each.easyconfig not in installed:
            needed.update(each.needs)
            kept.append(each)
    names = {each.easyconfig for each in kept}
    builds = (replace(e, needs=tuple(n for n in e.needs if n in names)) for e in reversed(kept))
    return replace(estimate, builds=tuple(builds), installed=tuple(installed))


def _is_there(tops: set[Path], expected: Expected) -> bool:
    """EasyBuild leaves a copy of the easyconfig in each installation."""
    software = expected.software or split(expected.easyconfig)
    version = str(software).removeprefix(f"{software.name}-")
    places = (f"{top}/{software.name}/{version}/easybuild/{software}.eb" for top in tops)
    return expected.reason in ("added", "dependency", "seen") and any(map(os.path.exists, places))


def what_is_known(bot: Bot, build: Build, entries: Entries) -> dict[str, object]:
    """By module, what the first job needs to tell if one that the bot has installed is outdated,
    and if one was rolled back."""
    stack, log = stack_of(bot, build.target), bot.store.stack_log
    others = log.open_pulls(stack) - {build.origin}
    asked = {e.easyconfig: {lasting(e.options), *e.other_options} for e in entries.entries}
    ours = build.origin.repo, build.target.repo_id
    records, rollbacks = {}, defaultdict(list)
    for each in log.current(stack):
        inputs = each.inputs or Inputs()
        then = None if inputs.options is None else lasting(inputs.options)
        # Several repositories may share a stack, and none can tell what has become of the others.
        is_of_others = (each.origin.repo, each.target.repo_id) != ours
        record = {
            "easyconfig": each.easyconfig,
            "at": each.at,
            "modulepath": each.modulepath,
            "checksums": inputs.checksums,
            "own": inputs.own if each.origin.repo == build.origin.repo else (),
            "is_of_others": is_of_others,
            "is_of_this_pull": each.origin == build.origin and not (build.sync or is_of_others),
            "states": {str(path): state for path, state in each.states.items()},
            "has_other_options": then is not None
            and then not in asked.get(each.easyconfig, [then]),
            # The base branch will have its files once that pull request is merged.
            "awaits_merge": each.origin in others,
        }
        if each.action == "rollback":
            rollbacks[each.module].append(record)
        else:
            records[each.module] = record
    return {"records": records, "rollbacks": rollbacks, "twins": entries.twins}


def without_repeats(bot: Bot, build: Build, entries: Entries) -> Entries:
    """What the label has installed is not rebuilt again. An entry that asks for a rebuild gets
    another one with a new commit, which may have changed the hooks, or with `fresh:on`."""
    assert build.source
    done = {
        (each.easyconfig, lasting(each.inputs.options)): (each.commit, each.inputs.options)
        for each in bot.store.stack_log.current(stack_of(bot, build.target))
        if each.inputs and each.inputs.options is not None
        if each.origin == build.origin and each.action != "rollback"
    }
    found = []
    for each in entries.entries:
        options = lasting(each.options)
        commit, then = done.get((each.easyconfig, options), ("", None))
        is_same = each.reason == "changed" and each.options == then
        is_repeat = (is_same or commit == build.source.head_sha) and not build.overrides.is_fresh
        is_needless = each.is_rebuild and is_repeat
        found.append(replace(each, reason="added", options=options) if is_needless else each)
    return replace(entries, entries=tuple(found))
