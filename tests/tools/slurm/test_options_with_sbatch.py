"""The option table against the installed sbatch. No job is submitted."""

import re
import subprocess

from tools.slurm import option_table as table
from tools.slurm.options import merge, parse_options


def complaint(slurm, *words):
    argv = ["sbatch", "--test-only", *words]
    env = slurm.env | {"LC_ALL": "C"}
    return subprocess.run(argv, env=env, input="", capture_output=True, text=True).stderr


def test_the_table_has_what_sbatch_lists_and_agrees_about_values(slurm):
    listed = re.findall(r"^ +(?:-(\w),? +)?--([\w-]+)", slurm.run("sbatch", "--help"), re.MULTILINE)
    assert len(listed) > 80
    assert {name for _, name in listed} <= table.KNOWN
    for letter, name in listed:
        assert not letter or table.SHORT[letter] == name
        needs_value = "requires an argument" in complaint(slurm, f"--{name}")
        assert needs_value == (name in table.NEEDS_VALUE), name
        # --requeue takes a value only from 25.11 on.
        if not needs_value and name != "requeue":
            refuses_value = "doesn't allow an argument" in complaint(slurm, f"--{name}=1")
            assert refuses_value == (name in table.NO_VALUE), name


def test_sbatch_accepts_merged_options_that_it_refuses_together(slurm):
    options = parse_options("--mem-per-cpu=100M -c 2 --mem=1G", "the hook")

    def submit(options):
        return complaint(slurm, *(option.argument for option in options), "--wrap=true")

    assert "mutually exclusive" in submit(options)
    assert "to start at" in submit(merge(options))
