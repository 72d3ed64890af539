import tracemalloc

import pytest

from tools.common.scrub import scrubbed
from tools.easybuild.log_excerpt import failure_excerpts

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

    assert compiler.splitlines()[2] == "a.c:2:12: error: 'answer' undeclared"
    assert compiler.endswith("make: *** Error 1")
    assert len(compiler.splitlines()) <= 25
    assert easybuild.startswith("ERROR: Shell command failed!\n    full command")


def test_a_log_from_a_container_is_found_where_the_site_keeps_copies(job):
    write(job.parent / "kept/sub/easybuild-A-1.log", COMPILER)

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
    assert found.text == "y" * 239 + "…\nthe last words"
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
