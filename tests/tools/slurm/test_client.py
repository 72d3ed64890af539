import re

from tests.support.paths import PROJECT
from tools.slurm.client import Client


def test_the_users_filters_and_formats_do_not_reach_slurm(tmp_path, monkeypatch):
    for name in ("SACCT_FORMAT", "SQUEUE_PARTITION", "SLURM_TIME_FORMAT", "SLURM_BITSTR_LEN"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("SLURM_CONF", "/kept")

    Client(squeue=("sh", "-c", f"env >{tmp_path}/env")).queue("", "--me")

    assert set(re.findall("(?m)^(?:SLURM|SACCT|SQUEUE)_.*", (tmp_path / "env").read_text())) == {
        "SLURM_CONF=/kept",
        "SLURM_TIME_FORMAT=%s",
        "SLURM_BITSTR_LEN=0",
    }


def test_no_other_module_starts_a_program_of_slurm():
    starts = re.compile(r'\[\s*"(sbatch|squeue|sacct|scontrol|scancel|sinfo|sh5util)", ')
    sources = [p for top in ("eessi_bot", "tasks", "tools") for p in (PROJECT / top).rglob("*.py")]

    # `run --dry-run` prints an sbatch command.
    assert [path.name for path in sources if starts.search(path.read_text())] == ["start_run.py"]
