"""Values as the templates show them."""

import html
import os
import re
import shlex
import time
from collections.abc import Callable
from typing import Any

from markupsafe import Markup

from tools.comments.headline import headline
from tools.common import units
from tools.common.scrub import scrubbed
from tools.common.text import clipped, visible
from tools.model import LIVE, JobState, Records, Result

HOUR_S = 3600
_MAX_TEXT = 4000


def prose(text: str) -> Markup:
    """Plain text, in which backticks mark code."""
    parts = re.split(r"`([^`]+)`", plain(text))
    return Markup("").join(
        Markup("<code>{}</code>").format(part) if index % 2 else part
        for index, part in enumerate(parts)
    )


def plain(text: str) -> str:
    return clipped(scrubbed(visible(text[: 2 * _MAX_TEXT])), _MAX_TEXT)


def when(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(at))


def ago(at: float) -> str:
    age_s = time.time() - at
    for name, worth in (("d", 24 * HOUR_S), ("h", HOUR_S), ("min", 60)):
        if worth <= age_s < 30 * 24 * HOUR_S:
            return f"{age_s // worth:.0f} {name} ago"
    return "just now" if age_s < 60 else when(at)[:10]


def amount(value: float) -> str:
    size = f"{abs(value):,.0f}" if abs(value) >= 1000 else units.number(abs(value))
    return f"\N{MINUS SIGN}{size}" if value < 0 and size != "0" else size


def share(fraction: float | None) -> str:
    return "\N{EN DASH}" if fraction is None else units.percent(fraction)


def web_address(url: str) -> str:
    """Nothing but a web page's address may become a link."""
    return url if url.startswith(("https://", "http://")) else ""


def shown_state(records: Records, require_tests: bool) -> str:
    """The job's own marker knows of its end before the bot does, and while the bot is down."""
    build, job = records.build, records.job
    has_ended = job.state is JobState.ENDED or (
        job.state in LIVE and os.path.lexists(job.files.done)
    )
    if build.is_open and has_ended and not job.work.only_surveys:
        return "ended"
    if build.report and build.report.ended_as is Result.BUILT and build.report.have_tests_failed:
        return "tests failed"
    if build.refused_install and build.refused_install.is_rebuilt:
        return "superseded"
    result = build.result(require_tests)
    # A sync installs as it goes, also if it then fails.
    if not build.is_deployed("install", "pack") or (build.sync and result is not Result.BUILT):
        return result
    if undone := len(set(build.rolled_back)):
        return "partly rolled back" if undone < sum(records.counts.values()) else "rolled back"
    return "installed" if build.is_deployed("install") else "packed"


def title_of(records: Records) -> str:
    """A graph has many jobs, so it goes by its own number."""
    build = records.build
    if build.purpose:
        return f"Build {build.id} ({'comparison' if build.only_compares else build.purpose.kind})"
    is_one_job = records.job.ref and not build.staging
    return f"Job {records.job.name}" if is_one_job else f"Build {build.id}"


def without_markup(markdown: str) -> str:
    """A reply, as plain text in which backticks mark code."""
    text = re.sub(r"</?(code|pre)>", "`", markdown[:_MAX_TEXT]).replace("**", "")
    return html.unescape(re.sub(r"<[^<>]*>", "", text)).replace("\u2060", "")


FILTERS: dict[str, Callable[..., Any]] = {
    "prose": prose,
    "plain": plain,
    "when": when,
    "ago": ago,
    "amount": amount,
    "share": share,
    "web_address": web_address,
    "duration": units.duration,
    "core_hours": lambda core_s: amount(core_s / HOUR_S),
    "gib_hours": lambda byte_s: amount(byte_s / units.GIB / HOUR_S),
    "software": lambda easyconfig: visible(clipped(easyconfig, 200)).removesuffix(".eb"),
    "shell_words": shlex.join,
    "headline": headline,
    "title_of": title_of,
    "shown_state": shown_state,
    "without_markup": without_markup,
}
