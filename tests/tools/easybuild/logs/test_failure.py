"""Causes that lie outside the failed command's output."""

import pytest

from tools.easybuild.logs.causes import causes
from tools.easybuild.logs.locate import Places
from tools.model import Kind

FAILED = "== FAILED: Installation ended unsuccessfully"
CUT = f"{FAILED} (build directory: /b): build failed (first 300 chars): "
NOT_FOUND = "Couldn't find file a.tgz anywhere, and downloading it didn't work either"
REFUSED = "WARNING IOError occurred while trying to download {} to /a.tgz: Connection refused"


@pytest.fixture
def cause(tmp_path):
    def cause(*said, log=(), output=None, **files):
        records = "".join(f"== 2026-01-01 10:00:00,000 x.py:1 {each}\n" for each in log)
        summary = [] if output is None else ["ERROR: Shell command failed!"]
        summary += [f"    output (stdout + stderr)  ->  {tmp_path}/out.txt"] * len(summary)
        lines = [*said[:-1], *summary, said[-1], "== Results found in the log file(s) eb.log"]
        files |= {"eb.log": records, "out.txt": output or "", "job.out": "\n".join(lines)}
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        (found,) = causes(tmp_path / "job.out", Places(tmp_path))
        return found

    return cause


def test_the_end_of_a_sanity_check_that_4_9_has_cut_comes_from_the_log(cause):
    whole = "Sanity check failed: sanity check command a exited with code 1 (output: start\n"
    whole += "loading a plugin\n" * 40 + "ImportError: libz.so.9: cannot open\n)"
    crashed = "ERROR EasyBuild crashed with an error (at a.py:1 in f): "
    log = (
        f"{crashed}{whole} (at b.py:2 in g)\nCallstack:\n\tmain.py:1 in main",
        f"{crashed}build failed (first 300 chars): {whole[:300]}",
    )

    found = cause(f"{CUT}{whole[:300]} (took 1 secs)", log=log)

    assert (found.kind, found.line) == (Kind.SANITY, "ImportError: libz.so.9: cannot open")
    assert found.excerpts[0].text.endswith(f"{found.line}\n)")


def test_the_warning_of_the_failed_step_is_shown_and_not_an_earlier_one(cause):
    found = cause(
        *(
            "== building...",
            "WARNING: old news",
            "== testing...",
            "WARNING: 9 failures:\n\tsuite_a",
        ),
        f"{FAILED}: Too many failed tests (9), maximum allowed is 2",
    )

    assert found.kind is Kind.TESTS
    assert found.excerpts[0].text.startswith("WARNING: 9 failures:\n\tsuite_a\n== FAILED")


def test_download_instructions_are_shown(cause):
    found = cause(
        f"  >> download failed: https://example.org/{'a' * 30}.tgz",
        "Download instructions:\n    Ask the vendor.",
        f"{FAILED}: Couldn't find file a anywhere, please follow the download instructions above",
    )

    assert found.kind is Kind.MANUAL_DOWNLOAD and "Ask the vendor." in found.excerpts[0].text


@pytest.mark.parametrize(
    ("first", "kind"),
    [
        (REFUSED.format("https://example.org/a.tgz"), Kind.NETWORK),
        ("WARNING URL https://example.org/a was not found (HTTP response code 404)", Kind.DOWNLOAD),
    ],
)
def test_a_download_is_the_networks_fault_only_if_no_server_answered(cause, first, kind):
    log = first, REFUSED.format("https://mirror.example.org/a.tgz")

    assert cause(f"{FAILED}: {NOT_FOUND}", log=log).kind is kind


def test_errors_that_an_easyblock_has_detected_come_from_the_log(cause):
    message = "Errors detected during installation of R package sf!"
    log = (
        "INFO Output of 'R ...' shell command (stdout + stderr):\nERROR: of an earlier package",
        "INFO installing extension sf 1.0 (2/2)...",
        "INFO Output of 'R ...' shell command:\nERROR: dependency 's2' is not available for 'sf'",
        "INFO Output of 'R ...' shell command (stdout + stderr):\n> remove.library(sf)",
        f"ERROR EasyBuild encountered an error: {message} (at r.py:1 in f)",
    )

    found = cause("== installing extension sf 1.0 (2/2)...", f"{FAILED}: {message}", log=log)

    assert (found.kind, found.extensions) == (Kind.DEPENDENCY, ("sf",))
    assert found.excerpts[0].text == "ERROR: dependency 's2' is not available for 'sf'"


def test_the_report_that_a_message_names_comes_from_the_log(cause):
    message = "Sanity check failed: 1 file\nCheck the build log for the 'GPU report' for a list."
    log = "INFO GPU report:\nlib/liba.so lacks sm_90", "INFO something else"

    assert "liba.so lacks sm_90" in cause(f"{FAILED}: {message}", log=log).excerpts[0].text


@pytest.mark.parametrize(
    ("said", "names"),
    [
        (
            ["== installing extension a 1 (1/2)...", "== installing extension b::c 1 (2/2)..."],
            "b::c",
        ),
        (["== installing extension a 1 (1/1)...", "== postprocessing..."], ""),
        (
            [
                *(f"== starting installation of extension {name} 1..." for name in ("sf", "s2")),
                "    working directory         ->  /build/R/sf",
            ],
            "sf",
        ),
    ],
)
def test_the_extension_that_failed_is_named(cause, said, names):
    found = cause(*said, f"{FAILED}: shell command 'R ...' failed", output="error: no")

    assert found.extensions == tuple(names.split())


def test_each_extension_that_failed_its_sanity_check_is_named(cause):
    message = "Sanity check failed: extensions sanity check failed for 2 extensions: a, b-c"

    assert cause(f"{FAILED}: {message}").extensions == ("a", "b-c")


@pytest.mark.parametrize(
    ("reason", "kind"),
    [("icc: error #10052: could not checkout FLEXlm license", Kind.LICENCE), ("cc: no", None)],
)
def test_config_log_says_why_the_compiler_does_not_work(cause, reason, kind):
    error = "error: C compiler cannot create executables"
    lines = "configure:1: checking for cc", "configure:2: checking whether it works", reason
    config_log = "\n".join([*lines, "| int main;", f"configure:3: {error}", *["ac_cv=x"] * 50])

    found = cause(
        f"{FAILED}: shell command 'configure ...' failed with exit code 77 in configure step",
        output=f"configure: {error}\nSee `config.log' for more details",
        **{"config.log": config_log},
    )

    assert found.kind is kind
    assert {e.title: e.text for e in found.excerpts}["From config.log"].splitlines()[1] == reason


@pytest.mark.parametrize(
    ("second", "kind"), [("not enough slots available", Kind.MPI_SLOTS), ("3 is not 4", Kind.TESTS)]
)
def test_ctests_own_log_says_why_its_tests_failed(cause, second, kind):
    ran = ("fine", "Passed"), ("not enough slots available", "Failed"), (second, "Failed")
    last_test = "".join(f"1/3 Testing: t\nOutput:\n{said}\nTest {end}.\n" for said, end in ran)

    found = cause(
        f"{FAILED}: shell command 'make ...' failed in test step",
        output="\t2 - t (Failed)\nOutput from these tests are in: /gone/LastTest.log",
        **{"LastTest.log": last_test},
    )

    assert found.kind is kind
    assert "not enough slots" in found.excerpts[0].text


def test_an_easyconfig_that_cannot_be_parsed_is_called_that(tmp_path):
    error = "ERROR: Failed to process easyconfig A.eb: Parsing easyconfig file failed: bad syntax"
    (tmp_path / "log").write_text(f"== Temporary log file in case of crash /a.log\n{error}\n")

    assert causes(tmp_path / "log", Places(tmp_path))[0].kind is Kind.EASYCONFIG
