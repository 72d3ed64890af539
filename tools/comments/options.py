"""A job's options, and what sizing made of them, as Markdown and HTML without any pipe."""

from collections.abc import Sequence

from tools.comments.markdown import folded, html, html_table, prose
from tools.model import Sizing
from tools.slurm.cores import CORE_OPTIONS
from tools.slurm.options import Option, as_text


def options_table(options: Sequence[Option]) -> str:
    rows = [[f"<code>{html(each.written)}</code>", html(each.source)] for each in options]
    return html_table(["Option", "From"], rows)


def sizing_note(sizing: Sizing, options: Sequence[Option], *, is_open: bool = False) -> str:
    in_effect = [each for each in sizing.options if each in options]
    overruled = [each for each in sizing.options if each not in options]
    told = [
        f"{verb} <code>{html(as_text(which))}</code>"
        for verb, which in (("chose", in_effect), ("suggests", overruled))
        if which
    ]
    lines = list(sizing.evidence)
    if sizing.cores and any(each.name in CORE_OPTIONS for each in sizing.options):
        lines.append(sizing.cores.evidence)
    evidence = "\n".join(f"- {prose(line)}" for line in lines)
    return folded(f"Sizing {' and '.join(told)}", evidence, is_open=is_open)
