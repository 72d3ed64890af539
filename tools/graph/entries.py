"""What the first job of the bot's own builder is asked. No easyconfig is parsed for this, so it
does not depend on what the bot's host can read."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from tools.common.isolated import call_in_child
from tools.common.text import first_of
from tools.easybuild.easystack.changes import Change
from tools.easybuild.easystack.diff import compare, is_rebuild
from tools.easybuild.easystack.parse import Entry, entries_if_readable
from tools.easybuild.easystack.scope import Scope, concerning
from tools.easybuild.easystack.wanted import Wanted, entries_of, wanted
from tools.easybuild.revision import Revision
from tools.easybuild.touched import Entries, Touched, broken_checksums, neighbours, touched_by
from tools.graph.changes import Question, at_its_place, broken_easystacks, code
from tools.model import Reason, Target

_MAX_NAMED = 3


@lru_cache(maxsize=32)
def entries_for(question: Question, target: Target, site_options: tuple[str, ...]) -> Entries:
    return call_in_child(_entries, question, target, site_options)


def _entries(question: Question, target: Target, site_options: Sequence[str]) -> Entries:
    revision = question.revision()
    if revision.has_easystacks:
        entries = _of_easystacks(revision, target, question.scopes)
    else:
        reasons: dict[str, Reason] = dict.fromkeys(revision.diff.added, "added")
        reasons |= dict.fromkeys(revision.diff.changed, "edited")
        entries = [Wanted(e, revision.easyconfigs[e], reasons[e], ()) for e in sorted(reasons)]
    touched = touched_by(revision, [*site_options, *(e for one in entries for e in one.options)])
    broken = [f"Broken checksums: {at_its_place(each)}." for each in broken_checksums(revision)]
    return Entries(
        tuple(entries),
        touched,
        revision.robot_paths.written,
        None if revision.has_easystacks else tuple(neighbours(revision, touched)),
        (*broken_easystacks(revision.diff), *broken),
        tuple(_warnings(revision, touched)),
        revision.twins,
    )


def _of_easystacks(revision: Revision, target: Target, scopes: Sequence[Scope]) -> list[Wanted]:
    """In the order in which `eb --easystack` would take them."""
    scope = next((e for e in scopes if e.repo_id == target.repo_id), Scope(target.repo_id))
    paths = [each.path for each in revision.easystacks if _is_for(target, each.path)]
    own = concerning(scope, scopes, paths)
    changed = [each for each in revision.changed_easystacks if _is_for(target, each.path)]
    # The change may be built for a repository id that it does not seem to concern.
    changed = [each for each in changed if each.path in own] or changed
    listed = _listings([each for each in revision.easystacks if each.path in own])
    found: dict[str, tuple[str, Entry, Reason]] = {e: (*listed[e][-1], "listed") for e in listed}
    # What moves here from the easystacks of another id is new to this one.
    diff, named = compare(changed), entries_of(changed)
    reasons: dict[str, Reason] = dict.fromkeys(diff.added, "added")
    reasons |= dict.fromkeys(diff.changed, "changed")
    for name in reasons.keys() & named.keys():
        file, entry = named[name]
        is_forced = is_rebuild(file) or entry.has_option("rebuild", "force")
        found[name] = file, entry, "rebuild" if is_forced else reasons[name]
    ordered = (wanted(*e) for e in sorted(found.values(), key=lambda e: (e[0], e[1].line)))
    return [each for each in ordered if not (each.problem and each.reason == "listed")]


def all_entries(question: Question, target: Target, elsewhere: Mapping[str, bool]) -> Entries:
    """For a sync. Without easystacks it goes by `elsewhere`: see `wanted_somewhere`."""
    return call_in_child(_all_entries, question, target, elsewhere)


def _all_entries(question: Question, target: Target, elsewhere: Mapping[str, bool]) -> Entries:
    revision = question.revision()
    robot_paths = revision.robot_paths.written
    if not revision.has_easystacks:
        own = revision.easyconfigs
        names = sorted(name for name in elsewhere if name in own or elsewhere[name])
        entries = tuple(Wanted(name, own.get(name, name), "added", ()) for name in names)
        others = tuple(own.values())
        return Entries(entries, robot_paths=robot_paths, neighbours=others, twins=revision.twins)
    scope = next((e for e in question.scopes if e.repo_id == target.repo_id), Scope(target.repo_id))
    paths = concerning(scope, question.scopes, [each.path for each in revision.easystacks])
    files = [e for e in revision.easystacks if e.path in paths and _is_for(target, e.path)]
    listings = ([wanted(*each, "listed") for each in its] for its in _listings(files).values())
    return Entries(
        tuple(
            replace(its[-1], reason="added", other_options=tuple(e.options for e in its[:-1]))
            for its in listings
        ),
        robot_paths=robot_paths,
        problems=tuple(broken_easystacks(compare([e._replace(before=None) for e in files]))),
    )


def _listings(easystacks: Sequence[Change]) -> dict[str, list[tuple[str, Entry]]]:
    """By name, the entries that an installation may stand for. A new one is built as the last."""
    listings: dict[str, list[tuple[str, Entry]]] = defaultdict(list)
    for file in sorted(easystacks, key=lambda each: is_rebuild(each.path)):
        for entry in entries_if_readable(file.after):
            # A rebuild is there to correct what the earlier entries have given.
            if is_rebuild(file.path) or entry.has_option("rebuild", "force"):
                listings[entry.name].clear()
            listings[entry.name].append((file.path, entry))
    return listings


def _is_for(target: Target, easystack: str) -> bool:
    """One in `accel/nvidia` is only for a target with such a GPU."""
    _, has_accel, below = f"/{easystack}".partition("/accel/")
    named = [each for each in below.split("/")[:-1] if each != "rebuilds"]
    own = target.accelerator.replace("=", "/").split("/") if target.accelerator else []
    return not has_accel or (bool(own) and all(a == b for a, b in zip(named, own, strict=False)))


def _warnings(revision: Revision, touched: Touched) -> Iterator[str]:
    if touched.hooks:
        how = (
            "give its entry the option `rebuild: true`"
            if revision.has_easystacks
            else "change its easyconfig; a new comment is enough"
        )
        yield (
            f"A change to the hooks in {_named(touched.hooks)} rebuilds nothing by itself. To "
            f"rebuild something with them, {how}."
        )
    changed = (e.path for e in revision.changed_easyconfigs.values() if e.after is not None)
    unseen = sorted(set(changed) - set(revision.easyconfigs.values()))
    if unseen and not revision.has_easystacks:
        yield (
            f"Not built for this target: {_named(unseen)}. Its robot paths do not have that "
            "directory, or an earlier one has an easyconfig of the same name."
        )


def _named(paths: Sequence[str]) -> str:
    return first_of([code(each) for each in paths[:_MAX_NAMED]], _MAX_NAMED, len(paths))
