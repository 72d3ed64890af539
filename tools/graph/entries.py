"""What the first job of the bot's own builder is asked. No easyconfig is parsed for this, so it
does not depend on what the bot's host can read."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from tools.common.isolated import call_in_child
from tools.common.text import first_of
from tools.easybuild.easystack.diff import is_rebuild
from tools.easybuild.easystack.parse import Entry
from tools.easybuild.easystack.scope import Scope, concerning
from tools.easybuild.easystack.wanted import Wanted, entries_of, wanted
from tools.easybuild.revision import Revision
from tools.easybuild.touched import Entries, Touched, neighbours, touched_by
from tools.graph.changes import Question, broken_easystacks, code
from tools.model import Reason

_MAX_NAMED = 3


@lru_cache(maxsize=32)
def entries_for(question: Question, repo_id: str, site_options: tuple[str, ...]) -> Entries:
    return call_in_child(_entries, question, repo_id, site_options)


def _entries(question: Question, repo_id: str, site_options: Sequence[str]) -> Entries:
    revision = question.revision()
    if revision.has_easystacks:
        scope = next((e for e in question.scopes if e.repo_id == repo_id), Scope(repo_id))
        entries = _of_easystacks(revision, scope, question.scopes)
    else:
        reasons: dict[str, Reason] = dict.fromkeys(revision.diff.added, "added")
        reasons |= dict.fromkeys(revision.diff.changed, "edited")
        entries = [Wanted(e, revision.easyconfigs[e], reasons[e], ()) for e in sorted(reasons)]
    touched = touched_by(revision, [*site_options, *(e for one in entries for e in one.options)])
    return Entries(
        tuple(entries),
        touched,
        revision.robot_paths.written,
        None if revision.has_easystacks else tuple(neighbours(revision, touched)),
        tuple(broken_easystacks(revision.diff)),
        tuple(_warnings(revision, touched)),
    )


def _of_easystacks(revision: Revision, scope: Scope, scopes: Sequence[Scope]) -> list[Wanted]:
    """In the order in which `eb --easystack` would take them."""
    own = concerning(scope, scopes, [each.path for each in revision.easystacks])
    changed = revision.changed_easystacks
    # The change may be built for a repository id that it does not seem to concern.
    changed = [each for each in changed if each.path in own] or changed
    listed = entries_of([each for each in revision.easystacks if each.path in own])
    found: dict[str, tuple[str, Entry, Reason]] = {e: (*listed[e], "listed") for e in listed}
    diff, named = revision.diff, entries_of(changed)
    reasons: dict[str, Reason] = dict.fromkeys(diff.added, "added")
    reasons |= dict.fromkeys(diff.changed, "changed")
    for name in reasons.keys() & named.keys():
        file, entry = named[name]
        is_forced = is_rebuild(file) or entry.has_option("rebuild", "force")
        found[name] = file, entry, "rebuild" if is_forced else reasons[name]
    ordered = (wanted(*e) for e in sorted(found.values(), key=lambda e: (e[0], e[1].line)))
    return [each for each in ordered if not (each.problem and each.reason == "listed")]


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
