import shlex
from pathlib import Path

import pytest

from tools.runs.allocation import for_array

THOUSAND = ",".join(map(str, range(1000)))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "nothing to run"),
        ("--batch-parameter a=1 -- echo {p[b]}", "uses `{p[b]}`, but no parameter"),
        ("--batch-parameter a true", "not a name with values"),
        ("--batch-parameter a=1, true", "empty value"),
        ("--batch-parameter a=1 --batch-parameter a=2 true", "given twice"),
        (" ".join(f"--batch-parameter {n}=THOUSAND" for n in "abc") + " true", "1,000,000,000"),
        ("--job-file jobs true", "can't go with a command"),
        ("--job-file jobs --batch-parameter a=1", "can't go with `--batch-parameter`"),
        ("--job-file jobs", "No such file"),
        ("--tasks 0 true", "`--tasks` needs a whole number"),
        ("--nodes 3-2 true", "backwards"),
        ("--nodes 2 --tasks 1 true", "leave some of `--nodes 2` empty"),
        ("--nodes 2 --tasks 5 --tasks-per-node 2 true", "do not fit"),
        ("--mem 1G --mem-per-cpu 1G true", "contradict"),
        ("--tasks 2 --slurm-params=-n3 true", "`--tasks 2` and `-n3` contradict"),
        ("--slurm-params=--wr=x true", "can't be passed on"),
        ("--time soon true", "not a time limit"),
        ("--mem lots true", "not an amount of memory"),
        ("--array --nodes 2 true", "contradicts `--array`"),
        ("--array --launcher tacc true", "two ways"),
        ("--launcher tacc true", "`LAUNCHER_DIR` is not set"),
        ("--bind /data true", "without `--container`"),
        ("--container none.sif true", "no image `none.sif`"),
        ("--rerun elsewhere", "not the directory of a run"),
        ("--rerun elsewhere true", "from the earlier run"),
    ],
)
def test_contradictions_are_refused_and_leave_nothing(bot, monkeypatch, words, cause):
    monkeypatch.delenv("LAUNCHER_DIR", raising=False)

    done = bot("run " + words.replace("THOUSAND", THOUSAND))

    assert done.status == 1
    assert cause in done.err
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--partition normal", "no partition `normal`.\nThere are: build."),
        ("--time 3-00:00:00", "more than the 2-00:00:00 that the default partition allows"),
        ("--nodes 3", "more than the 2"),
        ("--tasks 17", "would need 9 CPUs"),
        ("--tasks-per-node 2 --cpus-per-task 5", "would need 10 CPUs"),
        ("--mem 1T", "would need 1 TiB"),
        ("--array --batch-parameter a=THOUSAND,x", "MaxArraySize is 1001"),
        ("--slurm-params=--constraint=none", "Invalid feature"),
    ],
)
def test_what_the_cluster_can_never_run_is_refused(bot, cluster, words, cause):
    done = bot(f"run --directory r {words.replace('THOUSAND', THOUSAND)} true")

    assert done.status == 1
    assert cause in done.err
    assert not list(Path().glob("r/*"))


def test_a_dry_run_shows_only_the_options_that_were_given(bot, cluster):
    done = bot("run --dry-run --tasks 4 --time 2 --batch-parameter a=1,2 -- echo", "x {p[a]}")

    sbatch, _, *tasks = done.out.splitlines()
    assert shlex.split(sbatch)[:-2] == ["sbatch", "--ntasks=4", "--time=2", "--parsable"]
    assert [line.strip() for line in tasks] == ["1  echo 'x 1'", "2  echo 'x 2'"]
    assert not any(Path().iterdir())


def test_a_controller_that_is_down_does_not_send_the_work_to_the_login_node(
    bot, monkeypatch, tmp_path
):
    (tmp_path / "scontrol").write_text("#!/bin/sh\necho 'Slurmctld(primary) at a is DOWN'\nexit 1")
    (tmp_path / "scontrol").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("SLURM_CONF")

    assert "does not answer" in bot("run true").err


def test_array_indices_are_task_numbers():
    assert for_array([], [2, 3, 4, 7, 9, 10])[0].argument == "--array=2-4,7,9-10"
