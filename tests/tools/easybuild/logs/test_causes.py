import io
import re
import tracemalloc

import pytest
from rich.console import Console

from tests.support.logs import failure_excerpts
from tests.support.paths import SHARED_DATA
from tools.common.scrub import scrubbed
from tools.easybuild.logs.causes import causes
from tools.easybuild.logs.causes import test_cause as cause_in_tests
from tools.easybuild.logs.locate import Places
from tools.model import Kind

COMPILER = "git: command not found\n" + "cc -c a.c\n" * 500
COMPILER += "a.c:2:12: error: 'answer' undeclared\n" + "cc -c b.c\n" * 500


def failure(output, log="/nowhere/eb-x/easybuild-A-1.log", width=10_000):
    lines = [
        "== building and installing A/1...",
        "\x1b[0;31mERROR: Shell command failed!\x1b[0m",
        "    full command              ->  make",
        f"    output (stdout + stderr)  ->  {output}",
        "== FAILED: Installation ended unsuccessfully: shell command 'make' failed",
        f"== Results of the build can be found in the log file(s) {log}",
    ]
    return "".join(
        f"{line[at : at + width]}\n" for line in lines for at in range(0, len(line), width)
    )


def excerpts(job, text, kept_logs=None):
    (job / "slurm-1.out").write_text(text)
    found = failure_excerpts(job / "slurm-1.out", job, kept_logs, was_killed=False)
    return [each.text for each in found]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def job(tmp_path):
    (tmp_path / "job").mkdir()
    return tmp_path / "job"


@pytest.mark.parametrize("width", [80, 10_000])
@pytest.mark.parametrize(
    "place", ["job/tmp/out.txt", "eb-ab_1/run-shell-cmd-output/make-1/out.txt"]
)
def test_the_compilers_first_error_is_found_far_from_the_end_of_both_logs(job, place, width):
    output = write(job.parent / place, COMPILER + "make: *** Error 1\n")

    compiler, easybuild = excerpts(job, failure(output, width=width) + "test output\n" * 300_000)

    assert compiler.splitlines()[0] == "a.c:2:12: error: 'answer' undeclared"
    assert compiler.endswith("make: *** Error 1")
    assert len(compiler.splitlines()) <= 25
    assert easybuild.startswith("ERROR: Shell command failed!\n    full command")


def test_a_log_from_a_container_is_found_where_the_site_keeps_copies(job):
    write(job.parent / "kept/jobs/1/sub/easybuild-A-1.log", COMPILER)

    assert "undeclared" in excerpts(job, failure("/in/container/out.txt"), job.parent / "kept")[0]


def test_a_log_cannot_have_other_files_published(job):
    secret = write(job.parent / "private/out.txt", "error: secret\n")
    (job / "out.txt").symlink_to(secret)
    (job / "linked").symlink_to(secret.parent)
    (job.parent / "eb-x").mkdir()
    (job.parent / "eb-x/easybuild-A-1.log").symlink_to(secret)

    for path in (secret, job / "out.txt", job / "linked/out.txt", "../private/out.txt"):
        found = excerpts(job, failure(path, log=job.parent / "eb-x/easybuild-A-1.log"))
        assert "secret" not in "".join(found)


def test_a_5_gb_log_of_one_line_costs_little_memory(job):
    with (job / "slurm-1.out").open("wb") as log:
        log.seek(5 * 10**9)
        log.write(b"\n" + b"y" * 20_000 + b"\n10 %\r99 %\rthe last words\n")
    tracemalloc.start()

    (found,) = failure_excerpts(job / "slurm-1.out", job, None, was_killed=False)

    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert re.fullmatch("y+…y+\nthe last words", found.text)
    assert peak < 5 * 2**20


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"using ghp_{'x' * 36}.", "using [hidden]"),
        ("git clone https://me:hunter22@host/r", "git clone https://me:[hidden]@host/r"),
        ("curl -H 'Authorization: Bearer abcdefgh123'", "curl -H 'Authorization: Bearer [hidden]'"),
        ("export AWS_SECRET_ACCESS_KEY=abc/def+1", "export AWS_SECRET_ACCESS_KEY=[hidden]"),
        ('{"password": "a b"}', '{"password": [hidden]}'),
        ("eb --github-token abc", "eb --github-token [hidden]"),
        ("-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----\nok", "[hidden]\nok"),
        ("curl -u bob:hunter22 host", "curl -u bob:[hidden] host"),
        ("No distribution found for tokenizers==0.19.1, SecretStorage==3.3", None),
        ("tokenizers: command not found; expected token: identifier", None),
        ("hf_transfer-0.1.8-cp311-abi3-linux_x86_64.whl", None),
        ("a.c:3: error: expected ';' before '}' token", None),
        (f"checksum {'0a' * 32} does not match", None),
    ],
)
def test_credentials_are_hidden_and_ordinary_lines_are_not(text, shown):
    assert scrubbed(text) == (shown or text)


def test_a_failed_sanity_check_shows_only_easybuilds_message(job):
    log = write(job / "easybuild.log", "== INFO noise\n" * 100)
    message = "== FAILED: Sanity check failed: no file bin/a"

    assert excerpts(job, f"{message}\n== Results found in the log file(s) {log}\n") == [message]


def log_record(output):
    return f"== 2026-01-01 10:00:00,000 run.py:1 WARNING Shell command FAILED\n{output}\n"


@pytest.mark.parametrize("place", ["job/copy.txt", "kept/jobs/1/easybuild-xyz.log"])
def test_a_copy_of_the_log_is_known_by_its_content_whatever_its_name(job, place):
    ours = (
        log_record("b.c:1:1: error: ours") + "== 2026-01-01 10:00:01,000 x.py:1 INFO eb-abcd1234\n"
    )
    write(job.parent / place, ours)
    write(job.parent / "kept/other", log_record("c.c:1:1: error: another job's"))
    text = failure("/gone/eb-abcd1234/out.txt", "/gone/eb-abcd1234/easybuild-A-1.log")

    assert excerpts(job, text, job.parent / "kept")[0] == "b.c:1:1: error: ours"


@pytest.mark.parametrize("place", ["kept/top.log", "kept/jobs/2/{}", "other job/{}", "tmp/{}"])
def test_a_confined_job_cannot_have_anothers_log_quoted(job, place):
    theirs = log_record("c.c:1:1: error: theirs") + log_record("eb-abcd1234")
    name = "eb-abcd1234/easybuild-A-1.log"
    path = write(job.parent / place.format(name), theirs)
    log = write(job / "log", failure("/gone/out.txt", path if "{}" in place else f"/gone/{name}"))

    (found,) = causes(log, Places(job, job.parent / "kept", "1"))

    assert found.log is None and "theirs" not in str(found)


def test_each_easyconfig_and_the_test_step_get_their_own_cause(job):
    parts = [
        f"== processing EasyBuild easyconfig /e/{name}-1.eb\n"
        + failure(write(job / name / "out.txt", f"{name}.c:1:1: error: no\n"))
        for name in "AB"
    ]
    tests = "bot/build.sh finished\nbot/test.sh script found\n[ FAIL ] (1/2) Gromacs\n[ OK ] x\n"
    log = write(job / "log", "".join(parts) + tests + "bot/test.sh finished\nPASSED\n")

    assert [(each.easyconfig, each.line) for each in causes(log, Places(job))] == [
        ("A-1.eb", "A.c:1:1: error: no"),
        ("B-1.eb", "B.c:1:1: error: no"),
    ]
    assert [each.line for each in cause_in_tests(log, Places(job))] == ["[ FAIL ] (1/2) Gromacs"]


def test_the_build_ends_where_the_originals_batch_script_says(job):
    text = "no luck\nbot/build.sh finished\n" + "[  PASSED  ] Ran 4/4 test cases\n" * 40

    assert excerpts(job, text) == ["no luck"]


def test_a_huge_last_line_does_not_hide_those_before_it(job):
    (found,) = excerpts(job, "a.c:1:1: error: no\n" + "x" * 5_000_000)

    assert found.startswith("a.c:1:1: error: no\nxxx")


def test_a_message_that_rich_has_broken_is_whole_again(job):
    message = f"Checksum verification for /{'long/' * 20}a.tar.gz using {'0a' * 32} failed."
    console = Console(file=io.StringIO(), width=80, markup=False, highlight=False)
    console.print(f"== FAILED: Installation ended unsuccessfully: {message} (took 1 secs)")

    (found,) = causes(write(job / "log", console.file.getvalue()), Places(job))

    assert (found.kind, found.line.splitlines()[0]) == (Kind.CHECKSUM, message)


@pytest.mark.parametrize("case", sorted(SHARED_DATA.glob("failures/*/expect.txt")), ids=str)
def test_real_easybuilds_failures(case):
    (found,) = causes(case.with_name("job.out"), Places(case.parent))

    assert found.kind
    for wanted in re.findall("^contains: (.*)", case.read_text(), re.M):
        assert wanted in found.excerpts[0].text
