"""Whatever a parser is given, it answers with a result that can be stored, or with a BotError.

The examples are the same on every run. For more and other ones, name a count and a seed:

    EESSI_BOT_FUZZ=20000 pytest tests/faults/test_fuzz.py --hypothesis-seed=7
"""

import configparser
import json
import os
from contextlib import suppress

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic_core import to_json

from tasks.site.overrides import check_overrides, overrides_in
from tasks.site.targets import requested_targets
from tests.support.logs import failure_excerpts
from tests.support.paths import PROJECT
from tools.comments import status_table
from tools.comments.commands import find_commands, parse_arguments
from tools.comments.other_instances import read_job_comment
from tools.comments.status import status_table as status_reply
from tools.common import safe_files
from tools.common.errors import BotError
from tools.common.patterns import all_match
from tools.common.units import MIB
from tools.config.messages import SubmittedJobComments
from tools.config.model import Config
from tools.easybuild.easystack import document
from tools.easybuild.easystack.parse import parse
from tools.easybuild.logs.diagnostics import MAX_LINES
from tools.forge.base import Comment
from tools.forge.events import may_hold_command
from tools.forge.rest_webhooks import RestWebhooks
from tools.jobdir.result_file import read_result, read_section
from tools.profile.hdf5 import read_hdf5
from tools.slurm import queue
from tools.slurm.options import adopt, requested
from tools.slurm.sacct import parse as sacct

EXAMPLES = int(os.environ.get("EESSI_BOT_FUZZ", "25"))
fuzz = settings(max_examples=EXAMPLES, derandomize="EESSI_BOT_FUZZ" not in os.environ)

ODD = ("\0", "\n", "\r", "\t", " ", "\x85", "\u2028", "\ufeff", "²", "٣", "`", "|", "-1", "9" * 30)


def made_of(*pieces, most=12):
    piece = st.sampled_from(pieces)
    return st.lists(piece | piece | st.sampled_from(ODD), max_size=most).map("".join)


@st.composite
def damaged(draw, text, noise):
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(noise) + text[at + draw(st.integers(0, 12)) :]
    return text


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("job") / "file"


NODES = {
    "gpu": {"cpu_subdir": "x86_64/amd/zen4", "accel": "nvidia/cc90"},
    "cpu": {"cpu_subdir": "a"},
}
CONFIG = Config.model_validate(
    {
        "buildenv": {"jobs_base_dir": "/jobs", "default_targets": "cpu"},
        "architecturetargets": {"node_type_map": json.dumps(NODES)},
    }
)
NAMES = ("for:arch=", "on:arch=a for:arch=", "on:arch=", "arch:", "accel:", "repo:", "submit_args:")
VALUES = made_of("a", "zen4", "/", "..", ".", ",accel=", "$(", "-", "*", "[", "--mem=", most=4)


@fuzz
@given(st.lists(st.tuples(st.sampled_from(NAMES), VALUES).map("".join), max_size=3))
@example(["on:arch=a for:arch=a/../.."])
def test_a_command_gives_targets_that_stay_below_a_directory(words):
    body = "bot: build " + " ".join(words)
    assert may_hold_command(body)
    with suppress(BotError):
        arguments = parse_arguments(find_commands(body)[0])
        for target in requested_targets(CONFIG, arguments):
            assert all(part[0].isalnum() for part in str(target).split("/"))
            assert not set(str(target)) & set(" \n$`*(")
        check_overrides(CONFIG.buildenv, overrides_in(arguments))


PATTERN = r"""
    ( ) (? (?P<a> (?P=a) (?<= (?( (?| (?R) (?1) (?i) (?x) (?V1) (?V0) (?a) (?L) (?u) (?r) (?f)
    (*SKIP) [ ] [^ [[:alpha:]] -- && { } {2} {e<=1} {1i+1d<2} , * + ? a ß 1 < > =
    \ \1 \g< \N{ \p{ \L<a> \x \U \K \X \R \b ^ $ .
"""


@fuzz
@given(made_of(*PATTERN.split(), most=7))
def test_a_pattern_matches_or_not_or_is_explained(pattern):
    with suppress(BotError):
        assert all_match([pattern], "x86_64/amd/zen4") in (True, False)


OPTIONS = (
    "--mem=",
    " --time=",
    " -c",
    " -N",
    " -n",
    " --gres=gpu:",
    " --comment=",
    "'",
    "\\",
    "\ud800",
)


@fuzz
@given(made_of(*OPTIONS, "999999999", "G", "-", ":", most=8))
@example("--comment=\ud800")
def test_what_a_hook_returns_can_be_stored_whether_taken_or_refused(text):
    try:
        options = adopt([], text, "the hook")
    except BotError as error:
        to_json(str(error))
    else:
        to_json([options, requested(options)])
        assert all(option.argument.isprintable() for option in options)


SQUEUE = ["7", "RUNNING", "None", "1700000000", "1700000001", "1700000600", "0:05", "10:00"]
SQUEUE += ["cpu=2,mem=1G,node=1", "n1", "0", "0", "build", "lab", "7", "bot", "a", "normal"]
SQUEUE += ["out", "err", "name", "/jobs/7", ""]
CELLS = made_of(
    "cpu=", "mem=", "gres/gpu:a=", ",", "1", "9" * 19, "P", ":", "-", ".", "N/A", most=5
)


@fuzz
@given(st.dictionaries(st.integers(0, 21), CELLS, max_size=4))
@example({8: "a job's name, after a line end"})
@example({3: "9" * 5000})
def test_a_line_of_squeue_that_makes_no_sense_spares_the_next(cells):
    odd = [cells.get(at, cell) for at, cell in enumerate(SQUEUE)]
    output = "\n".join(sacct.DELIMITER.join(row) for row in (odd, SQUEUE))

    entries = list(queue.parse_squeue(output))

    assert (entries[-1].record.job_id, entries[-1].record.cpus) == ("7", 2)
    assert len(entries) == 2 or "\n" in "".join(odd)
    assert (entries[0].record.submit or 0) < 2**63


@fuzz
@given(st.dictionaries(st.sampled_from(sacct.FIELDS[1:]), CELLS, max_size=4), st.booleans())
def test_any_cell_of_sacct_gives_a_record_or_a_problem(cells, in_step):
    rows = [["JobID", *cells], ["7", *("" if in_step else cell for cell in cells.values())]]
    rows.append(["7.batch", *cells.values()])
    lines = "\n".join("|".join(row) for row in rows).split("\n")
    problems = []

    records = list(sacct.parse_sacct(lines, on_problem=lambda *told: problems.append(told)))

    assert records or problems
    json.dumps(json.loads(to_json(records)), allow_nan=False)


REAL_HDF5 = (PROJECT / "tests" / "tools" / "profile" / "data" / "two-nodes.h5").read_bytes()


# Each example starts a process.
@settings(fuzz, max_examples=max(1, EXAMPLES // 100))
@given(st.randoms(use_true_random=True))
def test_a_damaged_hdf5_file_gives_a_sane_profile_or_none(file, random):
    content = bytearray(REAL_HDF5)
    in_use = [at for at, byte in enumerate(content) if byte]
    for at in random.sample(in_use, 8):
        content[at] = random.randrange(256)
    file.write_bytes(content)

    profile = read_hdf5(file)

    assert all(s.cores >= 0 and s.rss_bytes >= 0 for s in (profile.samples if profile else ()))


YAML = (
    '"',
    "\\ud800",
    "\\U99999999",
    "\\x",
    "\\0",
    "!",
    "!<",
    ">",
    "%ED%A0%80",
    "%ff",
    "&a ",
    "*a",
)
YAML += (": ", "- ", "? ", "{", "[", "<<: ", "%YAML 1.", "%TAG ! ", "\n---\n", "a", "|9")
EASYSTACK = 'easyconfigs:\n- "A-1.eb":\n    options: {"a": "b"}\n- B-2\n'


@pytest.mark.parametrize("loader", ["CSafeLoader", "SafeLoader"])
@fuzz
@given(text=damaged(EASYSTACK, made_of(*YAML, most=3)))
@example(text='easyconfigs:\n- A: {"\\ud800": 1}')
@example(text='easyconfigs: ["\\U99999999"]')
@example(text="easyconfigs: [!%ED%A0%80 a]")
def test_an_easystack_gives_names_or_a_cause_that_can_be_stored(loader, text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(document, "_LOADER", getattr(yaml, loader, yaml.SafeLoader))
        try:
            to_json([entry.name for entry in parse(text.encode())])
        except document.Malformed as error:
            assert to_json(error.cause)


RESULT = "[RESULT]\ncomment_description = <b>\n  a</b>\nstatus = SUCCESS\nartefacts =\n  a.tar\n"
INI = made_of("\n", "\n ", "[", "]", "[TEST]", "=", ":", "#", ";", "%", "status", "a", most=4)


@fuzz
@given(damaged(RESULT, INI))
def test_a_result_file_reads_as_with_configparser_and_never_fails(file, text):
    file.write_bytes(text.encode())
    result = read_result(file)
    assert result is None or result.verdict in ("SUCCESS", "FAILURE", "UNKNOWN")

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        parser.read_string(text)
        if parser.sections() == ["RESULT"]:
            assert read_section(file, "RESULT") == dict(parser["RESULT"])


@pytest.mark.parametrize("filler", [" ", "\n="])
def test_the_largest_result_file_is_no_work(file, filler):
    """Either would take configparser hours."""
    file.write_text(f"{RESULT}a{filler * ((MIB - 200) // len(filler))}b\n")
    assert read_result(file).verdict == "SUCCESS"


@fuzz
@given(made_of("1", "0", "9999", most=6))
@example("9" * 19)
def test_a_markers_number_can_be_shown_as_a_date(file, text):
    file.write_bytes(text.encode())
    assert "UTC" in status_table.date(safe_files.read_number(file) or 0)


WEBHOOK = {
    "repository.full_name": "centre/stack",
    "sender.login": "alice",
    "label.name": "bot:deploy",
    "issue.number": 1,
    "issue.pull_request": {},
    "comment.id": 1,
    "comment.body": "bot: help",
    "comment.created_at": "2025-01-01T00:00:00Z",
    "pull_request.number": 1,
    "pull_request.head": {"sha": "a" * 40},
    "pull_request.updated_at": "2025-01-01T00:00:00Z",
}
TIMES = ("0001-01-01T00:00:00", "9999-12-31T23:59:59", "Z", "-23:59")
JSON = st.none() | st.integers() | st.floats() | st.just([]) | st.just({"sha": "--all"})
JSON |= made_of("a", "/", "..", "bot:", "\ud800", *TIMES, most=3)


@fuzz
@given(
    st.sampled_from(["created", "opened", "labeled", "closed"]),
    st.dictionaries(st.sampled_from(sorted(WEBHOOK)), JSON, max_size=2),
)
@example("created", {"comment.created_at": TIMES[0]})
@example("created", {"comment.body": "bot: \ud800"})
@example("opened", {"repository.full_name": "a/.."})
def test_a_webhook_gives_an_event_that_can_be_stored_or_is_refused(action, changes):
    payload = {"action": action}
    for path, value in (WEBHOOK | changes).items():
        outer, inner = path.split(".")
        payload.setdefault(outer, {})[inner] = value
    name = "issue_comment" if action == "created" else "pull_request"
    try:
        event = RestWebhooks().parse(name, json.dumps(payload).encode(), lambda each: each.name)
    except BotError:
        assert changes
        return
    assert event or changes
    if event:
        to_json(event)
        assert not {"", ".", ".."} & set(event.pr.repo.split("/"))


FOREIGN = (
    "New job on instance `other` for repository `default`\nBuilding on: `amd-zen4`\n"
    f"Building for: `x86_64/amd/zen4`\nCommit: `{'a' * 40}`\n\n{status_table.HEAD}\n"
    "|Jan 01 00:00:00 UTC 2025|finished|SUCCESS|"
)


@fuzz
@given(damaged(FOREIGN, made_of("\nbot: build", "@all", "<a>", "0001", "{", "\\", most=3)))
@example(FOREIGN)
def test_another_instances_comment_gives_one_row_or_none(body):
    comment = Comment(
        id=1, author="other[bot]", body=body, url="https://example.org/1", by_bot=True
    )
    listed = read_job_comment(comment, SubmittedJobComments(), require_tests=True)
    assert listed or body != FOREIGN
    if listed:
        reply = status_reply([listed], "0.9")
        assert [line.count("|") for line in reply.splitlines()] == [9, 9, 9]


LOG = ("== FAILED: ", "\nERROR: Shell", "\n== building and inst", "output (stdout + stderr) -> ")
LOG += ("found in the log file(s) ", "out.txt", "a.log", "/", "../", "x" * 5000, "\n" * 40)
LOG += (
    "\x1b[",
    "\x1b]",
    "\udcff",
    "token=",
    "eessi-bot: bot/build.sh ended",
    "\n== FAILED: a" * 30,
)


@fuzz
@given(made_of(*LOG), st.booleans())
def test_any_log_gives_short_printable_excerpts(file, text, was_killed):
    file.write_bytes(os.fsencode(text))
    for excerpt in failure_excerpts(file, file.parent, file.parent, was_killed=was_killed):
        assert len(excerpt.text) <= 3500
        assert len(excerpt.text.splitlines()) <= MAX_LINES
        assert excerpt.text.replace("\n", "").replace("\t", "").isprintable()
