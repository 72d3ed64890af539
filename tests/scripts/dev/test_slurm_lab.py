"""The test cluster itself."""

from tools.common.bundled import SCRIPTS


def test_the_lab_runs_a_job_even_after_a_second_up(slurm, tmp_path):
    configuration = (slurm.directory / "slurmdbd.conf").read_text()
    slurm.run(SCRIPTS / "dev" / "slurm-lab", "up", slurm.directory)

    slurm.run(
        "sbatch", "--wait", f"--chdir={tmp_path}", "-o", "out", "--wrap=echo $SLURMD_NODENAME"
    )

    assert (tmp_path / "out").read_text() in ("n1\n", "n2\n")
    assert (slurm.directory / "slurmdbd.conf").read_text() == configuration
