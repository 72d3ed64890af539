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
    asked = {e.easyconfig: {lasting(e.options), *e.other_options} for e in entries.asked_for}
    records, rollbacks = {}, defaultdict(list)
    for each in log.current(stack):
        inputs = each.inputs or Inputs()
        then = None if inputs.options is None else lasting(inputs.options)
        record = {
            "easyconfig": each.easyconfig,
            "at": each.at,
            "modulepath": each.modulepath,
            "checksums": inputs.checksums,
            "own": inputs.own,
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
    return {"records": records, "rollbacks": rollbacks}


def without_repeats(bot: Bot, build: Build, entries: Entries) -> Entries:
    """An entry with changed options is not rebuilt again after the label has installed it."""
    done = {
        (each.easyconfig, each.inputs.options)
        for each in bot.store.stack_log.current(stack_of(bot, build.target))
        if each.inputs and each.origin == build.origin and each.action != "rollback"
    }
    found = (
        replace(e, reason="added")
        if e.reason == "changed" and (e.easyconfig, e.options) in done
        else e
        for e in entries.entries
    )
    return replace(entries, entries=tuple(found))
