"""Where the project's `scripts/` and `examples/` are, in a checkout or an installed wheel."""

from pathlib import Path

_TOP = Path(__file__).resolve().parents[2]
_ROOT = _TOP if (_TOP / "scripts" / "bot-build.slurm").exists() else _TOP / "eessi_bot" / "bundled"

SCRIPTS = _ROOT / "scripts"
JOB_SCRIPTS = SCRIPTS / "job"
EXAMPLES = _ROOT / "examples"
