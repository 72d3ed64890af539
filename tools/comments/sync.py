"""The comment on a merged pull request that says how its sync goes."""

from collections.abc import Iterator, Sequence

from tools.comments.job_comment import MAX_CHARACTERS, failures_of
from tools.comments.markdown import code, prose
from tools.comments.view import view_of
from tools.config.model import Config
from tools.model import Records


def sync_comment(config: Config, syncs: Sequence[Records]) -> str:
    """Each target's result comes first, and then the failures, as far as they fit."""
    source = syncs[0].build.source
    assert source
    lines = []
    for each in syncs:
        view = view_of(config, each)
        told = f"{view.headline.title}{view.headline.rest}"
        if not (each.job.ref or each.build.report):
            told = "Waiting"
        lines.append(f"- {view.headline.symbol} {_name(each, syncs)}: {prose(told)}.")
    at = f"{code(source.base_branch)} at {code(source.head_sha[:8])}"
    body = f"### Sync with {at}\n\n" + "\n".join(lines)
    for each in syncs:
        for part in filter(None, _details(config, each, syncs)):
            body += f"\n\n{part}" if len(body) + len(part) < MAX_CHARACTERS - 100 else ""
    return body


def _name(one: Records, syncs: Sequence[Records]) -> str:
    target = one.build.target
    has_several_ids = len({each.build.target.repo_id for each in syncs}) > 1
    return code(target.node_type) + f" for {code(target.repo_id)}" * has_several_ids


def _details(config: Config, one: Records, syncs: Sequence[Records]) -> Iterator[str]:
    view, report = view_of(config, one), one.build.report
    problem = report.problem.explanation if report and report.problem else ""
    if view.failures or problem or view.warnings or (report and view.next_step):
        yield f"**On {_name(one, syncs)}:**"
        yield from (problem, *failures_of(view))
        yield from (f"⚠️ {prose(each)}" for each in view.warnings)
        yield prose(view.next_step) if report else ""
